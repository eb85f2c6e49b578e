"""Planted splits. Work is measured by the clock that is sampled, so load does not change them."""
import os, sys, threading, time, zlib

DATA = os.urandom(50_000)
# Under Wine the samples are of wall-clock time.
clock = time.perf_counter if os.name == "nt" else time.thread_time
BRIEF, UNIT = 0.5 if os.name == "nt" else 0.15, 0.4


def spin(seconds):
    end = clock() + seconds
    while clock() < end:
        for _ in range(3000):
            pass


class Größe:
    def heavy(self):
        spin(3 * UNIT)  # heavy

    def light(self):
        spin(UNIT)  # light


def lines():
    spin(3 * UNIT)  # three
    spin(UNIT)  # one


def compress(_):
    end = clock() + BRIEF
    while clock() < end:
        zlib.compress(DATA)  # compress


def splits():
    Größe().heavy()
    Größe().light()
    lines()


def kernel():
    end = clock() + 0.6
    while clock() < end:
        os.urandom(5_000_000)  # random
    spin(0.2)  # own


def callback():
    sorted([0], key=compress)  # sorted


def in_thread():
    spin(BRIEF)


def in_child():
    spin(BRIEF)


def family():
    if os.name == "nt":
        os.spawnl(os.P_WAIT, sys.executable, "python", "workload.py", "in_child")
    elif (child := os.fork()) == 0:
        in_child()
        os._exit(0)
    else:
        os.waitpid(child, 0)
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()
    callback()


def contended():
    lock = threading.Lock()
    lock.acquire()
    threading.Timer(0.3, lock.release).start()
    lock.acquire()  # lock
    thread = threading.Thread(target=time.sleep, args=[0.3])
    thread.start()
    thread.join()  # join


def waiting():
    sys.stdin.read()  # waiting


def forever():
    threading.Thread(target=waiting).start()
    print("ready", flush=True)
    while True:
        spin(1)


for job in sys.argv[1:]:
    globals()[job]()

// System calls that a tracer can disturb. Each job checks that they behave as they do alone.

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#define SIZE (2 << 20)
#define CHECK(ok) ((ok) ? (void)0 : (perror(#ok), exit(1)))

static unsigned char sent[SIZE], received[SIZE];
static int sockets[2], epoll, semaphore;

static long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void reap(void) {
    int status;
    CHECK(wait(&status) > 0 && status == 0);
}

// Makes each kind of wait that fails with EINTR after a stop, for `time` milliseconds.
static void time_out(long time) {
    struct timespec timeout = {0, time * 1000000};
    struct timeval socket_timeout = {0, time * 1000};
    struct epoll_event event;
    struct sembuf take = {0, -1, 0};
    sigset_t none;
    sigemptyset(&none);
    setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &socket_timeout, sizeof socket_timeout);
    long began = milliseconds();
    CHECK(epoll_wait(epoll, &event, 1, time) == 0);
    CHECK(recv(sockets[0], received, 1, 0) == -1 && errno == EAGAIN);
    CHECK(semtimedop(semaphore, &take, 1, &timeout) == -1 && errno == EAGAIN);
    CHECK(sigtimedwait(&none, 0, &timeout) == -1 && errno == EAGAIN);
    CHECK(milliseconds() - began >= 3 * time);
}

static void remove_semaphore(void) { semctl(semaphore, 0, IPC_RMID); }

static void prepare_waits(void) {
    epoll = epoll_create1(0);
    CHECK((semaphore = semget(IPC_PRIVATE, 1, 0600)) >= 0);
    atexit(remove_semaphore);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
}

// Starts a child that reads `ends[0]` to its end, and checks that it repeats `sent`.
static void start_reader(int ends[2], long delay) {
    if (fork() == 0) {
        close(ends[1]);
        usleep(delay * 1000);
        long at = 0;
        for (long len; (len = read(ends[0], received, SIZE - at)) > 0; at = (at + len) % SIZE)
            if (memcmp(received, sent + at, len)) _exit(1);
        _exit(at != 0);
    }
    close(ends[0]);
}

// Starts a child that sends us ignored signals, with this many microseconds between them.
static pid_t start_sender(long gap) {
    signal(SIGUSR1, SIG_IGN);
    pid_t parent = getpid(), sender = fork();
    for (int turn = 0; sender == 0; turn++) {
        int signals[] = {SIGCHLD, SIGWINCH, SIGURG, SIGUSR1, SIGCONT};
        if (kill(parent, signals[turn % 5])) _exit(0);
        usleep(gap);
    }
    return sender;
}

// Waits that restarted their timeouts at each signal would never end.
static void ignored(void) {
    prepare_waits();
    pid_t sender = start_sender(5000);
    time_out(80);
    int ends[2];
    CHECK(pipe(ends) == 0);
    start_reader(ends, 80);
    CHECK(write(ends[1], sent, SIZE) == SIZE);
    close(ends[1]);
    reap();
    kill(sender, SIGKILL);
}

static _Atomic int busy_siblings;

// Each kind of wait outlasts the first thread's nap, and must then end on time.
static void *long_wait(void *kind) {
    struct timespec timeout = {1, 0};
    struct timeval socket_timeout = {1, 0};
    struct epoll_event event;
    struct io_event done;
    aio_context_t context = 0;
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &socket_timeout, sizeof socket_timeout);
    if (kind == (void *)2 && syscall(SYS_io_setup, 1, &context)) kind = 0;
    long began = milliseconds();
    if (kind == (void *)0) CHECK(epoll_wait(epoll, &event, 1, 1000) == 0);
    if (kind == (void *)1) CHECK(read(ends[0], &event, 1) == -1 && errno == EAGAIN);
    if (kind == (void *)2) CHECK(syscall(SYS_io_getevents, context, 1, 1, &done, &timeout) == 0);
    CHECK(milliseconds() - began >= 990 && milliseconds() - began < 1750);
    busy_siblings--;
    return 0;
}

static void *short_waits(void *unused) {
    usleep(800000);
    for (long time = 1; time < 40; time += time) time_out(time), usleep(1000);
    busy_siblings--;
    return 0;
}

static void *endless_wait(void *unused) {
    struct epoll_event event;
    CHECK(epoll_wait(epoll, &event, 1, -1) > 0);
    return 0;
}

static void *write_all(void *fd) {
    for (int round = 0; round < 4; round++) CHECK(write((long)fd, sent, SIZE) == SIZE);
    close((long)fd);
    busy_siblings--;
    return 0;
}

// While the first thread is stopped, the kernel gives the signals for it to another.
static void siblings(void) {
    pthread_t thread;
    int ends[2];
    prepare_waits();
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    start_reader(ends, 900);
    busy_siblings = 5;
    pthread_create(&thread, 0, endless_wait, 0);
    pthread_create(&thread, 0, write_all, (void *)(long)ends[1]);
    for (long kind = 0; kind < 3; kind++) pthread_create(&thread, 0, long_wait, (void *)kind);
    pthread_create(&thread, 0, short_waits, 0);
    // Creating a thread blocks signals for a moment, which also sends ignored ones to another.
    pid_t sender = start_sender(300);
    usleep(800000);
    while (busy_siblings) {}
    // It has the socket open too.
    kill(sender, SIGKILL);
    waitpid(sender, 0, 0);
    reap();
}

static void *park(void *unused) {
    for (;;) pause();
}

// An exec ends the other threads, and waits until their tracer has reaped them.
static void execs(char **argv) {
    pthread_t thread;
    int left = argv[2] ? atoi(argv[2]) : 100;
    char next[12];
    pthread_create(&thread, 0, park, 0);
    for (long end = milliseconds() + 4; milliseconds() < end;) {}
    sprintf(next, "%d", left - 1);
    if (left) CHECK(execl(argv[0], argv[0], argv[1], next, NULL) == 0);
}

// A wait that is old by the time that the file `ready` says to attach.
static void *older_wait(void *unused) {
    struct epoll_event event;
    long began = milliseconds();
    int count = epoll_wait(epoll, &event, 1, 2500);
    long waited = milliseconds() - began;
    // A wait that is left asleep can lose a race for the signal, so only its timeout is checked.
    CHECK(count < 0 || (waited >= 2490 && waited < 3400));
    busy_siblings--;
    return 0;
}

static void attached(void) {
    pthread_t thread;
    epoll = epoll_create1(0);
    busy_siblings = 1;
    pthread_create(&thread, 0, older_wait, 0);
    pid_t sender = start_sender(300);
    usleep(1000000);
    close(creat("ready", 0600));
    while (busy_siblings) {}
    kill(sender, SIGKILL);
}

// Calls that count messages, and a splice of a full pipe.
static void batches(void) {
    enum { COUNT = 500, LEN = 2000 };
    static struct iovec pieces[COUNT];
    static struct mmsghdr messages[COUNT];
    int ends[2], pipes[2];
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    pid_t child = fork();
    for (int at = 0; at < COUNT; at++) {
        pieces[at] = (struct iovec){(child ? received : sent) + at * LEN, LEN};
        messages[at].msg_hdr = (struct msghdr){.msg_iov = &pieces[at], .msg_iovlen = 1};
    }
    for (int round = 0; round < 20; round++) {
        memset(received, 0, COUNT * LEN);
        if (child) CHECK(recvmmsg(ends[0], messages, COUNT, 0, 0) == COUNT && !memcmp(received, sent, COUNT * LEN));
        else CHECK(sendmmsg(ends[1], messages, COUNT, 0) == COUNT);
    }
    if (!child) _exit(0);
    reap();

    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && pipe(pipes) == 0);
    start_reader(ends, 0);
    long room = fcntl(pipes[1], F_SETPIPE_SZ, SIZE / 4);
    for (long at = 0; room > 0 && at < 10 * SIZE; at += room) {
        CHECK(write(pipes[1], sent + at % SIZE, room) == room);
        CHECK(splice(pipes[0], 0, ends[1], 0, SIZE, 0) == room);
    }
    close(ends[1]);
    reap();
}

static void transfers(void) {
    struct iovec pieces[] = {{sent, 70000}, {sent, 0}, {sent + 70000, SIZE - 70000}};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 3};
    int ends[2], file = memfd_create("sent", 0), zero = open("/dev/zero", O_RDONLY);
    CHECK(write(file, sent, SIZE) == SIZE && pipe(ends) == 0);
    start_reader(ends, 0);
    for (int round = 0; round < 8; round++) {
        CHECK(write(ends[1], sent, SIZE) == SIZE);
        CHECK(writev(ends[1], pieces, 3) == SIZE);
        CHECK(pwritev2(ends[1], pieces, 3, -1, 0) == SIZE);
        CHECK(read(zero, received, SIZE) == SIZE && pread(zero, received, SIZE, 0) == SIZE);
        CHECK(getrandom(received, SIZE / 8, 0) == SIZE / 8);
    }
    close(ends[1]);
    reap();

    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    if (fork() == 0) {
        for (int round = 0; round < 8; round++) {
            off_t offset = 0;
            CHECK(send(ends[1], sent, SIZE, MSG_NOSIGNAL) == SIZE);
            CHECK(sendmsg(ends[1], &message, 0) == SIZE);
            CHECK(sendfile(ends[1], file, &offset, SIZE) == SIZE && offset == SIZE);
        }
        _exit(0);
    }
    close(ends[1]);
    for (int round = 0; round < 24; round++) {
        memset(received, 0, SIZE);
        CHECK(recv(ends[0], received, SIZE, MSG_WAITALL) == SIZE && !memcmp(received, sent, SIZE));
    }
    reap();

    // MSG_WAITALL does not join messages.
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    for (int round = 0; round < 3000; round++) {
        CHECK(send(ends[1], sent, 30000, 0) == 30000);
        CHECK(recv(ends[0], received, SIZE, MSG_WAITALL) == 30000);
    }
}

// A child that sends no signal when it ends stops its busy parent, again and again.
static void traced(void) {
    int parent = getpid(), status;
    if (syscall(SYS_clone, 0, 0, 0, 0, 0) == 0) {
        long end = milliseconds() + 600;
        for (usleep(300000); milliseconds() < end; usleep(500)) {
            CHECK(ptrace(PTRACE_SEIZE, parent, 0, 0) == 0 && ptrace(PTRACE_INTERRUPT, parent, 0, 0) == 0);
            CHECK(waitpid(parent, 0, __WALL) == parent && ptrace(PTRACE_DETACH, parent, 0, 0) == 0);
        }
        _exit(0);
    }
    while (waitpid(-1, &status, WNOHANG | __WALL) == 0) {}
    CHECK(status == 0);
}

static void *hold_memory(void *unused) {
    struct epoll_event event;
    void *volatile held = malloc(99);
    // LeakSanitizer's own stop ends the wait.
    while (epoll_wait(epoll, &event, 1, -1) < 1) {}
    return held;
}

// At the exit, only a waiting thread points to some memory.
static void held(void) {
    pthread_t thread;
    epoll = epoll_create1(0);
    pthread_create(&thread, 0, hold_memory, 0);
    for (long end = milliseconds() + 200; milliseconds() < end;) {}
}

static void connect_over_tcp(int ends[2]) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(!bind(listener, (void *)&address, len) && !listen(listener, 1));
    getsockname(listener, (void *)&address, &len);
    CHECK(connect(ends[1] = socket(AF_INET, SOCK_STREAM, 0), (void *)&address, len) == 0);
    setsockopt(ends[1], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    ends[0] = accept(listener, 0, 0);
}

// Answers each request with 100 bytes, in two halves.
static void *send_halves(void *fd) {
    struct pollfd requests = {(long)fd, POLLIN};
    char request;
    for (int at = 0, stalls = 0;;) {
        // TCP never wakes a reader that came between the halves, so that one gets more.
        if (poll(&requests, 1, 100) == 0) CHECK(++stalls < 20);
        else if (read(requests.fd, &request, 1) != 1 || !request) return 0;
        // Lets the reader get to its read, even if it has to wait for a core.
        usleep(5000);
        for (int half = 0; half < 2; half++, at += 50) usleep(1000), write(requests.fd, sent + at, 50);
    }
}

static void *read_to_marks(void *is_tcp) {
    int ends[2];
    pthread_t sender;
    char bytes[500];
    struct iovec pieces[] = {{bytes, 70}, {bytes + 70, 430}};
    if (is_tcp) connect_over_tcp(ends);
    else CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &(int){100}, sizeof(int));
    pthread_create(&sender, 0, send_halves, (void *)(long)ends[1]);
    for (long round = 0, at = 0, len; round < 300; round++, at += len) {
        CHECK(write(ends[0], "?", 1) == 1);
        len = round % 2 ? readv(ends[0], pieces, 2) : recv(ends[0], bytes, 500, 0);
        CHECK(len >= 100 && !memcmp(bytes, sent + at, len));
    }
    write(ends[0], "", 1);
    busy_siblings--;
    return 0;
}

static void marks(void) {
    pthread_t reader;
    busy_siblings = 2;
    for (long is_tcp = 0; is_tcp < 2; is_tcp++) pthread_create(&reader, 0, read_to_marks, (void *)is_tcp);
    pid_t sender = start_sender(300);
    while (busy_siblings) {}
    kill(sender, SIGKILL);
}

static void *type_slowly(void *fd) {
    for (int at = 0; at < 4000; at++) usleep(100), write((long)fd, sent + at, 1);
    // The master's reads wait for one byte only, whatever the terminal's minimum.
    char bytes[20];
    CHECK(read((long)fd, bytes, sizeof bytes) == 3);
    return 0;
}

static void terminal(void) {
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK(master >= 0 && !grantpt(master) && !unlockpt(master));
    int line = open(ptsname(master), O_RDWR | O_NOCTTY);
    struct termios settings;
    tcgetattr(line, &settings), cfmakeraw(&settings);
    settings.c_cc[VMIN] = 20;
    CHECK(tcsetattr(line, TCSANOW, &settings) == 0);
    pthread_t typist;
    pthread_create(&typist, 0, type_slowly, (void *)(long)master);
    for (int at = 0; at < 4000; at += 20) {
        // Only a thread that has run since the last tick is stopped.
        for (volatile int turn = 0; turn < 1500000; turn++) {}
        CHECK(read(line, received, 20) == 20 && !memcmp(received, sent + at, 20));
    }
    write(line, "end", 3), pthread_join(typist, 0);
}

// Each round waits for two reads that end one after the other, or until a timeout request expires.
static void rings(void) {
    struct io_uring_params params = {0};
    int ring = syscall(SYS_io_uring_setup, 2, &params), timers[2];
    if (ring < 0) exit(77);
    char *queues = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *requests = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    _Atomic unsigned *added = (void *)queues + params.sq_off.tail;
    _Atomic unsigned *taken = (void *)queues + params.cq_off.head, *completed = (void *)queues + params.cq_off.tail;
    struct __kernel_timespec timeout = {0, 200000};
    ((unsigned *)(queues + params.sq_off.array))[1] = 1;
    for (int at = 0; at < 2; at++) timers[at] = timerfd_create(CLOCK_MONOTONIC, 0);
    for (int round = 0, late = 0; round < 6000; round++) {
        int times_out = round % 3 == 0;
        for (int at = 0; at < 2; at++) {
            long delay = times_out ? 500000000 : 30000 << at;
            timerfd_settime(timers[at], 0, &(struct itimerspec){.it_value = {0, delay}}, 0);
            requests[at] = (struct io_uring_sqe){IORING_OP_READ, .fd = timers[at], .addr = (long)received, .len = 8};
        }
        if (times_out) requests[1] = (struct io_uring_sqe){IORING_OP_TIMEOUT, .addr = (long)&timeout, .len = 1};
        *added += 2;
        CHECK(syscall(SYS_io_uring_enter, ring, 2, 2, IORING_ENTER_GETEVENTS, 0, 0) == 2);
        if (times_out) {
            // Even alone, a timeout that expires before the wait begins is missed.
            CHECK(*completed != *taken && (late += *completed - *taken == 2) < 20);
            timerfd_settime(timers[0], 0, &(struct itimerspec){.it_value = {0, 1}}, 0);
            while (*completed - *taken < 2) syscall(SYS_io_uring_enter, ring, 0, 2, IORING_ENTER_GETEVENTS, 0, 0);
        }
        CHECK(*completed - *taken == 2);
        *taken += 2;
    }
}

static void do_nothing(int signal) {}

static void handled(void) {
    struct sigaction action = {.sa_handler = do_nothing};
    struct itimerval often = {{0, 5000}, {0, 5000}};
    struct epoll_event event;
    sigaction(SIGALRM, &action, 0);
    setitimer(ITIMER_REAL, &often, 0);
    epoll = epoll_create1(0);
    for (int round = 0; round < 20; round++) {
        int ends[2];
        CHECK(epoll_wait(epoll, &event, 1, -1) == -1 && errno == EINTR);
        CHECK(pipe(ends) == 0);
        long len = write(ends[1], sent, SIZE);
        CHECK(len > 0 && len < SIZE && read(ends[0], received, SIZE) == len);
        CHECK(!memcmp(received, sent, len));
        close(ends[0]), close(ends[1]);
    }
}

// Writes until the file `end` appears.
static void stream(void) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    start_reader(ends, 0);
    while (access("end", F_OK) != 0)
        for (long at = 0, len; at < SIZE; at += len) CHECK((len = write(ends[1], sent + at, SIZE - at)) > 0);
    close(ends[1]);
    reap();
}

static void *spin_for_ever(void *unused) {
    for (;;) __asm__ volatile("");
    return unused;
}

// Alone, the first thread gets every signal. One that comes just as a stop ends can still go astray,
// the more often on a busy machine, so it may try again.
static void contested(void) {
    pthread_t worker;
    CHECK(pthread_create(&worker, 0, spin_for_ever, 0) == 0);
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, 0) == 0);
    for (int attempt = 0, missed = 100; missed > 4; attempt++) {
        CHECK(attempt < 12);
        missed = 0;
        for (int round = 0; round < 100; round++) {
            ualarm(20000, 0);
            missed += poll(0, 0, 200) == 0;
        }
    }
}

int main(int argc, char **argv) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    // A wait that never ends must not hang the test.
    if (strcmp(argv[1], "handled")) alarm(50);
    if (!strcmp(argv[1], "execs")) return execs(argv), 0;
    for (unsigned at = 0; at < SIZE; at++) sent[at] = at * 2654435761u >> 24;
    if (!strcmp(argv[1], "ignored")) ignored();
    else if (!strcmp(argv[1], "transfers")) transfers();
    else if (!strcmp(argv[1], "siblings")) siblings();
    else if (!strcmp(argv[1], "attached")) attached();
    else if (!strcmp(argv[1], "batches")) batches();
    else if (!strcmp(argv[1], "traced")) traced();
    else if (!strcmp(argv[1], "contested")) contested();
    else if (!strcmp(argv[1], "held")) held();
    else if (!strcmp(argv[1], "marks")) marks();
    else if (!strcmp(argv[1], "terminal")) terminal();
    else if (!strcmp(argv[1], "rings")) rings();
    else if (!strcmp(argv[1], "handled")) handled();
    else if (!strcmp(argv[1], "stream")) stream();
    else {
        prepare_waits();
        for (int round = 0; round < 30; round++) time_out(1);
    }
}

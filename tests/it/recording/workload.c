// The program that the recording tests profile. Each argument names a job, and they run in turn.
// Work is measured in the thread's own CPU time, so that a busy machine changes no share.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static long cpu_microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

#define SPINNER(name)                                                                              \
    KEPT void name(long milliseconds) {                                                            \
        for (long end = cpu_microseconds() + milliseconds * 1000; cpu_microseconds() < end;)       \
            for (volatile int step = 0; step < 400000; step++) {}                                  \
    }

#ifdef PLUGIN
SPINNER(PLUGIN)
void (*const plugin_entry)(long) = PLUGIN;
#else

#ifndef SPIN
#define SPIN spin
#endif

SPINNER(SPIN)
SPINNER(sixty)
SPINNER(thirty)
SPINNER(ten)
SPINNER(in_thread)
SPINNER(in_child)

static void check(int ok, const char *what) {
    if (!ok) {
        perror(what);
        exit(99);
    }
}

KEPT void split(void) {
    for (int round = 0; round < 25; round++) {
        sixty(90);
        thirty(45);
        ten(15);
    }
}

KEPT void touch(volatile char *pages, long count, long size) {
    for (long page = 0; page < count; page++) pages[page * size] = 1;
}

static void fault(long count) {
    long size = sysconf(_SC_PAGESIZE);
    char *pages = mmap(0, count * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(pages != MAP_FAILED, "mmap");
    madvise(pages, count * size, MADV_NOHUGEPAGE);
    touch(pages, count, size);
}

KEPT void descend(int kilobytes) {
    volatile char padding[1000];
    padding[0] = 1;
    kilobytes ? descend(kilobytes - 1) : SPIN(200);
    (void)padding[0];
}

KEPT void nap(long milliseconds) { check(usleep(milliseconds * 1000) == 0, "usleep"); }

// `epoll_wait` is one of the calls that fail if their thread is stopped.
KEPT void wait_for_events(long milliseconds) {
    struct epoll_event event;
    check(epoll_wait(epoll_create1(0), &event, 1, milliseconds) == 0, "epoll_wait");
}

// The same, with no timeout, until a timer fires.
KEPT void wait_for_timer(long milliseconds) {
    struct epoll_event event = {.events = EPOLLIN};
    struct itimerspec when = {.it_value.tv_nsec = milliseconds * 1000000};
    int timer = timerfd_create(CLOCK_MONOTONIC, 0), set = epoll_create1(0);
    timerfd_settime(timer, 0, &when, 0);
    epoll_ctl(set, EPOLL_CTL_ADD, timer, &event);
    check(epoll_wait(set, &event, 1, -1) == 1, "epoll_wait");
}

static void *idle_main(void *unused) {
    for (;;) pause();
}

static void start_idle_threads(long count) {
    pthread_t thread;
    while (count--) check(pthread_create(&thread, 0, idle_main, 0) == 0, "pthread_create");
}

static void *thread_main(void *milliseconds) {
    // A name that would clear a terminal.
    prctl(PR_SET_NAME, "work\033[2J");
    in_thread((long)milliseconds);
    return 0;
}

static pthread_t start_thread(long milliseconds) {
    pthread_t thread;
    check(pthread_create(&thread, 0, thread_main, (void *)milliseconds) == 0, "pthread_create");
    return thread;
}

static void run_child(long milliseconds) {
    if (fork() == 0) {
        in_child(milliseconds);
        _exit(0);
    }
    wait(0);
}

static void run_plugin(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    check(library != 0, path);
    void (*entry)(long) = *(void (**)(long))dlsym(library, "plugin_entry");
    printf("%p\n", (void *)entry);
    entry(150);
    dlclose(library);
}

KEPT void template(void) {
    for (;;) {}
}

// Runs a copy of `template` for a minute, and names it as a JIT would.
static void run_jit(void) {
    char path[64], *code = mmap(0, 64, PROT_READ | PROT_WRITE | PROT_EXEC,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, (void *)template, 64);
    __builtin___clear_cache(code, code + 64);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    check(map && fprintf(map, "%lx 40 compiled_late\n", (long)code) && !fclose(map), path);
    alarm(60);
    ((void (*)(void))code)();
}

// Writes our ID to a file, which appears whole.
static void announce(const char *path) {
    char draft[256];
    snprintf(draft, sizeof draft, "%s.draft", path);
    FILE *file = fopen(draft, "w");
    check(file && fprintf(file, "%d", getpid()) && !fclose(file) && !rename(draft, path), path);
}

// Leaves behind a process in a session of its own, which ignores SIGTERM.
static void start_daemon(void) {
    if (fork() == 0) {
        setsid();
        signal(SIGTERM, SIG_IGN);
        if (fork() == 0) {
            close(1), close(2);
            announce("daemon");
            sleep(60);
        }
        _exit(0);
    }
    wait(0);
    while (access("daemon", F_OK) != 0) usleep(1000);
}

static void say_goodbye(int signal) {
    close(open("goodbye", O_CREAT | O_WRONLY, 0666));
    _exit(0);
}

// Forbids perf_event_open from here on, as Docker's default filter does.
static void deny_perf_event(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    check(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0, "seccomp");
}

int main(int argc, char **argv) {
    // Under Yama, a sibling could not otherwise trace us.
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (char **job = argv + 1; *job; job++) {
        char *value = strchrnul(*job, '=');
        size_t length = value - *job;
        value += *value != 0;
        long number = atol(value);
#define IS(name) (length == strlen(name) && !strncmp(*job, name, length))
        if (IS("spin")) SPIN(number);
        else if (IS("split")) split();
        else if (IS("fault")) fault(number);
        else if (IS("descend")) descend(number);
        else if (IS("nap")) nap(number);
        else if (IS("epoll")) wait_for_events(number);
        else if (IS("timer")) wait_for_timer(number);
        else if (IS("idle")) start_idle_threads(number);
        else if (IS("undumpable")) prctl(PR_SET_DUMPABLE, 0);
        else if (IS("thread")) pthread_join(start_thread(number), 0);
        else if (IS("background")) start_thread(number);
        else if (IS("child")) run_child(number);
        else if (IS("plugin")) run_plugin(value);
        else if (IS("jit")) run_jit();
        else if (IS("announce")) announce(value);
        else if (IS("await")) while (access(value, F_OK) != 0) usleep(1000);
        else if (IS("daemon")) start_daemon();
        else if (IS("polite")) signal(SIGTERM, say_goodbye);
        else if (IS("raise")) raise(number);
        else if (IS("deny")) deny_perf_event();
        else if (IS("exec")) check(execv(job[1], job + 1) == 0, job[1]);
        else if (IS("exit")) return number;
        else check(0, *job);
    }
}
#endif

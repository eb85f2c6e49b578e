// Waits in known ways, and writes what its own clock says of each to the file `clock`.
#define _GNU_SOURCE
#include <errno.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define TIMED(call) do { long start = now(CLOCK_MONOTONIC); call; \
    dprintf(notes, "%s %ld\n", __func__, now(CLOCK_MONOTONIC) - start); } while (0)

pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER, queue_lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static int notes, held[2], slow[2];
static volatile int interruptions;
static char byte;

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

APART void spin(long ms) {
    for (long end = now(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (volatile int step = 0; step < 100000; step++) {}
}

APART void nap(void) { TIMED(usleep(100000)); }
APART void deposit(void) { TIMED(pthread_mutex_lock(&ledger_lock)); pthread_mutex_unlock(&ledger_lock); }
APART void receive(void) { TIMED(read(slow[0], &byte, 1)); }
APART void reap(void) { TIMED(wait(NULL)); }

APART void touch(volatile char *page) { TIMED(*page); }

static char *missing_page;

// Gives the page late.
APART void *pager(void *faults) {
    struct uffd_msg fault;
    read((long)faults, &fault, sizeof fault);
    usleep(300000);
    ioctl((long)faults, UFFDIO_ZEROPAGE, &(struct uffdio_zeropage){{(long)missing_page, getpagesize()}});
    return NULL;
}

static int fault_slowly(void) {
    enum { USER_MODE_ONLY = 1 };
    pthread_t thread;
    long faults = syscall(SYS_userfaultfd, USER_MODE_ONLY);
    missing_page = mmap(NULL, getpagesize(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct uffdio_register range = {{(long)missing_page, getpagesize()}, UFFDIO_REGISTER_MODE_MISSING};
    if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API}) || ioctl(faults, UFFDIO_REGISTER, &range))
        return 1;
    pthread_create(&thread, NULL, pager, (void *)faults);
    touch(missing_page);
    return 0;
}

APART void doze(void) { usleep(100); }

APART void *audit(void *unused) {
    pthread_mutex_lock(&ledger_lock);
    write(held[1], "", 1);
    usleep(400000);
    pthread_mutex_unlock(&ledger_lock);
    usleep(400000);
    write(slow[1], "", 1);
    return unused;
}

APART void *idler(void *unused) {
    pthread_mutex_lock(&queue_lock);
    for (;;) pthread_cond_wait(&has_work, &queue_lock);
    return unused;
}

// Notes how long it had no core.
APART void *crowd(void *unused) {
    long start = now(CLOCK_MONOTONIC);
    spin(300);
    dprintf(notes, "crowd %ld\n", now(CLOCK_MONOTONIC) - start - now(CLOCK_THREAD_CPUTIME_ID));
    dprintf(notes, "computing %ld\n", now(CLOCK_THREAD_CPUTIME_ID));
    return unused;
}

static inline __attribute__((always_inline)) void work(long steps) {
    for (volatile long step = 0; step < steps; step++) {}
}

// Two threads on one core yield to each other after each piece of work.
APART void *in_turns(void *unused) {
    while (now(CLOCK_THREAD_CPUTIME_ID) < 1000000000)
        for (int turn = 0; turn < 100; turn++) work(2000), sched_yield();
    return unused;
}

APART void *listen_for_ever(void *unused) {
    struct epoll_event event;
    for (int set = epoll_create1(0);;)
        interruptions += epoll_wait(set, &event, 1, -1) < 0 && errno == EINTR;
    return unused;
}

int main(int count, char **words) {
    pthread_t threads[4];
    notes = fileno(fopen("clock", "a"));
    if (!strcmp(words[1], "crowd")) {
        for (int at = 0; at < 4; at++) pthread_create(&threads[at], NULL, crowd, NULL);
        for (int at = 0; at < 4; at++) pthread_join(threads[at], NULL);
    } else if (!strcmp(words[1], "signals")) {
        pthread_create(&threads[0], NULL, listen_for_ever, NULL);
        // The timer has seen both threads by the time of the first signal.
        spin(20);
        if (!fork()) {
            for (int sent = 0; sent < 500; sent++) kill(getppid(), SIGWINCH), usleep(500);
            _exit(0);
        }
        while (!waitpid(-1, NULL, WNOHANG)) spin(5);
        return interruptions != 0;
    } else if (!strcmp(words[1], "dense")) {
        for (int at = 0; at < 2; at++) pthread_create(&threads[at], NULL, in_turns, NULL);
        for (int at = 0; at < 2; at++) pthread_join(threads[at], NULL);
        spin(1000);
    } else if (!strcmp(words[1], "fault")) {
        return fault_slowly();
    } else if (!strcmp(words[1], "brief")) {
        for (int round = 0; round < 3000; round++) doze();
    } else if (!strcmp(words[1], "stuck")) {
        pthread_mutex_lock(&ledger_lock);
        dprintf(notes, "%d", getpid());
        deposit();
    } else {
        long born = now(CLOCK_MONOTONIC);
        pipe(held), pipe(slow);
        spin(100);
        pthread_create(&threads[0], NULL, idler, NULL);
        for (int round = 0; round < 4; round++) nap();
        pthread_create(&threads[1], NULL, audit, NULL);
        read(held[0], &byte, 1);
        deposit();
        receive();
        if (!fork()) usleep(400000), _exit(0);
        reap();
        dprintf(notes, "life %ld\n", now(CLOCK_MONOTONIC) - born);
    }
    return 0;
}

// Burns three quarters of a second of CPU time, in the way that its argument names.
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#define FUNCTION __attribute__((noinline))

static volatile unsigned long sink;

static int has_time(void) {
    return clock() < CLOCKS_PER_SEC * 3 / 4;
}

FUNCTION void burn(void) {
    while (has_time())
        for (unsigned long i = 0; i < 1000000; i++)
            sink += i * i;
}

FUNCTION void handler(int signal) {
    burn();
}

FUNCTION void interrupted(void) {
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
}

FUNCTION void last_handler(int signal) {
    burn();
    _exit(0);
}

FUNCTION void call_null(void) {
    void (*volatile nothing)(void) = NULL;
    signal(SIGSEGV, last_handler);
    nothing();
}

FUNCTION void *in_thread(void *unused) {
    burn();
    return NULL;
}

FUNCTION void read_clock(void) {
    struct timespec now;
    while (has_time())
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

int main(int count, char **arguments) {
    const char *way = count > 1 ? arguments[1] : "";
    pthread_t thread;
    if (!strcmp(way, "signal")) interrupted();
    else if (!strcmp(way, "null")) call_null();
    else if (!strcmp(way, "clock")) read_clock();
    else if (!strcmp(way, "thread")) pthread_create(&thread, NULL, in_thread, NULL), pthread_join(thread, NULL);
    else burn();
}

// Spends three quarters of its time in threads that last a millisecond or so.
#include <pthread.h>

#define SPIN for (volatile int i = 0; i < 2000000; i++)

static void *brief(void *unused) {
    SPIN;
    return unused;
}

__attribute__((noinline)) static void steady(void) {
    for (int round = 0; round < 200; round++) SPIN;
}

int main(void) {
    for (int round = 0; round < 600; round++) {
        pthread_t thread;
        pthread_create(&thread, 0, brief, 0);
        pthread_join(thread, 0);
    }
    steady();
}

/* A program with no C runtime that spends its time in `hot`, called by `outer`. */

static volatile unsigned long long total;

__declspec(noinline) void hot(void) {
    for (unsigned step = 0; step < 1000000; step++) total += step;
}

__declspec(noinline) void outer(void) {
    for (int round = 0; round < 1000; round++) hot();
}

void start(void) {
    for (;;) outer();
}

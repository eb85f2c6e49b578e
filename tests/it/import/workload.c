// Two processes that spend their time in known functions. The argument is how many milliseconds of
// CPU time each takes.
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned sink;

void work_long(void) { for (unsigned i = 0; i < 300000; i++) sink += i; }
void work_short(void) { for (unsigned i = 0; i < 100000; i++) sink ^= i; }
void work_both(void) { work_long(); work_short(); }

int main(int argc, char **argv) {
    pid_t child = fork();
    clock_t end = clock() + atol(argv[argc - 1]) * (CLOCKS_PER_SEC / 1000);
    while (clock() < end) work_both();
    if (child > 0) wait(NULL);
    return 0;
}

// A known number of instructions: 4 for each of the iterations that the argument gives.
// Three quarters of them are in `hot`, and the rest in `cold`.
#include <stdlib.h>

#define SPIN(n, operation)                                                                   \
    __asm__ volatile("1: " operation " x9, x9, x10\n eor x10, x10, x9\n subs %0, %0, #1\n b.ne 1b" \
                     : "+r"(n) : : "x9", "x10", "cc")

__attribute__((noipa)) static void hot(unsigned long n) {
    SPIN(n, "add"); // the hot line
}

__attribute__((noipa)) static void cold(unsigned long n) {
    SPIN(n, "sub");
}

__attribute__((noipa)) static int middle(unsigned long quarter) {
    hot(3 * quarter);
    cold(quarter);
    return 0;
}

int main(int argc, char **argv) {
    return argc != 2 || middle(strtoul(argv[1], NULL, 10) / 4);
}

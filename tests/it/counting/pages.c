// Touches as many fresh pages as the first argument says, which gives one page fault each.
// With a second argument, it first says "ready" and waits for a line.
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

int main(int argc, char **argv) {
    size_t page = sysconf(_SC_PAGESIZE), size = page * strtoul(argv[1], NULL, 10);
    volatile char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, size, MADV_NOHUGEPAGE);
    if (argc > 2) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    for (size_t offset = 0; offset < size; offset += page) memory[offset] = 1;
    return 0;
}

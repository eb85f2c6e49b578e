// Two functions that touch fresh pages: a fixed number, and PAGES.
#include <sys/mman.h>
#include <unistd.h>

static inline __attribute__((always_inline)) void touch(long pages) {
    long size = sysconf(_SC_PAGESIZE);
    volatile char *memory =
        mmap(0, pages * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, pages * size, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) memory[page * size] = 1;
}

__attribute__((noinline)) void steady(void) { touch(4000); }
__attribute__((noinline)) void varying(void) { touch(PAGES); }

int main(void) {
    steady();
    varying();
}

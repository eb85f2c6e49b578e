// The program of the stored recordings. It uses no library, so they hold no one else's code.

static inline __attribute__((always_inline)) unsigned long mix(unsigned long value) {
    return value * 6364136223846793005ul + (value >> 29);
}

__attribute__((noinline)) unsigned long stir(unsigned long value, long steps) {
    while (steps--) value = mix(value);
    return value;
}

__attribute__((noinline)) unsigned long twice(unsigned long value) {
    return stir(value, 100000000) + stir(value + 1, 100000000);
}

void _start(void) {
    unsigned long value = stir(twice(1), 100000000);
    __asm__ volatile("syscall" : : "a"(60), "D"(0), "S"(value));
}

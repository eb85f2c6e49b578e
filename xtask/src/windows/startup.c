/* The part of Microsoft's C runtime that is linked statically, as far as Rust needs it.
   It runs no static constructors, and is for tests only. */

int main(int, char **);
void exit(int);

int _fltused;

/* The loader's description of thread-local storage, and of the callbacks that clean it up. */
unsigned _tls_index;
__attribute__((section(".tls"))) char _tls_start;
__attribute__((section(".tls$ZZZ"))) char _tls_end;
__attribute__((section(".CRT$XLA"))) void *const before_callbacks = 0;
__attribute__((section(".CRT$XLZ"))) void *const after_callbacks = 0;
const struct {
    const void *start, *end, *index, *callbacks;
    unsigned zero_fill, characteristics;
} _tls_used = {&_tls_start, &_tls_end, &_tls_index, &before_callbacks + 1, 0, 0};

/* A panic is thrown as a C++ exception, whose type refers to this table but never reads it. */
void *const type_info_table __asm__("??_7type_info@@6B@") = 0;

/* Rust gets its arguments from the system. */
void mainCRTStartup(void) { exit(main(0, 0)); }

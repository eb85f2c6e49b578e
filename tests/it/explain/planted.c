// One fault for each rule of `explain`, and beside it something that only looks like it.
// The argument names the job. Each runs for a fixed CPU time, whatever the machine's load.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")
#define FOR_MS(ms) for (long end = cpu_ms() + (ms); cpu_ms() < end;)
#define REPEAT(count) for (long i = 0; i < (count); i++)

static long cpu_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void in_threads(int count, void *(*job)(void *)) {
    pthread_t threads[8];
    REPEAT(count) pthread_create(&threads[i], NULL, job, (void *)i);
    REPEAT(count) pthread_join(threads[i], NULL);
}

unsigned long state = 1;

KEEP unsigned long mix(unsigned long x, long count) {
    for (long i = 0; i < count; i++) x = (x ^ x >> 7) * 0x9e3779b97f4a7c15 + i; // hot line
    return x;
}
static void work(long ms) { FOR_MS(ms) USE(mix(state, 200000)); }
static void compute(void) { work(300); }

KEEP static void on_the_stack(void) {
    volatile double sum = 0;
    for (volatile long i = 0; i < 300000; i++) sum += i;
}
static void volatiles(void) { FOR_MS(250) on_the_stack(); }

#define PART(name, shift) \
    KEEP unsigned long name(unsigned long x) { REPEAT(50000) x = (x ^ x >> shift) * 77 + i; return x; }
PART(part1, 1)
PART(part2, 2)
PART(part3, 3)
PART(part4, 4)
PART(part5, 5)
PART(part6, 6)
PART(part7, 7)
static void flat(void) { FOR_MS(250) USE(part1(part2(part3(part4(part5(part6(part7(state)))))))); }

KEEP void churn(void) {
    void *blocks[64];
    REPEAT(64) blocks[i] = malloc(24 + i * 40); // allocates
    USE(blocks);
    REPEAT(64) free(blocks[i]);
}
static void allocate(void) { FOR_MS(400) REPEAT(200) churn(); }

PART(my_malloc, 9)
PART(free_energy, 10)
PART(arena_memcpy_cost, 11)
static void namesakes(void) { FOR_MS(250) USE(my_malloc(free_energy(arena_memcpy_cost(state)))); }

char from[1 << 16], to[1 << 16];
KEEP void duplicate(size_t size) {
    memcpy(to, from, size); // copies
    USE(to);
}
static void copy(void) { FOR_MS(250) REPEAT(1000) duplicate(1500 + state); }
static void scan(void) {
    memset(from, 'a', sizeof from - 1);
    FOR_MS(250) REPEAT(100) { USE(from); USE(strlen(from)); }
}

pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
KEEP void *teller(void *none) {
    REPEAT(10) {
        pthread_mutex_lock(&ledger); // waits for the lock
        work(5);
        pthread_mutex_unlock(&ledger);
    }
    return none;
}
static void contend(void) { in_threads(4, teller); }

KEEP void *with_own_lock(void *none) {
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    FOR_MS(250) REPEAT(20000) { pthread_mutex_lock(&own); pthread_mutex_unlock(&own); }
    return none;
}
static void own_locks(void) { in_threads(2, with_own_lock); }

// Whether the first thread has taken the lock that the others are to wait for.
static atomic_int is_held;
atomic_flag flag = ATOMIC_FLAG_INIT;
KEEP void *on_flag(void *index) {
    while (index && !is_held) usleep(1000);
    while (atomic_flag_test_and_set(&flag)) {} // spins
    if (!index) is_held = 1, work(150);
    atomic_flag_clear(&flag);
    return NULL;
}
static void spin(void) { in_threads(3, on_flag); }

KEEP void *politely(void *index) {
    while (index && !is_held) usleep(1000);
    while (atomic_flag_test_and_set(&flag)) sched_yield();
    if (!index) is_held = 1, usleep(400000);
    atomic_flag_clear(&flag);
    return NULL;
}
static void yield(void) { in_threads(3, politely); }

pthread_spinlock_t spinlock;
KEEP void *on_spinlock(void *index) {
    while (index && !is_held) usleep(1000);
    pthread_spin_lock(&spinlock);
    if (!index) is_held = 1, work(150);
    pthread_spin_unlock(&spinlock);
    return NULL;
}
static void library_spin(void) { pthread_spin_init(&spinlock, 0); in_threads(3, on_spinlock); }

KEEP void *with_own_spinlocks(void *none) {
    atomic_flag own = ATOMIC_FLAG_INIT, *pointer = &own;
    pthread_spinlock_t other;
    pthread_spin_init(&other, 0);
    __asm__("" : "+r"(pointer));
    FOR_MS(250) REPEAT(20000) {
        while (atomic_flag_test_and_set(pointer)) {}
        pthread_spin_lock(&other);
        pthread_spin_unlock(&other);
        atomic_flag_clear_explicit(pointer, memory_order_release);
    }
    return none;
}
static void own_spinlocks(void) { in_threads(2, with_own_spinlocks); }

struct node { struct node *next; } nodes[4096];
KEEP struct node *last(struct node *node) { while (node->next) node = node->next; return node; }
KEEP void *walker(void *none) { FOR_MS(250) REPEAT(100) { USE(nodes); USE(last(nodes)); } return none; }
static void walk(void) { REPEAT(4095) nodes[i].next = &nodes[i + 1]; in_threads(2, walker); }

pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
KEEP void *idler(void *none) {
    pthread_mutex_lock(&ledger);
    for (;;) pthread_cond_wait(&has_work, &ledger);
    return none;
}
KEEP void *ticker(void *none) { for (;;) usleep(20000); return none; }
static void idle_helpers(void) {
    pthread_t thread;
    REPEAT(4) pthread_create(&thread, NULL, i ? idler : ticker, NULL);
    work(300);
}

KEEP void *uneven_share(void *index) { work(index ? 12 : 400); return NULL; }
static void uneven(void) { in_threads(4, uneven_share); }
KEEP void *even_share(void *none) { work(150); return none; }
static void even(void) { in_threads(2, even_share); }

KEEP void touch(char *memory, size_t size) {
    for (size_t at = 0; at < size; at += 4096) memory[at] = 1; // faults
}
static char *fresh(size_t size) {
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}
static void faults(void) {
    FOR_MS(250) { char *memory = fresh(1 << 20); touch(memory, 1 << 20); munmap(memory, 1 << 20); }
}
static void reuse(void) { char *memory = fresh(1 << 20); FOR_MS(300) REPEAT(500) touch(memory, 1 << 20); }

KEEP void read_in_pieces(size_t size, long count) {
    static char buffer[1 << 22];
    int zero = open("/dev/zero", O_RDONLY);
    FOR_MS(500) REPEAT(count) USE(read(zero, buffer, size)); // reads
}
static void small_reads(void) { read_in_pieces(1, 5000); }
static void large_reads(void) { read_in_pieces(1 << 22, 10); }

KEEP void *kernel_share(void *index) { index ? work(25), large_reads() : work(500); return NULL; }
static void busy_in_kernel(void) { in_threads(3, kernel_share); }

static void input(void) { char byte; USE(read(0, &byte, 1)); } // waits for input
static void nap(void) { work(20); usleep(400000); }
static void child(void) { if (fork() == 0) work(150); else wait(NULL); }
static void nothing(void) {}

int main(int count, char **arguments) {
#define JOB(name) if (count > 1 && !strcmp(arguments[1], #name)) return name(), 0
    JOB(compute); JOB(volatiles); JOB(flat); JOB(allocate); JOB(namesakes); JOB(copy); JOB(scan);
    JOB(contend); JOB(own_locks); JOB(spin); JOB(library_spin); JOB(own_spinlocks); JOB(walk);
    JOB(idle_helpers); JOB(uneven); JOB(even); JOB(faults); JOB(reuse); JOB(small_reads);
    JOB(large_reads); JOB(input); JOB(nap); JOB(child); JOB(nothing); JOB(yield);
    JOB(busy_in_kernel);
    return 2;
}

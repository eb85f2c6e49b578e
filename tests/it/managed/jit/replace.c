// A JIT that runs `first` for three times as long as `second`, which then takes its place. Its
// argument says what it writes: a jitdump as it goes (prompt) or as it exits (late), or a perf map.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

// Counts its argument down to zero.
#ifdef __aarch64__
static const uint32_t LOOP[] = {0xf1000400, 0x54ffffe1, 0xd65f03c0};
#else
static const uint8_t LOOP[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
#endif

static uint64_t now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static void dump(FILE *file, char *code, const char *name, uint64_t line) {
    uint64_t at = (uint64_t)code, time = now(CLOCK_MONOTONIC), len = strlen(name) + 1;
    uint64_t lines[] = {2 | (48 + sizeof "toy.src") << 32, time, at, 1, at, line};
    uint64_t load[] = {(56 + len + sizeof LOOP) << 32, time, 0, at, at, sizeof LOOP, line};
    fwrite(lines, sizeof lines, 1, file);
    fwrite("toy.src", sizeof "toy.src", 1, file);
    fwrite(load, sizeof load, 1, file);
    fwrite(name, len, 1, file);
    fwrite(LOOP, sizeof LOOP, 1, file);
}

static void run(const char *way, FILE *log, char *code, const char *name, uint64_t line, int ms) {
    if (strcmp(way, "map")) dump(log, code, name, line);
    else fprintf(log, "%p %zx %s\n", code, sizeof LOOP, name);
    if (strcmp(way, "late")) fflush(log);
    memcpy(code, LOOP, sizeof LOOP);
    __builtin___clear_cache(code, code + sizeof LOOP);
    uint64_t end = now(CLOCK_THREAD_CPUTIME_ID) + ms * 1000000ull;
    while (now(CLOCK_THREAD_CPUTIME_ID) < end) ((void (*)(long))code)(1000000);
}

int main(int count, char **arguments) {
    char name[32], *way = arguments[count - 1];
    sprintf(name, strcmp(way, "map") ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
    FILE *log = fopen(name, "w+");
    if (strcmp(way, "map")) {
        mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(log), 0);
        uint64_t header[] = {0x4a695444 | 1ull << 32, 40, (uint64_t)getpid() << 32, 0, 0};
        fwrite(header, sizeof header, 1, log);
    } else {
        fputs(name, fopen("map", "w"));
    }
    char *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    run(way, log, code, "first", 3, 1800);
    run(way, log, code, "second", 8, 600);
    return 0;
}

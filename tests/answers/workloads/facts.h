/* How a workload tells the benchmark the truth about itself. */

#include <string.h>

#include "../../workloads/clocks.h"

/* Marks a function that a finding may name. The compiler must not inline, clone or rename it. */
#ifdef __clang__
#define NAMED __attribute__((noinline))
#else
#define NAMED __attribute__((noipa))
#endif

/* This is a macro, so that the samples fall in the function that uses it. */
#define COMPUTE(rounds)                                               \
    do {                                                              \
        volatile unsigned long state = 1;                             \
        for (long round = 0; round < (rounds); round++) {             \
            state = state * 6364136223846793005UL + 1;                \
        }                                                             \
    } while (0)

#define COMPUTE_FOR_MS(length)                                        \
    do {                                                              \
        long long until_ns = cpu_ns() + (length) * MS;                \
        while (cpu_ns() < until_ns) COMPUTE(500000);                  \
    } while (0)

/* Appends a line to the file `facts`. */
static inline void note(const char *name, long long value) {
    FILE *file = fopen("facts", "a");
    if (!file) abort();
    fprintf(file, "%s %lld\n", name, value);
    fclose(file);
}

static inline long long cpu_ns(void) { return clock_ns(CLOCK_THREAD_CPUTIME_ID); }

/* A clock that advances only while this thread neither runs nor waits for a CPU. */
static inline long long waiting_ns(void) {
    /* `now` will not do: under strace every call waits for a CPU, so it would keep trying. */
    long long not_waiting_ns = cpu_ns() + runnable_ns();
    return clock_ns(CLOCK_MONOTONIC) - not_waiting_ns;
}

static inline int is_mode(int argc, char **argv, const char *mode) { return argc > 1 && !strcmp(argv[1], mode); }

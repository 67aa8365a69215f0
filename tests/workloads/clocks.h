/* The clocks with which a workload measures itself. */

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define MS 1000000LL

static long long clock_ns(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

/* How long this thread has waited for a CPU, by the kernel's count. */
static long long runnable_ns(void) {
    /* The file stays open, since opening it takes a fifth of the time of a fast `fsync`. A child opens its own. */
    static _Thread_local int file;
    static _Thread_local pid_t opened_by;
    if (opened_by != getpid()) {
        file = open("/proc/thread-self/schedstat", O_RDONLY);
        opened_by = getpid();
    }
    char text[80] = "";
    long long running, runnable;
    if (pread(file, text, sizeof text - 1, 0) < 0 || sscanf(text, "%lld %lld", &running, &runnable) != 2) abort();
    return runnable;
}

struct moment {
    long long wall_ns;
    long long runnable_ns;
};

/* Reads both clocks, with no wait for a CPU between the two readings. */
static struct moment now(void) {
    struct moment moment;
    do {
        moment.runnable_ns = runnable_ns();
        moment.wall_ns = clock_ns(CLOCK_MONOTONIC);
    } while (moment.runnable_ns != runnable_ns());
    return moment;
}

/* Programs with one planted cause of slowness each. Where the machine decides what it costs, they print that in ns. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MS 1000000LL

static volatile unsigned long sink;
/* Set where only a part of the program is the planted cause. */
static long long planted_ns;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static long long clock_ns(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000 * MS + now.tv_nsec;
}

/* The thread's time so far, less what it waited for a CPU: other work on the machine does not change it. */
static long long own_ns(void) {
    // Opening it each time would add a fifth to a fast `fsync`.
    static int file;
    if (!file) file = open("/proc/thread-self/schedstat", O_RDONLY);
    char text[80] = "";
    long long running, runnable;
    if (pread(file, text, sizeof text - 1, 0) < 0 || sscanf(text, "%lld %lld", &running, &runnable) != 2) abort();
    return clock_ns(CLOCK_MONOTONIC) - runnable;
}

__attribute__((noinline)) static void crunch(long long ms) {
    long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ms * MS;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        for (int i = 0; i < 200000; i++) sink += i;
}

static void doze(long long ms) {
    usleep(ms * 1000);
}

static pid_t spawn(const char *name, void (*work)(long long), long long ms) {
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_NAME, name);
        work(ms);
        _exit(0);
    }
    return pid;
}

static void reap_all(void) {
    while (wait(NULL) > 0) {}
}

static pthread_t start(void *(*work)(void *), const char *name) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_setname_np(thread, name);
    return thread;
}

static void cpu(void) {
    crunch(300);
}

static void sleeping(void) {
    crunch(20);
    doze(300);
}

static void polling(void) {
    for (int i = 0; i < 15; i++) poll(NULL, 0, 20);
}

static void syncing(void) {
    static char block[1 << 19];
    int file = open("journal.dat", O_WRONLY | O_CREAT, 0600);
    while (planted_ns < 300 * MS) {
        if (pwrite(file, block, sizeof block, 0) < 0) abort();
        long long start = own_ns();
        if (fsync(file)) abort();
        planted_ns += own_ns() - start;
    }
}

static void *take_turn(void *unused) {
    pthread_mutex_lock(&mutex);
    crunch(100);
    pthread_mutex_unlock(&mutex);
    return unused;
}

/* Four threads need the lock for 100 ms each, so the last waits for 300. */
static void locking(void) {
    pthread_t threads[4];
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < 4; i++) threads[i] = start(take_turn, "holder");
    doze(30);
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
}

static void *hog(void *unused) {
    for (;;) sink++;
    return unused;
}

static void *sleeper(void *unused) {
    doze(300);
    return unused;
}

static void decoy(void) {
    start(hog, "hog");
    pthread_join(start(sleeper, "sleeper"), NULL);
}

static int pipes[2][2];

static void relay(long long stage) {
    char byte = 0;
    if (stage == 0) crunch(300);
    if (stage > 0 && read(pipes[stage - 1][0], &byte, 1) != 1) abort();
    if (stage < 2 && write(pipes[stage][1], &byte, 1) != 1) abort();
    if (stage < 2) pause();
}

static void chain(void) {
    if (pipe(pipes[0]) || pipe(pipes[1])) abort();
    pid_t source = spawn("source", relay, 0), middle = spawn("middle", relay, 1);
    relay(2);
    kill(source, SIGKILL);
    kill(middle, SIGKILL);
}

static void tiny_writes(void) {
    int file = open("/dev/null", O_WRONLY);
    for (int i = 0; i < 40000; i++)
        if (write(file, "x", 1) != 1) abort();
}

static void failing_lookups(void) {
    for (int i = 0; i < 30000; i++) sink += access("/usr/lib/missing/library.so", F_OK);
}

/* The processes run one after another, so the storm costs their CPU time and the parent's. */
static void fork_storm(void) {
    long long start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < 100; i++) waitpid(spawn("brief", crunch, 0), NULL, 0);
    struct rusage used;
    getrusage(RUSAGE_CHILDREN, &used);
    planted_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start + (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000 * MS +
                 (used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1000;
}

/* Four equal jobs share one CPU, so the last to end waits for all the time that it does not run. */
static void crowded(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    long long start = clock_ns(CLOCK_MONOTONIC);
    for (int i = 0; i < 4; i++) spawn("job", crunch, 50);
    reap_all();
    planted_ns = clock_ns(CLOCK_MONOTONIC) - start - 50 * MS;
}

static void serial(void) {
    for (int i = 0; i < 3; i++) spawn("compile", crunch, 80);
    reap_all();
    waitpid(spawn("link", crunch, 300), NULL, 0);
}

static void await(long long ms) {
    poll(NULL, 0, ms);
}

static void two_steps(long long second_ms) {
    waitpid(spawn("fetch", doze, 300), NULL, 0);
    waitpid(spawn("upload", await, second_ms), NULL, 0);
}

static void steady(void) {
    two_steps(400);
}

/* 30% slower in all, through one step. */
static void regressed(void) {
    two_steps(610);
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
    } plants[] = {
        {"cpu", cpu},     {"sleep", sleeping}, {"poll", polling},       {"fsync", syncing},           {"lock", locking},
        {"decoy", decoy}, {"chain", chain},    {"writes", tiny_writes}, {"lookups", failing_lookups}, {"forks", fork_storm},
        {"crowded", crowded}, {"serial", serial}, {"steady", steady}, {"regressed", regressed},
    };
    for (size_t i = 0; count == 2 && i < sizeof plants / sizeof *plants; i++) {
        if (strcmp(arguments[1], plants[i].name)) continue;
        long long start = own_ns();
        plants[i].run();
        printf("%lld\n", planted_ns ? planted_ns : own_ns() - start);
        return 0;
    }
    return 2;
}

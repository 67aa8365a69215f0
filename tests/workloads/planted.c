/* Programs with one planted cause of slowness each. They measure their own run, and print as NAME=VALUE:
 *
 *   begin_ns, end_ns   the stretch that they measured, on the monotonic clock
 *   planted_ns         what the planted cause cost
 *   queued_ns          the time in which they got nowhere for want of a CPU */

#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "clocks.h"

static volatile unsigned long sink;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* The time of the work that had to be done one step after another. Children share it with their parent. */
static struct {
    long long planted_ns;
    long long other_ns;
} *spent;

/* A clock that stands still while the thread waits for a CPU, so that other work on the machine does not move it. */
static long long own_ns(void) {
    struct moment moment = now();
    return moment.wall_ns - moment.runnable_ns;
}

/* Does the work, and gives the time that it took on that clock. */
static long long timed(void (*work)(long long), long long amount) {
    long long start = own_ns();
    work(amount);
    return own_ns() - start;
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

static void planted_crunch(long long ms) {
    spent->planted_ns = timed(crunch, ms);
}

static void cpu(void) {
    planted_crunch(300);
}

static void sleeping(void) {
    spent->other_ns = timed(crunch, 20);
    spent->planted_ns = timed(doze, 300);
}

static void await(long long ms) {
    poll(NULL, 0, ms);
}

static void polling(void) {
    for (int i = 0; i < 15; i++) spent->planted_ns += timed(await, 20);
}

static void syncing(void) {
    static char block[1 << 19];
    long long at_start = own_ns();
    int file = open("journal.dat", O_WRONLY | O_CREAT, 0600);
    while (spent->planted_ns < 300 * MS) {
        if (pwrite(file, block, sizeof block, 0) < 0) abort();
        long long before = own_ns();
        if (fsync(file)) abort();
        spent->planted_ns += own_ns() - before;
    }
    spent->other_ns = own_ns() - at_start - spent->planted_ns;
}

#define HOLDERS 4

static atomic_int arrivals;
static int turns;

static void *take_turn(void *unused) {
    arrivals++;
    pthread_mutex_lock(&mutex);
    long long held_ns = timed(crunch, 100);
    if (++turns < HOLDERS) {
        spent->planted_ns += held_ns;
    } else {
        /* Nobody waits for the lock during the last turn. */
        spent->other_ns += held_ns;
    }
    pthread_mutex_unlock(&mutex);
    return unused;
}

/* Four threads need the lock for 100 ms each, so the last waits for 300. */
static void locking(void) {
    pthread_t threads[HOLDERS];
    long long at_start = own_ns();
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < HOLDERS; i++) threads[i] = start(take_turn, "holder");
    while (arrivals < HOLDERS) doze(1);
    doze(10);
    spent->other_ns = own_ns() - at_start;
    pthread_mutex_unlock(&mutex);
    for (int i = 0; i < HOLDERS; i++) pthread_join(threads[i], NULL);
}

static void *hog(void *unused) {
    for (;;) sink++;
    return unused;
}

static int is_main_thread_asleep(void) {
    char state;
    FILE *file = fopen("/proc/self/stat", "r");
    if (!file || fscanf(file, "%*d %*s %c", &state) != 1) abort();
    fclose(file);
    return state == 'S';
}

/* A sleep holds the program up only if the main thread has begun to wait for it, which is late on a busy machine. */
static void doze_until_awaited(long long ms) {
    doze(ms);
    while (!is_main_thread_asleep()) doze(10);
}

static void *sleeper(void *unused) {
    spent->planted_ns = timed(doze_until_awaited, 300);
    return unused;
}

static void decoy(void) {
    start(hog, "hog");
    pthread_join(start(sleeper, "sleeper"), NULL);
}

static int pipes[2][2];

static void relay(long long stage) {
    char byte = 0;
    if (stage == 0) planted_crunch(300);
    if (stage > 0 && read(pipes[stage - 1][0], &byte, 1) != 1) abort();
    if (stage < 2 && write(pipes[stage][1], &byte, 1) != 1) abort();
    if (stage < 2) pause();
}

static void chain(void) {
    if (pipe(pipes[0]) || pipe(pipes[1])) abort();
    pid_t source = spawn("source", relay, 0);
    pid_t middle = spawn("middle", relay, 1);
    relay(2);
    kill(source, SIGKILL);
    kill(middle, SIGKILL);
}

static void tiny_writes(void) {
    int file = open("bytes.dat", O_WRONLY | O_CREAT, 0600);
    long long at_start = own_ns();
    for (int i = 0; i < 40000; i++)
        if (write(file, "x", 1) != 1) abort();
    spent->planted_ns = own_ns() - at_start;
}

static void failing_lookups(void) {
    long long at_start = own_ns();
    for (int i = 0; i < 30000; i++) sink += access("/usr/lib/missing/library.so", F_OK);
    spent->planted_ns = own_ns() - at_start;
}

/* Children inherit it. */
static void stay_on_this_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    if (sched_setaffinity(0, sizeof one, &one)) abort();
}

static long long to_ns(struct timeval time) {
    return time.tv_sec * 1000 * MS + time.tv_usec * 1000LL;
}

/* The processes run one after another on one CPU, so the storm costs their CPU time and the parent's. */
static void fork_storm(void) {
    stay_on_this_cpu();
    /* Under this policy a new child does not preempt its parent, so the parent is waiting by the time that it runs. */
    if (sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0})) abort();
    long long at_start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < 100; i++) waitpid(spawn("brief", crunch, 0), NULL, 0);
    struct rusage children;
    getrusage(RUSAGE_CHILDREN, &children);
    long long parent_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - at_start;
    spent->planted_ns = parent_ns + to_ns(children.ru_utime) + to_ns(children.ru_stime);
}

/* Four equal jobs share one CPU. Only one job's time is work that the end had to wait for; the rest is queueing. */
static void share_one_cpu(const char *name, long long ms) {
    cpu_set_t usual;
    if (sched_getaffinity(0, sizeof usual, &usual)) abort();
    stay_on_this_cpu();
    for (int i = 0; i < 4; i++) spawn(name, crunch, ms);
    reap_all();
    if (sched_setaffinity(0, sizeof usual, &usual)) abort();
    spent->other_ns = ms * MS;
}

/* Its planted cause is `queued_ns`. */
static void crowded(void) {
    share_one_cpu("job", 50);
}

static void serial(void) {
    share_one_cpu("compile", 60);
    waitpid(spawn("link", planted_crunch, 300), NULL, 0);
}

/* Prints the timeout of its one `poll` call, and how long the call took. */
static void upload(long long ms) {
    long long begin_ns = clock_ns(CLOCK_MONOTONIC);
    await(ms);
    dprintf(STDOUT_FILENO, "timeout_ns=%lld polled_ns=%lld\n", ms * MS, clock_ns(CLOCK_MONOTONIC) - begin_ns);
}

static void two_steps(long long upload_ms) {
    waitpid(spawn("fetch", doze, 100), NULL, 0);
    waitpid(spawn("upload", upload, upload_ms), NULL, 0);
}

static void steady(void) {
    two_steps(200);
}

/* One step is 400 ms slower. */
static void regressed(void) {
    two_steps(600);
}

/* A step of a build. With no files it ends at once. Otherwise it outlasts by 400 ms the steps that make those files,
 * however slow they are, and prints how long it took. */
static int build_step(char **files) {
    if (!*files) return 0;
    long long begin_ns = clock_ns(CLOCK_MONOTONIC);
    alarm(120);
    for (; *files; files++)
        while (access(*files, F_OK)) doze(10);
    doze(400);
    printf("step_ns=%lld\n", clock_ns(CLOCK_MONOTONIC) - begin_ns);
    return 0;
}

static void measure(void (*plant)(void)) {
    spent = mmap(NULL, sizeof *spent, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (spent == MAP_FAILED) abort();
    long long begin_ns = clock_ns(CLOCK_MONOTONIC);
    plant();
    long long end_ns = clock_ns(CLOCK_MONOTONIC);
    long long queued_ns = end_ns - begin_ns - spent->planted_ns - spent->other_ns;
    printf("begin_ns=%lld end_ns=%lld planted_ns=%lld queued_ns=%lld\n", begin_ns, end_ns, spent->planted_ns, queued_ns);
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
    if (count >= 2 && !strcmp(arguments[1], "step")) return build_step(arguments + 2);
    for (size_t i = 0; count == 2 && i < sizeof plants / sizeof *plants; i++) {
        if (strcmp(arguments[1], plants[i].name)) continue;
        measure(plants[i].run);
        return 0;
    }
    return 2;
}

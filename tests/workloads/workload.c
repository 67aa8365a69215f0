/* Programs whose answer is known. Where the machine's load decides a figure, they measure and print it as NAME=VALUE. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "clocks.h"

#define NOT_INLINED __attribute__((noinline))

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void burn(long long ns) {
    long long end = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ns;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end)
        for (int i = 0; i < 100000; i++) sink += i;
}

NOT_INLINED static void doze(long long ns) {
    struct timespec left = {ns / (1000 * MS), ns % (1000 * MS)};
    while (nanosleep(&left, &left)) {}
}

static void announce(void) {
    printf("pid=%d\n", getpid());
    fflush(stdout);
}

/* How long the parent, usually the recorder, has waited for a CPU. It is -1 if the parent cannot be seen. */
static long long parent_runnable_ns(pid_t parent) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/schedstat", parent);
    FILE *file = fopen(path, "r");
    if (!file) return -1;
    long long runnable;
    if (fscanf(file, "%*d %lld", &runnable) != 1) runnable = -1;
    fclose(file);
    return runnable;
}

/* Burns 200 ms, sleeps 300 ms and makes 10,000 getppid calls. */
static int known(void) {
    long long queued_at_start = now().runnable_ns;
    burn(100 * MS);

    long long running_before_sleep = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct moment before = now();
    doze(300 * MS);
    struct moment after = now();
    long long slept = after.wall_ns - before.wall_ns - (after.runnable_ns - before.runnable_ns);

    burn(100 * MS);
    pid_t parent = 0;
    for (int i = 0; i < 10000; i++) parent = syscall(SYS_getppid);

    printf("slept_ns=%lld parent_queued_ns=%lld\n", slept, parent_runnable_ns(parent));
    printf("queued_ns=%lld\n", now().runnable_ns - queued_at_start);
    printf("running_before_sleep_ns=%lld running_ns=%lld\n", running_before_sleep, clock_ns(CLOCK_THREAD_CPUTIME_ID));
    return 0;
}

/* Child N is `workload exit N`. */
static int children(char *self, int count) {
    for (int i = 0; i < count; i++) {
        char number[16];
        snprintf(number, sizeof number, "%d", i);
        if (fork() == 0) {
            execl(self, "workload", "exit", number, NULL);
            abort();
        }
        wait(NULL);
    }
    return 0;
}

static int storm(int count) {
    for (int i = 0; i < count; i++) {
        if (fork() == 0) _exit(0);
        if (i >= 16) wait(NULL);
    }
    while (wait(NULL) > 0) {}
    return 0;
}

static pthread_barrier_t everyone;

static void *meet(void *stays) {
    prctl(PR_SET_NAME, "member");
    pthread_barrier_wait(&everyone);
    while (stays) pause();
    return NULL;
}

static void start_threads(pthread_t *threads, int count, void *stays) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_barrier_init(&everyone, NULL, count + 1);
    for (int i = 0; i < count; i++)
        if (pthread_create(&threads[i], &small, meet, stays)) abort();
    pthread_barrier_wait(&everyone);
}

static int threads(int count) {
    pthread_t all[count];
    start_threads(all, count, NULL);
    for (int i = 0; i < count; i++) pthread_join(all[i], NULL);
    return 0;
}

NOT_INLINED static void serve_request(int log) {
    burn(5 * MS);
    if (write(log, "x", 1) != 1) abort();
}

/* Has 200 threads in all, and writes to a file that it opened at its start, until it is killed. */
static int server(void) {
    pthread_t all[199];
    int log = open("server.log", O_WRONLY | O_CREAT, 0644);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    start_threads(all, 199, all);
    announce();
    for (long long end = clock_ns(CLOCK_MONOTONIC) + 120000 * MS; clock_ns(CLOCK_MONOTONIC) < end; doze(5 * MS))
        serve_request(log);
    return 0;
}

NOT_INLINED static void three_quarters(void) { burn(600 * MS); }
NOT_INLINED static void one_quarter(void) { burn(200 * MS); }

NOT_INLINED static int split(void) {
    long long at_start = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    three_quarters();
    long long between = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    one_quarter();
    long long at_end = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    printf("three_quarters_ns=%lld one_quarter_ns=%lld\n", between - at_start, at_end - between);

    long long start = clock_ns(CLOCK_MONOTONIC);
    doze(100 * MS);
    printf("waited_ns=%lld\n", clock_ns(CLOCK_MONOTONIC) - start);
    return 0;
}

/* Writes 3 times 1,000 bytes to data.bin, through a copy of its descriptor too, and 7 bytes through a pipe. */
static int files(void) {
    static char bytes[1000];
    int ends[2], file = open("data.bin", O_WRONLY | O_CREAT, 0644), copy = dup(file);
    long written = write(file, bytes, 1000) + write(file, bytes, 1000);
    close(file);
    written += write(copy, bytes, 1000);
    fsync(copy);
    open("/no/such/file", O_RDONLY);
    return written != 3000 || pipe(ends) || write(ends[1], bytes, 7) != 7 || read(ends[0], bytes, 7) != 7;
}

static void touch_pages(long count) {
    long page = sysconf(_SC_PAGESIZE);
    char *memory = mmap(NULL, count * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, count * page, MADV_NOHUGEPAGE);
    for (long i = 0; i < count; i++) memory[i * page] = 1;
}

/* The child touches 10,000 fresh pages, and then the parent 5,000. */
static int faults(void) {
    int is_child = fork() == 0;
    wait(NULL);
    prctl(PR_SET_NAME, is_child ? "child" : "parent");
    touch_pages(is_child ? 10000 : 5000);
    if (is_child) _exit(0);
    return 0;
}

/* The child exits with 2 GB in small pages, which the kernel takes a while to free. */
static int large_child(void) {
    struct rusage usage;
    if (fork() == 0) {
        prctl(PR_SET_NAME, "large");
        touch_pages((2LL << 30) / sysconf(_SC_PAGESIZE));
        printf("before_exit_ns=%lld\n", clock_ns(CLOCK_THREAD_CPUTIME_ID));
        exit(0);
    }
    wait3(NULL, 0, &usage);
    long long seconds = usage.ru_utime.tv_sec + usage.ru_stime.tv_sec;
    printf("in_all_ns=%lld\n", seconds * 1000 * MS + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000LL);
    return 0;
}

/* Becomes a small program after it was a large one. */
static int shrink(char *self) {
    touch_pages(20000);
    return execl(self, "workload", "touch", "2000", NULL);
}

/* Leaves a child unreaped, and waits in one `read` until something is written to the FIFO `go`. */
static int stuck(void) {
    char byte;
    siginfo_t ended;
    int go = open("go", O_RDWR);
    if (fork() == 0) _exit(0);
    waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    announce();
    alarm(120);
    return read(go, &byte, 1) != 1;
}

/* A getppid call every 10 ms, until the file `stop` exists. It then makes the file `done`. */
static int ticks(void) {
    long count = 0;
    announce();
    for (; count < 12000 && access("stop", F_OK); count++) {
        if (syscall(SYS_getppid) < 0) abort();
        doze(10 * MS);
    }
    return creat("done", 0644) < 0;
}

/* Makes calls while its parent, the recorder, is stopped and cannot empty the rings. */
static int flood(int count) {
    pid_t recorder = getppid();
    kill(recorder, SIGSTOP);
    for (int i = 0; i < count; i++) syscall(SYS_getuid);
    return kill(recorder, SIGCONT);
}

static void *replace(void *self) {
    execl(self, "workload", "exit", "9", NULL);
    abort();
}

static int exec_from_thread(char *self) {
    pthread_t thread;
    pthread_create(&thread, NULL, replace, self);
    return pause();
}

int main(int count, char **words) {
    const char *name = count > 1 ? words[1] : "";
    int number = count > 2 ? atoi(words[2]) : 0;
    if (!strcmp(name, "exit")) return number;
    if (!strcmp(name, "known")) return known();
    if (!strcmp(name, "children")) return children(words[0], number);
    if (!strcmp(name, "storm")) return storm(number);
    if (!strcmp(name, "threads")) return threads(number);
    if (!strcmp(name, "server")) return server();
    if (!strcmp(name, "split")) return split();
    if (!strcmp(name, "files")) return files();
    if (!strcmp(name, "faults")) return faults();
    if (!strcmp(name, "faults-then-ticks")) return faults() || ticks();
    if (!strcmp(name, "large-child")) return large_child();
    if (!strcmp(name, "shrink")) return shrink(words[0]);
    if (!strcmp(name, "touch")) return touch_pages(number), 0;
    if (!strcmp(name, "stuck")) return stuck();
    if (!strcmp(name, "ticks")) return ticks();
    if (!strcmp(name, "flood")) return flood(number);
    if (!strcmp(name, "exec-from-thread")) return exec_from_thread(words[0]);
    if (!strcmp(name, "crash")) raise(SIGSEGV);
    fprintf(stderr, "no workload is named \"%s\"\n", name);
    return 2;
}

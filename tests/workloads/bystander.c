/* Programs that notice when a recorder is in their way. They print what they saw as NAME=VALUE. */

#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* A child exits during the wait. Its SIGCHLD is ignored, so only a tracer makes the wait fail with EINTR. */
static int wait_while_a_child_exits(void) {
    struct epoll_event event;
    if (fork() == 0) {
        usleep(50000);
        _exit(0);
    }
    int result = epoll_wait(epoll_create1(0), &event, 1, 300);
    printf("errno=%d\n", result < 0 ? errno : 0);
    wait(NULL);
    return 0;
}

static void report_signal(int number) {
    const char *line = number == SIGHUP ? "reloaded\n" : "interrupted\n";
    if (write(STDOUT_FILENO, line, strlen(line)) < 0) abort();
}

/* Prints a line for each signal that it handles, and goes on until the file `stop` exists. Its status is 7. */
static int serve(void) {
    signal(SIGHUP, report_signal);
    signal(SIGINT, report_signal);
    signal(SIGRTMIN + 3, report_signal);
    signal(SIGWINCH, report_signal);
    printf("pid=%d\n", getpid());
    fflush(stdout);
    for (int i = 0; i < 12000 && access("stop", F_OK); i++) usleep(10000);
    return 7;
}

#define MOST_THREADS 1500
#define CALLS_EACH 10

static pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;

static void *call_once_the_gate_opens(void *unused) {
    pthread_rwlock_rdlock(&gate);
    for (int i = 0; i < CALLS_EACH; i++) syscall(SYS_getppid);
    return unused;
}

/* Starts a thread every millisecond or so, until the file `stop` exists. Then each makes 10 getppid calls. */
static int multiply(void) {
    static pthread_t threads[MOST_THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    pthread_rwlock_wrlock(&gate);
    int count = 0;
    for (int i = 0; i < 120000 && access("stop", F_OK); i++) {
        if (count < MOST_THREADS && pthread_create(&threads[count++], &small, call_once_the_gate_opens, NULL)) abort();
        if (i == 50) {
            printf("pid=%d\n", getpid());
            fflush(stdout);
        }
        usleep(1000);
    }
    pthread_rwlock_unlock(&gate);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
    printf("threads=%d\n", count);
    return 0;
}

int main(int count, char **words) {
    const char *name = count > 1 ? words[1] : "";
    if (!strcmp(name, "euid")) return printf("euid=%d\n", geteuid()) < 0;
    if (!strcmp(name, "epoll")) return wait_while_a_child_exits();
    if (!strcmp(name, "serve")) return serve();
    if (!strcmp(name, "multiply")) return multiply();
    fprintf(stderr, "no workload is named \"%s\"\n", name);
    return 2;
}

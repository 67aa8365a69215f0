/* timed LABEL COMMAND...: runs the command, and notes its times as the kernel counted them. */

#include <sys/resource.h>
#include <sys/wait.h>

#include "facts.h"

static void note_as(const char *label, const char *name, long long value) {
    char whole[256];
    snprintf(whole, sizeof whole, "%s.%s", label, name);
    note(whole, value);
}

static long long to_ns(struct timeval time) { return time.tv_sec * 1000 * MS + time.tv_usec * 1000; }

int main(int argc, char **argv) {
    if (argc < 3) return 2;
    long long start_ns = clock_ns(CLOCK_MONOTONIC);
    pid_t pid = fork();
    if (pid == 0) {
        execvp(argv[2], argv + 2);
        perror(argv[2]);
        _exit(127);
    }

    /* The child stays a zombie for now, so that its statistics can be read. */
    struct moment before = now();
    siginfo_t ending;
    if (waitid(P_PID, pid, &ending, WEXITED | WNOWAIT)) abort();
    struct moment after = now();
    long long wall_ns = after.wall_ns - start_ns - (after.runnable_ns - before.runnable_ns);

    char path[64];
    snprintf(path, sizeof path, "/proc/%d/schedstat", pid);
    FILE *file = fopen(path, "r");
    long long running, runnable;
    if (!file || fscanf(file, "%lld %lld", &running, &runnable) != 2) abort();
    fclose(file);

    int status;
    struct rusage usage;
    if (wait4(pid, &status, 0, &usage) != pid) abort();
    note_as(argv[1], "pid", pid);
    note_as(argv[1], "wall_ns", wall_ns);
    note_as(argv[1], "cpu_ns", to_ns(usage.ru_utime) + to_ns(usage.ru_stime));
    note_as(argv[1], "runnable_ns", runnable);
    note_as(argv[1], "waiting_ns", wall_ns - running - runnable);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

/* Asks the kernel whether this user may do one thing that the recorder needs. It shares no code with the recorder.
 *
 * It prints "yes", or the step that was refused and why. */

#define _GNU_SOURCE
#include <errno.h>
#include <linux/bpf.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRACEFS "/sys/kernel/tracing"
#define SWITCH_ID TRACEFS "/events/sched/sched_switch/id"

static void require(int is_allowed, const char *step) {
    if (is_allowed) return;
    printf("%s: %s\n", step, strerror(errno));
    exit(0);
}

static void open_user_mode_event(void) {
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    require(syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) >= 0, "perf_event_open");
}

/* Where tracefs is not mounted, it is mounted in a namespace that ends with this process. */
static void open_tracepoint(void) {
    if (access(SWITCH_ID, R_OK)) {
        require(unshare(CLONE_NEWNS) == 0, "unshare");
        require(mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0, "making the mounts private");
        require(mount("tracefs", TRACEFS, "tracefs", 0, NULL) == 0, "mounting tracefs");
    }
    require(access(TRACEFS "/events/raw_syscalls/sys_enter/id", R_OK) == 0, "the tracepoint sys_enter");
    FILE *file = fopen(SWITCH_ID, "r");
    require(file != NULL, SWITCH_ID);
    unsigned id;
    if (fscanf(file, "%u", &id) != 1) abort();
    fclose(file);

    /* It is never enabled, so it records nothing. */
    struct perf_event_attr event = {.size = sizeof event, .type = PERF_TYPE_TRACEPOINT, .config = id, .disabled = 1};
    require(syscall(SYS_perf_event_open, &event, -1, sched_getcpu(), -1, 0) >= 0, "perf_event_open");
}

/* Loads the program `return 0`, and attaches it to nothing. */
static void load_bpf_program(void) {
    const struct bpf_insn program[] = {{.code = BPF_ALU64 | BPF_MOV | BPF_K}, {.code = BPF_JMP | BPF_EXIT}};
    union bpf_attr request;
    memset(&request, 0, sizeof request);
    request.prog_type = BPF_PROG_TYPE_RAW_TRACEPOINT;
    request.insns = (uintptr_t)program;
    request.insn_cnt = 2;
    request.license = (uintptr_t) "GPL";
    require(syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request) >= 0, "bpf");
    require(access("/sys/kernel/btf/vmlinux", R_OK) == 0, "the kernel's BTF");
}

static void trace_a_child(void) {
    pid_t child = fork();
    if (child < 0) abort();
    while (child == 0) pause();
    long result = ptrace(PTRACE_SEIZE, child, NULL, NULL);
    int error = errno;
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    errno = error;
    require(result == 0, "ptrace");
}

static void find_itself_in_proc(void) {
    char pid[16] = "";
    require(readlink("/proc/self", pid, sizeof pid - 1) > 0, "/proc/self");
    errno = ESRCH;
    require(atoi(pid) == getpid(), "/proc is that of another pid namespace");
}

int main(int count, char **words) {
    static const struct {
        const char *name;
        void (*attempt)(void);
    } abilities[] = {
        {"perf", open_tracepoint},
        {"perf-user", open_user_mode_event},
        {"bpf", load_bpf_program},
        {"ptrace", trace_a_child},
        {"procfs", find_itself_in_proc},
    };
    for (size_t i = 0; count == 2 && i < sizeof abilities / sizeof *abilities; i++) {
        if (strcmp(words[1], abilities[i].name)) continue;
        abilities[i].attempt();
        puts("yes");
        return 0;
    }
    return 2;
}

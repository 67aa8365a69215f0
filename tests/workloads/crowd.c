// Programs that make many short-lived tasks, for tests and benchmarks of memory.
//
//   crowd descriptors HELD FORKS   holds HELD descriptors, and forks helpers that each replace one and write a byte
//   crowd mappings HELD FORKS      holds HELD executable mappings, and forks helpers that each add one
//   crowd threads COUNT            starts threads that end at once, one after another
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void require(int is_so, const char *what) {
    if (!is_so) {
        perror(what);
        exit(1);
    }
}

static void fork_helpers(int count, void (*help)(void)) {
    for (int index = 0; index < count; index++) {
        pid_t child = fork();
        require(child >= 0, "fork");
        if (child == 0) {
            help();
            _exit(0);
        }
        int status;
        require(waitpid(child, &status, 0) == child && status == 0, "a helper failed");
    }
}

static int first_null, last_null, zero;

// Writes one byte to /dev/null and two to /dev/zero.
static void replace_descriptor(void) {
    require(dup2(zero, first_null) == first_null, "dup2");
    require(write(first_null, "ab", 2) == 2 && write(last_null, "a", 1) == 1, "write");
}

// The parent writes three bytes to /dev/null in the end, through the descriptor that its helpers replaced.
static void descriptors(int held, int forks) {
    struct rlimit limit;
    require(getrlimit(RLIMIT_NOFILE, &limit) == 0, "getrlimit");
    limit.rlim_cur = limit.rlim_max;
    require(setrlimit(RLIMIT_NOFILE, &limit) == 0, "setrlimit");

    zero = open("/dev/zero", O_WRONLY);
    first_null = open("/dev/null", O_WRONLY);
    for (int index = 1; index < held; index++) {
        last_null = open("/dev/null", O_WRONLY);
        require(last_null >= 0, "open");
    }
    fork_helpers(forks, replace_descriptor);
    require(write(first_null, "abc", 3) == 3, "write");
}

static int program;

// Each maps the first page of the file, so the kernel cannot join it with its neighbour.
static void add_mapping(void) {
    require(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, program, 0) != MAP_FAILED, "mmap");
}

static void mappings(int held, int forks) {
    program = open("/proc/self/exe", O_RDONLY);
    for (int index = 0; index < held; index++) {
        add_mapping();
    }
    fork_helpers(forks, add_mapping);
}

static void *do_nothing(void *argument) {
    return argument;
}

static void threads(int count) {
    for (int index = 0; index < count; index++) {
        pthread_t thread;
        require(pthread_create(&thread, NULL, do_nothing, NULL) == 0, "pthread_create");
        pthread_join(thread, NULL);
    }
}

int main(int count, char **arguments) {
    if (count == 4 && strcmp(arguments[1], "descriptors") == 0) {
        descriptors(atoi(arguments[2]), atoi(arguments[3]));
    } else if (count == 4 && strcmp(arguments[1], "mappings") == 0) {
        mappings(atoi(arguments[2]), atoi(arguments[3]));
    } else if (count == 3 && strcmp(arguments[1], "threads") == 0) {
        threads(atoi(arguments[2]));
    } else {
        fputs("usage: crowd descriptors HELD FORKS | mappings HELD FORKS | threads COUNT\n", stderr);
        return 2;
    }
    return 0;
}

// Threads that each wait for ever, in a function and on an object of their own. It prints what the objects are.
//
//   waiters stay    stays until it is killed
//   waiters leave   exits once its parent, the recorder, has had time to look at every wait
//   waiters naps    takes naps of 2 ms for as long
//   waiters hide    forbids others to read it, and then leaves
#define _GNU_SOURCE
#include <alloca.h>
#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAMED __attribute__((noinline))
// It keeps the call before it from becoming a jump.
#define NO_TAIL_CALL __asm__ volatile("" ::: "memory")

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int ends[2], client;
static volatile int scratch_bytes = 1000;

// Its large frame covers the return addresses that earlier calls have left on the stack.
NAMED void read_pipe(int waits) {
    char buffer[4096];
    if (waits && read(ends[0], buffer, sizeof buffer)) abort();
    NO_TAIL_CALL;
}

NAMED void decoy(int depth) {
    volatile char padding[64];
    padding[0] = 0;
    if (depth > 0) decoy(depth - 1);
    read_pipe(padding[0]);
    NO_TAIL_CALL;
}

NAMED void *pipe_thread(void *unused) {
    decoy(20);
    read_pipe(1);
    return unused;
}

NAMED void take_lock(void) {
    pthread_mutex_lock(&lock);
    NO_TAIL_CALL;
}

NAMED void *lock_thread(void *unused) {
    take_lock();
    return unused;
}

// The size of its frame is known only at run time.
NAMED void receive(void) {
    /* cppcheck-suppress allocaCalled ; a frame whose size is not fixed is what this tests */
    if (recv(client, alloca(scratch_bytes), 1, 0)) abort();
}

NAMED void *socket_thread(void *unused) {
    receive();
    return unused;
}

NAMED void *poll_thread(void *unused) {
    struct pollfd watched = {client, POLLIN, 0};
    poll(&watched, 1, -1);
    return unused;
}

NAMED void *fifo_thread(void *unused) {
    if (open("fifo", O_RDONLY)) abort();
    return unused;
}

NAMED void nap(void) {
    usleep(2000);
    NO_TAIL_CALL;
}

static long value_in_status(const char *path, const char *format) {
    char line[256];
    long value = -1;
    FILE *status = fopen(path, "r");
    while (status && fgets(line, sizeof line, status)) sscanf(line, format, &value);
    if (status) fclose(status);
    return value;
}

// The recorder sleeps once in each round of its loop.
static long rounds_of_parent(void) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", getppid());
    return value_in_status(path, "voluntary_ctxt_switches: %ld");
}

static int sleeping_threads(void) {
    int count = 0;
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(threads));) {
        char path[300], state = 0;
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", entry->d_name);
        FILE *stat = entry->d_name[0] == '.' ? NULL : fopen(path, "r");
        if (stat && fscanf(stat, "%*d %*s %c", &state) == 1 && state == 'S') count++;
        if (stat) fclose(stat);
    }
    closedir(threads);
    return count;
}

static int connect_to_self(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t length = sizeof address;
    int server = socket(AF_INET, SOCK_STREAM, 0);
    client = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(server, (void *)&address, length) || listen(server, 1) || getsockname(server, (void *)&address, &length) ||
        connect(client, (void *)&address, length))
        abort();
    return ntohs(address.sin_port);
}

int main(int count, char **arguments) {
    if (count != 2) return 2;
    // Under Yama, this lets a recorder that is not an ancestor read the threads.
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    struct stat of_pipe;
    if (pipe(ends) || fstat(ends[1], &of_pipe)) abort();
    mkfifo("fifo", 0666);
    int port = connect_to_self();
    pthread_mutex_lock(&lock);

    void *(*bodies[])(void *) = {pipe_thread, lock_thread, socket_thread, poll_thread, fifo_thread};
    int threads = sizeof bodies / sizeof *bodies;
    for (int index = 0; index < threads; index++) {
        pthread_t thread;
        pthread_create(&thread, NULL, bodies[index], NULL);
    }
    while (sleeping_threads() < threads) usleep(1000);
    printf("pid=%d pipe=%ld lock=%ld port=%d\n", getpid(), (long)of_pipe.st_ino, (long)&lock, port);
    fflush(stdout);

    if (!strcmp(arguments[1], "hide")) prctl(PR_SET_DUMPABLE, 0);
    if (!strcmp(arguments[1], "stay")) pause();
    long last_round = rounds_of_parent() + 100;
    while (rounds_of_parent() < last_round) {
        if (strcmp(arguments[1], "naps")) usleep(50000);
        else nap();
    }
    return 0;
}

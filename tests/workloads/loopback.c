// A client asks a server of its own over the loopback device, and the server computes before each answer.
//
// Usage: loopback tcp|udp ROUNDS MILLISECONDS. Each side sends only once the other is asleep, so every message is a wakeup.
#include <arpa/inet.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void check(int is_ok, const char *what) {
    if (!is_ok) {
        perror(what);
        exit(1);
    }
}

static int bound(int type, struct sockaddr_in *address) {
    socklen_t length = sizeof *address;
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, type, 0);
    check(bind(fd, (struct sockaddr *)address, length) == 0, "bind");
    check(getsockname(fd, (struct sockaddr *)address, &length) == 0, "getsockname");
    return fd;
}

static void compute(long milliseconds) {
    clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
    while (clock() < end) {
        for (volatile int step = 0; step < 200000; step++) {
        }
    }
}

// `wchan` is "0" until the process has left its CPU to wait.
static void await_sleep(pid_t pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/wchan", pid);
    for (;;) {
        char first = '0';
        int fd = open(path, O_RDONLY);
        check(read(fd, &first, 1) == 1, path);
        close(fd);
        if (first != '0') {
            return;
        }
        compute(1);
    }
}

int main(int count, char **words) {
    check(count == 4, "arguments");
    int is_tcp = strcmp(words[1], "tcp") == 0;
    int type = is_tcp ? SOCK_STREAM : SOCK_DGRAM;
    int rounds = atoi(words[2]);
    struct sockaddr_in server_address;
    struct sockaddr_in client_address;
    int server = bound(type, &server_address);
    int client = bound(type, &client_address);
    check(!is_tcp || listen(server, 1) == 0, "listen");
    check(connect(client, (struct sockaddr *)&server_address, sizeof server_address) == 0, "connect");
    if (is_tcp) {
        server = accept(server, NULL, NULL);
    } else {
        check(connect(server, (struct sockaddr *)&client_address, sizeof client_address) == 0, "connect");
    }

    char byte = 0;
    prctl(PR_SET_NAME, "server");
    pid_t child = fork();
    if (child == 0) {
        for (int round = 0; round < rounds; round++) {
            check(recv(server, &byte, 1, 0) == 1, "recv");
            compute(atol(words[3]));
            await_sleep(getppid());
            check(send(server, &byte, 1, 0) == 1, "send");
        }
        return 0;
    }
    prctl(PR_SET_NAME, "client");
    for (int round = 0; round < rounds; round++) {
        await_sleep(child);
        check(send(client, &byte, 1, 0) == 1, "send");
        check(recv(client, &byte, 1, 0) == 1, "recv");
    }
    return wait(NULL) != child;
}

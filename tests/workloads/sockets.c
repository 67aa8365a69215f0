// Uses sockets on loopback in many ways. For each call that the tests look at, it prints what a recording must say:
// `CALL|FILE|ENDPOINT|IS_SERVER|DESCRIPTORS`. The addresses come from getsockname and getpeername.
//
// With the argument `attach`, it opens its sockets, prints its pid, and makes those calls once it gets SIGUSR1.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct timespec MOMENT = {0, 1000000};

static int must(long result) {
    if (result < 0) {
        perror("sockets");
        exit(1);
    }
    return result;
}

static struct sockaddr_in address_of(int fd) {
    struct sockaddr_in address;
    socklen_t length = sizeof address;
    must(getsockname(fd, (void *)&address, &length));
    return address;
}

static char *text(struct sockaddr_in address) {
    char *text;
    must(asprintf(&text, "%s:%d", inet_ntoa(address.sin_addr), ntohs(address.sin_port)));
    return text;
}

// `call` is on the connection between `client` and `service`, on the side that `is_server` says.
static void expect(const char *call, int client, int service, int is_server, const char *descriptors) {
    char *from = text(address_of(client));
    char *to = text(address_of(service));
    printf("%s|socket %s->%s|%s|%s|%s\n", call, is_server ? to : from, is_server ? from : to, to, is_server ? "1" : "",
           descriptors);
}

static int bound(int kind) {
    int fd = must(socket(AF_INET, kind, 0));
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    must(bind(fd, (void *)&address, sizeof address));
    if (kind == SOCK_STREAM) must(listen(fd, 8));
    return fd;
}

static int connected(int listener, int flags) {
    int fd = must(socket(AF_INET, SOCK_STREAM | flags, 0));
    struct sockaddr_in address = address_of(listener);
    connect(fd, (void *)&address, sizeof address);
    return fd;
}

static void watch(int epoll, int fd) {
    struct epoll_event event = {.events = EPOLLIN, .data.u64 = 0xabcdef000000 + 7 * fd};
    must(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
}

static void wait_in_each_way(int epoll, const int fds[3], int is_ready) {
    struct pollfd entries[3];
    fd_set set;
    FD_ZERO(&set);
    for (int index = 0; index < 3; index++) {
        entries[index] = (struct pollfd){.fd = fds[index], .events = POLLIN};
        FD_SET(fds[index], &set);
    }
    struct epoll_event event;
    must(ppoll(entries, 3, is_ready ? NULL : &MOMENT, NULL));
    must(pselect(FD_SETSIZE, &set, NULL, NULL, is_ready ? NULL : &MOMENT, NULL));
    must(epoll_pwait(epoll, &event, 1, is_ready ? -1 : 1, NULL));
}

static void expect_each_way(int client, int service) {
    expect("ppoll", client, service, 0, "3");
    expect("pselect6", client, service, 0, "3");
    expect("epoll_pwait", client, service, 0, "3");
}

// Sends a descriptor over a Unix socket, and returns the copy that arrives.
static int pass(int from, int to, int fd) {
    char byte = 0;
    struct iovec data = {&byte, 1};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof fd)];
    } control = {{.cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    must(sendmsg(from, &message, 0));
    must(recvmsg(to, &message, 0));
    memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    return fd;
}

static void query_without_connecting(void) {
    int resolver = bound(SOCK_DGRAM);
    int asker = bound(SOCK_DGRAM);
    struct sockaddr_in address = address_of(resolver);
    char byte;
    must(sendto(asker, "?", 1, 0, (void *)&address, sizeof address));
    expect("sendto", asker, resolver, 0, "");
    must(ppoll(&(struct pollfd){.fd = asker, .events = POLLIN}, 1, &MOMENT, NULL));
    expect("ppoll", asker, resolver, 0, "1");
    close(asker);
    must(recvfrom(resolver, &byte, 1, 0, NULL, NULL));
    printf("recvfrom|socket %s|%s|1|\n", text(address), text(address));
}

static void pass_over_a_unix_socket(int accepted, int client, int listener) {
    struct sockaddr_un address = {AF_UNIX, "a.sock"};
    int door = must(socket(AF_UNIX, SOCK_STREAM, 0));
    int visitor = must(socket(AF_UNIX, SOCK_STREAM, 0));
    unlink(address.sun_path);
    must(bind(door, (void *)&address, sizeof address));
    must(listen(door, 1));
    must(connect(visitor, (void *)&address, sizeof address));
    puts("connect|socket a.sock|a.sock||");
    int host = must(accept4(door, NULL, NULL, 0));
    puts("accept4|socket a.sock|a.sock|1|");
    int copy = pass(visitor, host, accepted);
    puts("recvmsg|socket a.sock|a.sock|1|");
    must(send(copy, "!", 1, 0));
    expect("sendto", client, listener, 1, "");
}

int main(int count, char **arguments) {
    int is_attached = count > 1 && strcmp(arguments[1], "attach") == 0;
    int cache = bound(SOCK_STREAM);
    int database = bound(SOCK_STREAM);
    int idle = connected(cache, 0);
    int client = connected(database, SOCK_NONBLOCK);
    int accepted = must(accept4(database, NULL, NULL, 0));
    int epoll = must(epoll_create1(0));
    int watched[3] = {database, idle, client};
    for (int index = 0; index < 3; index++) watch(epoll, watched[index]);

    if (is_attached) {
        sigset_t signals;
        sigemptyset(&signals);
        sigaddset(&signals, SIGUSR1);
        sigprocmask(SIG_BLOCK, &signals, NULL);
        printf("pid=%d\n", getpid());
        fflush(stdout);
        while (sigwaitinfo(&signals, NULL) < 0) {}
    } else {
        expect("connect", idle, cache, 0, "");
        expect("connect", client, database, 0, "");
        printf("accept4|socket %s|%s|1|\n", text(address_of(database)), text(address_of(database)));
    }

    // The waits time out while the request has no answer, and then find the answer.
    char byte;
    must(send(client, "?", 1, 0));
    expect("sendto", client, database, 0, "");
    wait_in_each_way(epoll, watched, 0);
    expect_each_way(client, database);
    if (fork() == 0) _exit(send(dup(accepted), "!", 1, 0) != 1);
    wait(NULL);
    expect("sendto", client, database, 1, "");
    wait_in_each_way(epoll, watched, 1);
    expect_each_way(client, database);
    must(recv(client, &byte, 1, 0));
    expect("recvfrom", client, database, 0, "");

    // Now neither connection stands out.
    wait_in_each_way(epoll, watched, 0);
    puts("ppoll||||3\npselect6||||3\nepoll_pwait||||3");
    must(ppoll(NULL, 0, &MOMENT, NULL));
    puts("ppoll||||0");

    query_without_connecting();
    pass_over_a_unix_socket(accepted, client, database);
    // The test may stop recording once it has read this.
    puts("end");
    return 0;
}

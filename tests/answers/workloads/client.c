/* A client of servers on loopback: client poll|recv PORT, or client both PORT DNS_PORT */

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>

#include "facts.h"

static const char REQUEST[] = "GET / HTTP/1.0\r\n\r\n";
/* A header, and a question for the address of db.test. */
static const char DNS_QUERY[] = "\0\1\1\0\0\1\0\0\0\0\0\0\2db\4test\0\0\1\0\1";
static char reply[512];

static int ask(int type, const char *port, const char *request, size_t length) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(port))};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int peer = socket(AF_INET, type, 0);
    if (connect(peer, (struct sockaddr *)&address, sizeof address) || send(peer, request, length, 0) < 0) abort();
    return peer;
}

NAMED static void fetch_with_poll(const char *port) {
    struct pollfd watched = {.fd = ask(SOCK_STREAM, port, REQUEST, sizeof REQUEST - 1), .events = POLLIN};
    while (poll(&watched, 1, 50) == 0) continue;
    if (recv(watched.fd, reply, sizeof reply, 0) <= 0) abort();
}

NAMED static void fetch_with_recv(const char *port) {
    int server = ask(SOCK_STREAM, port, REQUEST, sizeof REQUEST - 1);
    struct timeval timeout = {.tv_usec = 100000};
    setsockopt(server, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    while (recv(server, reply, sizeof reply, 0) < 0) {
        if (errno != EAGAIN) abort();
    }
}

NAMED static void resolve_name(const char *port) {
    int server = ask(SOCK_DGRAM, port, DNS_QUERY, sizeof DNS_QUERY - 1);
    if (recv(server, reply, sizeof reply, 0) <= 0) abort();
    close(server);
}

NAMED static void query_database(const char *port) {
    int server = ask(SOCK_STREAM, port, REQUEST, sizeof REQUEST - 1);
    if (recv(server, reply, sizeof reply, 0) <= 0) abort();
    close(server);
}

int main(int argc, char **argv) {
    if (is_mode(argc, argv, "poll") && argc == 3) {
        fetch_with_poll(argv[2]);
    } else if (is_mode(argc, argv, "recv") && argc == 3) {
        fetch_with_recv(argv[2]);
    } else if (is_mode(argc, argv, "both") && argc == 4) {
        /* Both sockets get the same descriptor, and wait in the same call. */
        resolve_name(argv[3]);
        query_database(argv[2]);
    } else {
        return 2;
    }
    return 0;
}

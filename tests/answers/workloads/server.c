/* Answers one HTTP request slowly: server busy|sleeping PORT|PATH. Once it listens, it writes to the FIFO `ready`. */

#include <arpa/inet.h>
#include <sys/un.h>

#include "facts.h"

NAMED static void build_report(void) { COMPUTE_FOR_MS(800); }

NAMED static void wait_for_quota(void) { usleep(800000); }

static int listen_at(const char *place) {
    int is_path = place[0] == '/';
    int listener = socket(is_path ? AF_UNIX : AF_INET, SOCK_STREAM, 0);
    if (is_path) {
        struct sockaddr_un address = {.sun_family = AF_UNIX};
        snprintf(address.sun_path, sizeof address.sun_path, "%s", place);
        if (bind(listener, (struct sockaddr *)&address, sizeof address)) abort();
    } else {
        struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(atoi(place))};
        address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        if (bind(listener, (struct sockaddr *)&address, sizeof address)) abort();
    }
    if (listen(listener, 1)) abort();
    return listener;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    int listener = listen_at(argv[2]);
    if (write(open("ready", O_WRONLY), "\n", 1) != 1) abort();
    int client = accept(listener, NULL, NULL);
    char request[1024];
    if (read(client, request, sizeof request) <= 0) abort();

    long long start_ns = waiting_ns() + cpu_ns();
    if (is_mode(argc, argv, "busy")) {
        build_report();
    } else {
        wait_for_quota();
    }
    note("cost_ns", waiting_ns() + cpu_ns() - start_ns);
    note("tid", gettid());
    dprintf(client, "HTTP/1.0 200 OK\r\nContent-Length: 0\r\n\r\n");
    /* A server outlives its clients, so its exit must give no hint. */
    pause();
    return 0;
}

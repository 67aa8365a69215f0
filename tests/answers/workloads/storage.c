/* storage tiny-writes|fsync, or storage direct-reads FILE */

#include "facts.h"

static _Alignas(4096) char block[4 << 20];

NAMED static void write_bytewise(void) {
    int file = open("bytes", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    for (int index = 0; index < 300000; index++) {
        if (write(file, "x", 1) != 1) abort();
    }
    close(file);
}

NAMED static void commit_record(int file) {
    if (write(file, block, 4096) != 4096 || fsync(file)) abort();
}

NAMED static void load_table(int file) {
    for (off_t offset = 0; pread(file, block, sizeof block, offset) > 0;) offset += sizeof block;
}

int main(int argc, char **argv) {
    long long start_ns = waiting_ns();
    long long until_ns = clock_ns(CLOCK_MONOTONIC) + 800 * MS;
    if (is_mode(argc, argv, "tiny-writes")) {
        write_bytewise();
    } else if (is_mode(argc, argv, "fsync")) {
        int file = open("journal", O_WRONLY | O_CREAT | O_TRUNC, 0600);
        while (clock_ns(CLOCK_MONOTONIC) < until_ns) commit_record(file);
    } else if (is_mode(argc, argv, "direct-reads") && argc == 3) {
        int file = open(argv[2], O_RDONLY | O_DIRECT);
        if (file < 0) abort();
        while (clock_ns(CLOCK_MONOTONIC) < until_ns) load_table(file);
    } else {
        return 2;
    }
    note("waiting_ns", waiting_ns() - start_ns);
    note("cpu_ns", cpu_ns());
    note("tid", gettid());
    return 0;
}

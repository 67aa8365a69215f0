/* One function takes nearly all the time: hot leaf|caller|library */

#include "facts.h"

/* The finding's line must lie between the two uses of this. */
#define NOTE_LINE() note("line", __LINE__)

NAMED static void load_settings(void) { COMPUTE_FOR_MS(25); }

NAMED static void checksum_blocks(void) {
    NOTE_LINE();
    COMPUTE_FOR_MS(800);
    NOTE_LINE();
}

NAMED static void count_words(void) { COMPUTE(100000); }
NAMED static void count_lines(void) { COMPUTE(100001); }
NAMED static void count_links(void) { COMPUTE(100002); }
NAMED static void count_images(void) { COMPUTE(100003); }
NAMED static void count_tables(void) { COMPUTE(100004); }
NAMED static void count_headings(void) { COMPUTE(100005); }

/* None of its callees has more than a sixth of the time. */
NAMED static void score_documents(void) {
    NOTE_LINE();
    while (cpu_ns() < 800 * MS) {
        count_words();
        count_lines();
        count_links();
        count_images();
        count_tables();
        count_headings();
    }
    NOTE_LINE();
}

/* All its time is spent inside the C library. */
NAMED static void parse_prices(void) {
    NOTE_LINE();
    volatile double sum = 0;
    while (cpu_ns() < 800 * MS) {
        for (int index = 0; index < 10000; index++) sum += strtod("12345.678901234567890123e-7", NULL);
    }
    NOTE_LINE();
}

int main(int argc, char **argv) {
    load_settings();
    long long start_ns = cpu_ns();
    if (is_mode(argc, argv, "leaf")) {
        checksum_blocks();
    } else if (is_mode(argc, argv, "caller")) {
        score_documents();
    } else if (is_mode(argc, argv, "library")) {
        parse_prices();
    } else {
        return 2;
    }
    note("cost_ns", cpu_ns() - start_ns);
    note("tid", gettid());
    return 0;
}

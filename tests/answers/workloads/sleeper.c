/* sleeper unlike|polling */

#include "facts.h"

NAMED static void pace_frame(void) { usleep(5000); }

NAMED static void back_off(void) { usleep(200000); }

/* A hundred short sleeps in one place, and four long ones in another. */
NAMED static long long play(void) {
    long long backed_off_ns = 0;
    for (int frame = 0; frame < 100; frame++) {
        pace_frame();
        if (frame % 25 == 12) {
            long long start_ns = waiting_ns();
            back_off();
            backed_off_ns += waiting_ns() - start_ns;
        }
    }
    return backed_off_ns;
}

NAMED static long long wait_for_marker(void) {
    long long start_ns = waiting_ns();
    for (int attempt = 0; attempt < 32 && access("marker", F_OK); attempt++) usleep(25000);
    return waiting_ns() - start_ns;
}

int main(int argc, char **argv) {
    if (is_mode(argc, argv, "unlike")) {
        long long start_ns = waiting_ns();
        note("cost_ns", play());
        note("all_sleeps_ns", waiting_ns() - start_ns);
    } else if (is_mode(argc, argv, "polling")) {
        note("cost_ns", wait_for_marker());
    } else {
        return 2;
    }
    note("tid", gettid());
    return 0;
}

// Waits for 30 ms on each of four futexes: in .bss, in .data, in a shared library and on the heap. It prints their addresses.
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// Most of it lies beyond the pages that come from the file.
static struct {
    char before[0x10000];
    int lock;
} state;
int cache_lock = 7;

static void await(int *futex) {
    struct timespec timeout = {.tv_nsec = 30000000};
    printf("%p\n", (void *)futex);
    syscall(SYS_futex, futex, FUTEX_WAIT_PRIVATE, *futex, &timeout);
}

int main(void) {
    await(&state.lock);
    await(&cache_lock);
    // Any variable of libc's will do. This one starts with its flags.
    await((int *)stdin);
    await(calloc(1, sizeof(int)));
}

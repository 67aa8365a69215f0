/* Threads that wait for each other: threads sleeping-holder|busy-holder|idle-pool|napping-helper */

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdint.h>

#include "facts.h"

#define ROUNDS 5
#define READERS 3
#define WORKERS 4

static pthread_t start(void *(*function)(void *), const char *name) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, NULL)) abort();
    pthread_setname_np(thread, name);
    return thread;
}

/* In each round, one thread takes the lock and keeps it for long, while three readers want it. */

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t lock_is_taken, round_is_over;
static int does_holder_sleep;

NAMED static void refresh_cache(void) {
    pthread_mutex_lock(&cache_lock);
    pthread_barrier_wait(&lock_is_taken);
    if (does_holder_sleep) {
        usleep(160000);
    } else {
        COMPUTE_FOR_MS(160);
    }
    pthread_mutex_unlock(&cache_lock);
}

NAMED static void read_cache(void) {
    pthread_mutex_lock(&cache_lock);
    pthread_mutex_unlock(&cache_lock);
}

NAMED static void *run_refresher(void *unused) {
    long long held_ns = 0;
    for (int turn = 0; turn < ROUNDS; turn++) {
        long long start_ns = waiting_ns() + cpu_ns();
        refresh_cache();
        held_ns += waiting_ns() + cpu_ns() - start_ns;
        pthread_barrier_wait(&round_is_over);
    }
    note("tid", gettid());
    note("cost_ns", held_ns);
    note("address", (intptr_t)&cache_lock);
    return unused;
}

NAMED static void *run_reader(void *unused) {
    for (int turn = 0; turn < ROUNDS; turn++) {
        pthread_barrier_wait(&lock_is_taken);
        read_cache();
        pthread_barrier_wait(&round_is_over);
    }
    return unused;
}

NAMED static void share_cache(void) {
    pthread_barrier_init(&lock_is_taken, NULL, READERS + 1);
    pthread_barrier_init(&round_is_over, NULL, READERS + 1);
    pthread_t threads[READERS + 1];
    for (int index = 0; index < READERS; index++) threads[index] = start(run_reader, "reader");
    threads[READERS] = start(run_refresher, "refresher");
    for (int index = 0; index <= READERS; index++) pthread_join(threads[index], NULL);
}

/* A pool does some tiny jobs. Then it idles while the main thread computes with no lock held. */

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_changed = PTHREAD_COND_INITIALIZER;
static int jobs;
static int is_closing;

/* A worker wakes the next if jobs remain. So it both waits on the condition variable and wakes it, as at a mutex. */
NAMED static void *run_worker(void *unused) {
    pthread_mutex_lock(&queue_lock);
    while (!is_closing) {
        if (!jobs) {
            pthread_cond_wait(&queue_changed, &queue_lock);
            continue;
        }
        jobs--;
        if (jobs) pthread_cond_signal(&queue_changed);
        pthread_mutex_unlock(&queue_lock);
        usleep(200);
        pthread_mutex_lock(&queue_lock);
    }
    pthread_mutex_unlock(&queue_lock);
    return unused;
}

NAMED static void render_page(void) { COMPUTE_FOR_MS(800); }

NAMED static void render_beside_pool(void) {
    pthread_t workers[WORKERS];
    for (int index = 0; index < WORKERS; index++) workers[index] = start(run_worker, "worker");
    for (int batch = 0; batch < 40; batch++) {
        pthread_mutex_lock(&queue_lock);
        jobs += 2 + batch % 3;
        pthread_cond_signal(&queue_changed);
        pthread_mutex_unlock(&queue_lock);
        usleep(2000);
    }
    /* Time for all workers to go idle. */
    usleep(30000);
    render_page();
    pthread_mutex_lock(&queue_lock);
    is_closing = 1;
    pthread_cond_broadcast(&queue_changed);
    pthread_mutex_unlock(&queue_lock);
    for (int index = 0; index < WORKERS; index++) pthread_join(workers[index], NULL);
    note("tid", gettid());
    note("cost_ns", cpu_ns());
}

/* The main thread computes, and then waits briefly for a helper that has napped all along. */

static atomic_int should_flush;

NAMED static void *run_flusher(void *unused) {
    while (!should_flush) usleep(20000);
    COMPUTE_FOR_MS(5);
    return unused;
}

NAMED static void render_beside_flusher(void) {
    pthread_t flusher = start(run_flusher, "flusher");
    render_page();
    should_flush = 1;
    pthread_join(flusher, NULL);
    note("tid", gettid());
    note("cost_ns", cpu_ns());
}

int main(int argc, char **argv) {
    does_holder_sleep = is_mode(argc, argv, "sleeping-holder");
    if (does_holder_sleep || is_mode(argc, argv, "busy-holder")) {
        share_cache();
    } else if (is_mode(argc, argv, "idle-pool")) {
        render_beside_pool();
    } else if (is_mode(argc, argv, "napping-helper")) {
        render_beside_flusher();
    } else {
        return 2;
    }
    return 0;
}

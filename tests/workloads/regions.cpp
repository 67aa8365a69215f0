// Each function faults in a known number of fresh pages. The first argument picks what is run.
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <poll.h>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <ucontext.h>
#include <unistd.h>
#include <vector>

#define CALLED __attribute__((noinline))
#define INLINED inline __attribute__((always_inline))

static INLINED void fault(long pages) {
    void *memory = mmap(nullptr, pages * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, pages * 4096, MADV_NOHUGEPAGE);
    for (long page = 0; page < pages; page++) static_cast<volatile char *>(memory)[page * 4096] = 1;
    munmap(memory, pages * 4096);
}

extern "C" CALLED void touch(long pages) { fault(pages); }

#ifndef LIBRARY
static std::jmp_buf landing;
static volatile int sink;

namespace shapes {
template <typename T> CALLED void paint(T pages) { fault(pages); }
INLINED void sketch(long pages) { touch(pages); sink = 1; }
}

CALLED void descend(int depth) {
    fault(1000);
    if (depth > 1) descend(depth - 1);
    sink = depth;
}

CALLED void fail() { fault(1000); throw 1; }
CALLED void escape() { fault(1000); std::longjmp(landing, 1); }
CALLED void nap() { touch(1); poll(nullptr, 0, 20); touch(1); sink = 1; }

// The compiler puts its first store ahead of its stated entry, and its cold parts among those of its host.
static INLINED void scattered(volatile char *pages, int choice) {
    pages[0] = 1;
    if (__builtin_expect(choice == 1000, 0)) sink = write(2, "?", 1), abort();
    if (__builtin_expect(choice % 7 == 6, 0)) usleep(1);
    pages[4096] = 1;
}

CALLED void host_of_scattered(int rounds, int step) {
    for (int round = 0; round < rounds; round++) {
        void *memory = mmap(nullptr, 2 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        scattered(static_cast<char *>(memory), round * step);
        touch(5);
    }
}

static ucontext_t scheduler, fiber;

CALLED void pause_midway() { touch(500); swapcontext(&fiber, &scheduler); touch(500); sink = 1; }

CALLED void run_fiber() {
    static char stack[1 << 16];
    getcontext(&fiber);
    fiber.uc_stack = {stack, 0, sizeof stack};
    fiber.uc_link = &scheduler;
    makecontext(&fiber, pause_midway, 0);
    swapcontext(&scheduler, &fiber);
    touch(700);
    swapcontext(&scheduler, &fiber);
}

CALLED void phases() {
    touch(500);
    touch(1000); // first line
    touch(500);  // end line
    sink = 1;
}

static void dynasty(int generations) {
    touch(25);
    if (generations > 1 && fork() == 0) dynasty(generations - 1), _exit(0);
    wait(nullptr);
}

int main(int count, char **arguments) {
    std::string what = arguments[1];
    if (what == "threads") {
        std::vector<std::thread> threads;
        for (int index = 0; index < 8; index++) threads.emplace_back([] { for (int call = 0; call < 200; call++) touch(1); });
        for (auto &thread : threads) thread.join();
    } else if (what == "serve") {
        // Calls until its input closes, and then says so.
        auto serve = [] { for (pollfd input = {0, POLLIN, 0}; poll(&input, 1, 0) == 0; usleep(100)) touch(1); };
        std::thread other(serve);
        touch(1);
        puts("ready");
        fflush(stdout);
        serve();
        other.join();
        puts("done");
    }
    for (volatile int round = 0; round < 3; round = round + 1) {
        if (what == "plain") touch(1000);
        if (what == "template") shapes::paint(1000);
        if (what == "inlined") shapes::sketch(1000);
        if (what == "recursive") descend(4);
        if (what == "lines") phases();
        if (what == "scattered") host_of_scattered(198 + count, count);
        if (what == "fiber") run_fiber();
        if (what == "nap") nap();
        if (what == "throw") try { fail(); } catch (int) {}
        if (what == "jump" && setjmp(landing) == 0) escape();
        if (what == "fork" && fork() == 0) touch(1000), _exit(0);
        if (what == "fork") wait(nullptr);
        // Each generation leaves its children less free memory near the code.
        if (what == "dynasty" && round == 0) dynasty(40);
        if (what == "library" && count > 2) {
            void *library = dlopen(arguments[2], RTLD_NOW);
            reinterpret_cast<void (*)(long)>(dlsym(library, "touch"))(1000);
            dlclose(library);
        }
        // Outside every region.
        fault(700);
    }
}
#endif

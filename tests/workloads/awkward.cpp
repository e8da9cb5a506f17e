// Things that a careless observer breaks. The argument chooses one, and each prints what came of it.
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <termios.h>
#include <ucontext.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

#define WATCHED extern "C" __attribute__((noipa))

static volatile int handled;

// It calls through a pointer, so what runs within it cannot be seen in its code.
WATCHED int w_through(void (*inner)()) {
    void *volatile memory = malloc(40);
    inner();
    free(memory);
    return handled + 1;
}

struct Guard {
    const char *name;
    ~Guard() { printf("left %s\n", name); }
};

// A handler runs on a stack that lies above the interrupted one.
static void signals() {
    char above[1 << 16];
    stack_t stack = {above, 0, sizeof above};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_flags = SA_ONSTACK;
    action.sa_handler = [](int) { handled = w_through([] {}); };
    sigaction(SIGUSR1, &action, nullptr);
    for (int round = 0; round < 3; round++) printf("%d\n", w_through([] { raise(SIGUSR1); }));
    stack.ss_flags = SS_DISABLE;
    sigaltstack(&stack, nullptr);

    static sigjmp_buf out;
    signal(SIGUSR2, [](int) { siglongjmp(out, 1); });
    if (!sigsetjmp(out, 1)) w_through([] { raise(SIGUSR2); });
    puts("jumped out of a handler");
}

static void threads() {
    static sem_t inside;
    sem_init(&inside, 0, 0);
    pthread_t thread;
    void *result;
    auto cancelled = [](void *) -> void * {
        Guard guard{"a cancelled thread"};
        w_through([] {
            sem_post(&inside);
            for (;;) pause();
        });
        return nullptr;
    };
    pthread_create(&thread, nullptr, cancelled, nullptr);
    sem_wait(&inside);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    printf("cancelled: %d\n", result == PTHREAD_CANCELED);
}

static void exceptions() {
    try {
        Guard guard{"a scope that threw"};
        w_through([] { w_through([] { throw std::runtime_error("thrown"); }); });
    } catch (const std::exception &error) {
        puts(error.what());
    }
    try {
        volatile size_t too_much = size_t{1} << 62;
        char *volatile memory = new char[too_much];
        delete[] memory;
    } catch (const std::bad_alloc &) {
        puts("no memory");
    }
}

static void coroutines() {
    static ucontext_t ours, its;
    static char stack[1 << 16];
    getcontext(&its);
    its.uc_stack = {stack, 0, sizeof stack};
    its.uc_link = &ours;
    makecontext(&its, [] { w_through([] { swapcontext(&its, &ours); }); }, 0);
    for (int turn = 0; turn < 2; turn++) w_through([] { swapcontext(&ours, &its); });
    puts("both finished");
}

static void children() {
    static pid_t child;
    w_through([] { child = fork(); });
    if (child == 0) _exit(write(creat("left-by-a-child", 0666), "bytes", 5));
    int status;
    wait(&status);
    printf("status %d, more children: %d\n", WEXITSTATUS(status), wait(nullptr) != -1);
}

static void terminal() {
    printf("terminals: %d %d, in front: %d\n", isatty(0), isatty(1), tcgetpgrp(0) == getpgrp());
    char line[32];
    printf("read %s", fgets(line, sizeof line, stdin));
}

int main(int, char **words) {
    setvbuf(stdout, nullptr, _IOLBF, 0);
    std::string which = words[1];
    if (which == "signals") signals();
    if (which == "threads") threads();
    if (which == "exceptions") exceptions();
    if (which == "coroutines") coroutines();
    if (which == "children") children();
    if (which == "terminal") terminal();
    if (which == "abort") w_through(abort);
    if (which == "overflow") static_cast<volatile char *>(malloc(8))[words[1][0] - 'o' + 8] = 1;
    return 0;
}

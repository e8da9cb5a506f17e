/* Sends and takes signals in the way that its first argument names. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

static volatile sig_atomic_t handled;

static void handle(int signal)
{
    (void)signal;
    __atomic_fetch_add(&handled, 1, __ATOMIC_RELAXED); /* Handlers nest. */
}

FRAME static void raise_often(long count)
{
    signal(SIGUSR1, handle);
    signal(SIGUSR2, handle);
    for (long i = 0; i < count; i++)
        raise(SIGUSR1);
    raise(SIGUSR2);
    NO_TAIL_CALL();
}

FRAME static void crash(volatile int *nowhere)
{
    *nowhere = 1; /* the faulting line */
}

FRAME static void *overflow(void *depth)
{
    volatile char room[200];
    room[0] = 0;
    if (depth != (void *)-1)
        overflow((char *)depth + 1);
    return room[0] ? depth : NULL;
}

static void *rest(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void start_threads(void)
{
    pthread_t thread;
    for (int i = 0; i < 4; i++)
        pthread_create(&thread, NULL, rest, NULL);
}

/* Sends a child four real-time signals, each by another system call. */
static void send_in_every_way(void)
{
    for (int i = 0; i < 4; i++)
        signal(SIGRTMIN + i, handle);
    pid_t child = fork();
    if (child == 0) {
        while (handled < 4)
            usleep(1000);
        _exit(0);
    }
    fprintf(stderr, "%d to %d\n", getpid(), child);
    kill(child, SIGRTMIN);
    sigqueue(child, SIGRTMIN + 1, (union sigval){0});
    tgkill(child, child, SIGRTMIN + 2);
    syscall(SYS_pidfd_send_signal, syscall(SYS_pidfd_open, child, 0), SIGRTMIN + 3, NULL, 0);
    wait(NULL);
}

static int avoid_delivery(void)
{
    signal(SIGUSR1, SIG_IGN);
    kill(getpid(), SIGUSR1);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    sigprocmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), SIGUSR2);
    kill(getpid(), SIGUSR2);
    struct signalfd_siginfo info;
    return read(signalfd(-1, &set, 0), &info, sizeof info) < 0;
}

int main(int argc, char **argv)
{
    const char *way = argc > 1 ? argv[1] : "";
    if (strcmp(way, "raise") == 0) {
        raise_often(atol(argv[2]));
    } else if (strcmp(way, "crash") == 0) {
        start_threads();
        crash((int *)0x10);
    } else if (strcmp(way, "overflow") == 0) {
        overflow(NULL);
    } else if (strcmp(way, "overflow-thread") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, overflow, NULL);
        pthread_join(thread, NULL);
    } else if (strcmp(way, "exit") == 0) {
        start_threads();
    } else if (strcmp(way, "rest") == 0) {
        start_threads();
        READY();
        rest(NULL);
    } else if (strcmp(way, "send") == 0) {
        send_in_every_way();
    } else if (strcmp(way, "avoid") == 0) {
        return avoid_delivery();
    } else {
        return 2;
    }
    return 0;
}

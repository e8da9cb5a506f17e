/* Waits in known places. Usage: waits MODE [NUMBER]. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "spin.h"

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

static pthread_t start(void *(*body)(void *))
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    if (pthread_create(&thread, &small, body, NULL))
        abort();
    return thread;
}

FRAME void doze(int microseconds)
{
    usleep(microseconds);
    NO_TAIL_CALL();
}

FRAME void blink(void)
{
    usleep(1);
    NO_TAIL_CALL();
}

/* By the clock on the wall, so that its share holds on a busy machine. */
FRAME void compute_until(long end_ns)
{
    while (now_ns() < end_ns)
        for (volatile int i = 0; i < 10000; i++)
            ;
}

/* Sleeps 30 ms and computes 10 ms. Prints the nanoseconds asleep and in all. */
FRAME void alternate(int rounds)
{
    long began = now_ns(), asleep = 0;
    while (rounds--) {
        long before = now_ns();
        doze(30000);
        long after = now_ns();
        asleep += after - before;
        compute_until(after + (after - before) / 3);
    }
    printf("%ld %ld\n", asleep, now_ns() - began);
}

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;

FRAME void wants_right(void)
{
    pthread_mutex_lock(&right);
    NO_TAIL_CALL();
}

FRAME void wants_left(void)
{
    pthread_mutex_lock(&left);
    NO_TAIL_CALL();
}

FRAME void *holds_left(void *unused)
{
    pthread_mutex_lock(&left);
    pthread_barrier_wait(&both);
    wants_right();
    return unused;
}

FRAME void *holds_right(void *unused)
{
    pthread_mutex_lock(&right);
    pthread_barrier_wait(&both);
    wants_left();
    return unused;
}

FRAME void deadlock(void)
{
    pthread_barrier_init(&both, NULL, 2);
    pthread_t first = start(holds_left);
    start(holds_right);
    pthread_join(first, NULL);
    NO_TAIL_CALL();
}

/* With enough on its stack that a crowd of them does not fit in the ring at once. */
FRAME void *stands_by(void *unused)
{
    volatile char ballast[32 << 10];
    ballast[0] = 0;
    pause();
    return ballast[0] ? unused : NULL;
}

FRAME void *passes_by(void *unused)
{
    blink();
    return unused;
}

FRAME void *competes(void *unused)
{
    SPIN_MS(100);
    return unused;
}

FRAME void compete_for_one_cpu(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_t first = start(competes), second = start(competes);
    pthread_join(first, NULL);
    pthread_join(second, NULL);
}

static long times_blocked(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

/* A virtual disk can finish a write before the thread has gone to sleep, so the kernel's count of
   waits says when to stop. Prints how many there were. */
FRAME void write_through(const char *path)
{
    static char block[4 << 20] __attribute__((aligned(4096)));
    int file = open(path, O_WRONLY | O_CREAT | O_DIRECT, 0600);
    long before = times_blocked(), give_up = now_ns() + 60000000000L;
    while (times_blocked() - before < 50 && now_ns() < give_up)
        if (pwrite(file, block, sizeof block, 0) < 0)
            exit(3);
    printf("%ld\n", times_blocked() - before);
}

int main(int argc, char **argv)
{
    const char *mode = argv[1];
    int number = argc > 2 ? atoi(argv[2]) : 0;
    if (!strcmp(mode, "alternate"))
        alternate(number);
    if (!strcmp(mode, "deadlock"))
        deadlock();
    if (!strcmp(mode, "compete"))
        compete_for_one_cpu();
    if (!strcmp(mode, "write"))
        write_through(argv[2]);
    if (!strcmp(mode, "spin"))
        compute_until(now_ns() + 60000000000L);
    if (!strcmp(mode, "long-and-short")) {
        for (int i = 0; i < number; i++)
            blink();
        doze(600000);
    }
    /* A timer may never find a thread awake that only sleeps, so each turn outlasts a tick. */
    if (!strcmp(mode, "short-turns"))
        for (int i = 0; i < number; i++) {
            doze(100);
            compute_until(now_ns() + 500000);
        }
    if (!strcmp(mode, "one-by-one"))
        for (int i = 0; i < number; i++)
            pthread_join(start(passes_by), NULL);
    if (!strcmp(mode, "crowd")) {
        for (int i = 0; i < number; i++)
            start(stands_by);
        pause();
    }
    return 0;
}

/* Burning CPU time, for the programs that the tests profile. */
#ifndef SPIN_H
#define SPIN_H

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

/* A function that keeps its own frame and its own name. */
#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif

/* After a call, keeps it from becoming a jump. */
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static inline __attribute__((always_inline)) double thread_cpu_ms(void)
{
#ifdef FIXED_WORK
    /* For the benchmark: each look at the clock counts as a millisecond. */
    static double looks;
    return looks++;
#endif
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/* Uses this much CPU time in the enclosing function, however busy the machine is. */
#define SPIN_MS(ms)                                                            \
    for (double end_ = thread_cpu_ms() + (ms); thread_cpu_ms() < end_;)        \
        for (volatile int i_ = 0; i_ < 100000; i_++)

/* Tells a test that it can attach. */
#define READY() (puts("ready"), fflush(stdout))

#endif

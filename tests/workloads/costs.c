// One small operation, over and over. Each time that it is continued, `costs OPERATION` prints the
// nanoseconds that one took in the least disturbed of its rounds, and stops again.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define ROUNDS 1000
#define TIMES 50

volatile long sink;
void *volatile kept;
int there[2], back[2];

APART void helper(void) { sink++; }
void (*volatile pointer)(void) = helper;

// The kernel emulates a `push` and single-steps most else, so these three cost differently.
APART void leaf(void) { sink++; }
APART void direct(void) { long saved = sink; helper(), sink = saved; }
APART void indirect(void) { long saved = sink; pointer(), sink = saved; }

APART void allocation(void) { kept = malloc(64), free(kept); }

// Two context switches.
APART void round_trip(void) {
    char byte = 0;
    if (write(there[1], &byte, 1) + read(back[0], &byte, 1) != 2) abort();
}

APART void *echo(void *unused) {
    char byte;
    while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {}
    return unused;
}

static double now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int argc, char **argv) {
    const char *names[] = {"leaf", "direct", "indirect", "allocation", "switch"};
    void (*operations[])(void) = {leaf, direct, indirect, allocation, round_trip};
    int chosen = 0;
    while (argc > 1 && chosen < 4 && strcmp(argv[1], names[chosen])) chosen++;
    int is_switch = operations[chosen] == round_trip;

    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_t other;
    if (is_switch && (pipe(there) || pipe(back) || pthread_create(&other, NULL, echo, NULL))) abort();

    for (;;) {
        raise(SIGSTOP);
        double best = 1e18;
        for (int round = 0; round < ROUNDS; round++) {
            double began = now_ns();
            for (int i = 0; i < TIMES; i++) operations[chosen]();
            double took = now_ns() - began;
            if (took < best) best = took;
        }
        printf("%f\n", best / TIMES / (1 + is_switch)), fflush(stdout);
    }
}

/* Equal work at the end of 2^LEVELS distinct call paths.
 * Usage: paths CPU_MS */
#include "spin.h"

#ifndef LEVELS
#define LEVELS 14
#endif

static FRAME void left(unsigned path, int level);
static FRAME void right(unsigned path, int level);

static FRAME void work(void)
{
    for (volatile int i = 0; i < 20000; i++)
        ;
}

#define BRANCH(name)                                                           \
    static FRAME void name(unsigned path, int level)                           \
    {                                                                          \
        if (level == LEVELS)                                                   \
            work();                                                            \
        else                                                                   \
            (path >> level & 1 ? right : left)(path, level + 1);               \
        NO_TAIL_CALL();                                                        \
    }

BRANCH(left)
BRANCH(right)

int main(int argc, char **argv)
{
    /* An odd stride visits every path, in an order that no timer can follow. */
    for (unsigned path = 0, turn = 0; turn++ % 64 || thread_cpu_ms() < atof(argv[argc - 1]); path += 6007)
        (path & 1 ? right : left)(path, 1);
    printf("%.0f\n", thread_cpu_ms());
    return 0;
}

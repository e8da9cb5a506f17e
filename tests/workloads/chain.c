/* main > outer > inner > LEAF, where the time goes.
 * Usage: chain CPU_MS [STATUS]; a negative status is a signal to die of. */
#include <signal.h>
#include "spin.h"

#ifndef LEAF
#define LEAF leaf
#endif

FRAME void LEAF(double ms)
{
    SPIN_MS(ms);
}

FRAME void inner(double ms)
{
    LEAF(ms);
    NO_TAIL_CALL();
}

FRAME void outer(double ms)
{
    inner(ms);
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
    int status = argc > 2 ? atoi(argv[2]) : 0;
    READY();
    outer(atof(argv[1]));
    return status < 0 ? raise(-status) : status;
}

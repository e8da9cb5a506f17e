/* Spins below DEPTH frames of 256 bytes each.
 * Usage: recursion DEPTH CPU_MS */
#include "spin.h"

FRAME void spin(double ms)
{
    SPIN_MS(ms);
}

FRAME int descend(int depth, double ms)
{
    volatile char room[256];
    room[0] = 0;
    if (depth > 1)
        descend(depth - 1, ms);
    else
        spin(ms);
    return room[0];
}

int main(int argc, char **argv)
{
    READY();
    descend(atoi(argv[argc - 2]), atof(argv[argc - 1]));
    return 0;
}

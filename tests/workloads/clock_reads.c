/* Spends its time in the vDSO. */
#include "spin.h"

int main(void)
{
    struct timespec now;
    for (double end = thread_cpu_ms() + 100; thread_cpu_ms() < end;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return 0;
}

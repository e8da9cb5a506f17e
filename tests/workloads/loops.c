/* Two callers of one loop, at ten to one, that spends its time in libm.
 * Usage: loops CPU_MS */
#include <math.h>
#include "spin.h"

static volatile double sink;

void for_loop(void)
{
    for (int i = 0; i < 2000; i++)
        sink += sin(i) + cos(i);
}

void loop_big(void)
{
    for (int i = 0; i < 100; i++)
        for_loop();
}

void loop_small(void)
{
    for (int i = 0; i < 10; i++)
        for_loop();
}

int main(int argc, char **argv)
{
    READY();
    while (thread_cpu_ms() < atof(argv[argc - 1])) {
        loop_big();
        loop_small();
    }
    return 0;
}

/* shares HOT_MS REST_MS: spends that much CPU time in hot() and rest(). */
#include "spin.h"

FRAME void hot(double ms)
{
    SPIN_MS(ms); /* the hot line */
}

FRAME void rest(double ms)
{
    SPIN_MS(ms);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    READY();
    double hot_ms = atof(argv[1]), rest_ms = atof(argv[2]);
    if (hot_ms > 0)
        hot(hot_ms); /* the costly call */
    if (rest_ms > 0)
        rest(rest_ms);
    return 0;
}

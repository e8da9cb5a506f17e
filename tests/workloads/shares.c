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
    hot(atof(argv[1])); /* the costly call */
    rest(atof(argv[2]));
    return 0;
}

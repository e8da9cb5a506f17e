/* Spins below 900 distinct functions, whose frames differ in size.
 * Usage: ladder CPU_MS */
#include "spin.h"

typedef int Rung(int next, double ms);
static Rung *const rungs[901];

static FRAME int spin(int next, double ms)
{
    SPIN_MS(ms);
    return next;
}

#define DEFINE(n)                                                              \
    static FRAME int rung_##n(int next, double ms)                             \
    {                                                                          \
        volatile char room[16 + n % 7 * 32];                                   \
        room[0] = 0;                                                           \
        return rungs[next](next + 1, ms) + room[0];                            \
    }
#define NAME(n) rung_##n,

#define TEN(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7) f(n##8) f(n##9)
#define HUNDRED(f, n)                                                          \
    TEN(f, n##0) TEN(f, n##1) TEN(f, n##2) TEN(f, n##3) TEN(f, n##4)           \
    TEN(f, n##5) TEN(f, n##6) TEN(f, n##7) TEN(f, n##8) TEN(f, n##9)
#define ALL(f)                                                                 \
    HUNDRED(f, 1) HUNDRED(f, 2) HUNDRED(f, 3) HUNDRED(f, 4) HUNDRED(f, 5)      \
    HUNDRED(f, 6) HUNDRED(f, 7) HUNDRED(f, 8) HUNDRED(f, 9)

ALL(DEFINE)
static Rung *const rungs[] = {ALL(NAME) spin};

int main(int argc, char **argv)
{
    READY();
    return rungs[0](1, atof(argv[argc - 1])) == 0;
}

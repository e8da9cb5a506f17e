/* Spins in a function that is inlined twice over into a static one. */
#include "spin.h"

#define INLINE static inline __attribute__((always_inline))

INLINE void inner(double ms) { SPIN_MS(ms); }

INLINE void middle(double ms) { inner(ms); }

static FRAME void outer(double ms) { middle(ms); }

int main(int argc, char **argv)
{
    READY();
    outer(argc > 1 ? atof(argv[1]) : 80);
    return 0;
}

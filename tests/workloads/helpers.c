/* Spends its time in two helpers, which -DINLINE puts inside their caller. */
#include "spin.h"

#ifdef INLINE
#define HELPER static inline __attribute__((always_inline))
#else
#define HELPER FRAME
#endif

HELPER void scan(void) { SPIN_MS(80); }

HELPER void decode(void)
{
    scan();
    SPIN_MS(60);
}

FRAME void load(void)
{
    decode();
    SPIN_MS(40);
}

int main(void)
{
    load();
    NO_TAIL_CALL();
    return 0;
}

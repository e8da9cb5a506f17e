/* A hot static function right after an exported one, which has a size only with -DSIZED. */
#include "spin.h"

__asm__(".text\n.globl exported\n.type exported, @function\nexported: ret\n"
#ifdef SIZED
        ".size exported, . - exported\n"
#endif
);

static FRAME void hidden(void) { SPIN_MS(80); }

int main(void)
{
    hidden();
    return 0;
}

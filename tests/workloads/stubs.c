/* Calls through each kind of PLT stub: lazy, through the GOT only, and to an IFUNC of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int plain(void) { return 0; }
static void *choose(void) { return plain; }
int chosen(void) __attribute__((ifunc("choose")));

void *volatile taken;

int main(int argc, char **argv)
{
    taken = getpid;
    taken = getppid;
    puts(argv[0]);
    return getpid() + getppid() + chosen() + rand() + argc;
}

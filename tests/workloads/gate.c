/* Preloaded, it stops a program once its libraries are mapped, and again before it exits. */
#include <signal.h>

__attribute__((constructor, destructor)) static void stop(void)
{
    raise(SIGSTOP);
}

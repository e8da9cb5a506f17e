/* Spins in code that has neither unwind data nor a frame pointer: frameless assembly|generated|far.
 * The last two are copies in anonymous memory; `far` has a frame of 64 KiB. */
#include <string.h>
#include <sys/mman.h>

#include "spin.h"

#define ROUTINE(name, bytes, clobber)                                          \
    __asm__(".text; .p2align 4; .type " #name ", @function\n" #name ":\n"      \
            "push %rbx; push %" clobber "; sub $" #bytes ", %rsp\n"            \
            "mov $1, %" clobber "; mov $1000000, %ebx\n"                       \
            "1: dec %ebx; jnz 1b\n"                                            \
            "add $" #bytes ", %rsp; pop %" clobber "; pop %rbx; ret\n"         \
            ".size " #name ", . - " #name);                                    \
    void name(void)

ROUTINE(by_hand, 24, "r12");
ROUTINE(small_frame, 200, "rbp");
ROUTINE(large_frame, 65544, "rbp");

FRAME void caller(void (*routine)(void))
{
    routine();
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
    void (*routine)(void) = by_hand;
    if (argc > 1 && strcmp(argv[1], "assembly")) {
        void *copy = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        routine = memcpy(copy, strcmp(argv[1], "far") ? small_frame : large_frame, 64);
    }
    for (double end = thread_cpu_ms() + 300; thread_cpu_ms() < end;)
        caller(routine);
    return 0;
}

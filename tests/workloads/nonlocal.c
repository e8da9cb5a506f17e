// Functions that a return probe would break. It exits with 0 only if all of them worked.
#include <setjmp.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static jmp_buf landing;
static ucontext_t contexts[2];
static char stack[1 << 16];
volatile int sink;

APART void n_jump(int i) { if (i % 2) longjmp(landing, 1); }
APART void n_between(int i) { n_jump(i), sink++; }
APART void n_land(int i) { if (!setjmp(landing)) n_between(i); }

APART void n_yield(int from) { swapcontext(&contexts[from], &contexts[!from]), sink++; }
APART void n_coroutine(void) { for (;;) n_yield(1); }

APART void *n_caller(void) {
    for (int i = 0; i < 3; i++) sink++;
    return __builtin_return_address(0);
}

APART int n_spawn(void) {
    if (vfork() == 0) _exit(0);
    return wait(NULL) > 0;
}

int main(void) {
    for (int i = 0; i < 100; i++) n_land(i);
    getcontext(&contexts[1]);
    contexts[1].uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&contexts[1], n_coroutine, 0);
    for (int i = 0; i < 50; i++) n_yield(0);
    return (unsigned long)((char *)n_caller() - (char *)main) > 4096 || !n_spawn();
}

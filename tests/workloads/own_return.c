// Plain C whose functions look at return addresses. It exits with 0 only if they saw true ones.
#include <execinfo.h>

#define APART __attribute__((noipa))

volatile int sink;
int main(void);

static int is_in_main(void *address) { return (unsigned long)((char *)address - (char *)main) < 512; }

APART void *r_direct(void) {
    for (int i = 0; i < 3; i++) sink++;
    return __builtin_return_address(0);
}

APART void *r_traced(void) {
    void *frames[2];
    return backtrace(frames, 2) == 2 ? frames[1] : 0;
}

int main(void) { return !is_in_main(r_direct()) || !is_in_main(r_traced()); }

// A call graph with shared callees, mutual recursion, a callback, tail calls, a switch, and a loop
// that starts at its function's first instruction.
#include <stdlib.h>

#define APART __attribute__((noipa))

volatile int sink;

APART void w_leaf(int n) { sink += n; }
APART void w_tail(int n) { w_leaf(n + 1); }
APART int w_odd(int n);
APART int w_even(int n) { return n == 0 ? 1 : w_odd(n - 1) + sink % 1; }
APART int w_odd(int n) { return n == 0 ? 0 : w_even(n - 1) * 3 % 2; }
APART int w_compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
APART void w_indirect(void (*function)(int)) { function(1), sink++; }
APART void w_never(void) { sink--; }

APART void w_loop(int n) {
    do sink++;
    while (--n);
}

APART void w_switch(int n) {
    switch (n) {
    case 0: w_leaf(1); break;
    case 1: w_tail(2); break;
    case 2: sink *= 3; break;
    case 3: w_loop(9); break;
    case 4: w_even(7); break;
    case 5: w_indirect(w_leaf); break;
    }
    sink++;
}

APART void w_sort(void) {
    int numbers[] = {5, 2, 8, 1, 9, 3};
    qsort(numbers, 6, sizeof(int), w_compare);
    sink += w_compare(numbers, numbers + 1);
}

int main(int argc, char **argv) {
    for (int i = 0; i < 70; i++) w_switch(i % 7);
    for (int i = 0; i < 3; i++) w_sort(), w_leaf(i);
    if (argc > 9) w_never();
}

/* The linker drops `unused` but not its DWARF, which then claims every address from 0 on. */
volatile int sink;

#define TEN(step) step step step step step step step step step step

void unused(void) { TEN(TEN(TEN(sink++;))) }

__attribute__((noinline)) void kept(void) { TEN(TEN(sink--;)) }

int main(void)
{
    kept();
    return 0;
}

// Functions whose symbols and instructions mislead a count. Each is called 10 times, `twin` 100.
#include <string>

#define APART __attribute__((noipa))

volatile long sink;

APART std::string tagged(int n) { return std::to_string(n); }

struct Base {
    APART virtual ~Base() { sink = sink + 1; }
};

APART Base *make() { return new Base; }

APART void parallel(int n) {
#pragma omp parallel for num_threads(2)
    for (int i = 0; i < n; i++) sink = i;
}

// Its first instruction is the head of its loop.
extern "C" void looping(long n);
asm(".text; .globl looping; .type looping, @function; looping: dec %rdi; jnz looping; ret; .size looping, . - looping");

extern "C" {
__attribute__((target_clones("sse4.2", "default"))) void chosen(long n) { sink = n * 3; }
APART void folded(void) { sink = 7; }
APART void twin(void) { sink = 7; }
}

int main() {
    for (int i = 0; i < 10; i++) {
        sink = tagged(i).size();
        delete make();
        parallel(4), looping(50), chosen(i), folded();
        for (int j = 0; j < 10; j++) twin();
    }
}

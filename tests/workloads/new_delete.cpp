// C++ allocations of known sizes, after one that throws.
#include <new>

#define APART __attribute__((noipa))

struct alignas(128) Aligned {
    char bytes[256];
};

char *volatile kept;
Aligned *volatile aligned;
volatile unsigned long too_much = 1ul << 60;

APART void by_new() { kept = new char[300], delete[] kept; }
APART void by_aligned_new() { aligned = new Aligned; }

int main() {
    try {
        kept = new char[too_much];
        return 1;
    } catch (const std::bad_alloc &) {
    }
    for (int i = 0; i < 10; i++) by_new(), by_aligned_new();
}

// Exceptions through probed functions. It exits with 0 only if every one was caught.
#include <stdexcept>

#define APART __attribute__((noipa))

namespace app {
volatile int destroyed;

struct Guard {
    ~Guard() { destroyed = destroyed + 1; }
};

APART void check(int i) {
    if (i % 4 == 0) throw std::runtime_error("a fourth");
}

APART void pass(int i) {
    Guard guard;
    check(i);
}

APART int attempt(int i) try {
    pass(i);
    return 0;
} catch (const std::runtime_error &) {
    return 1;
}
}

int main() {
    int caught = 0;
    for (int i = 0; i < 100; i++) caught += app::attempt(i);
    return caught != 25 || app::destroyed != 100;
}

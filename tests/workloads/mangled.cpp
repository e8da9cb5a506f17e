// Spins in a template, called from a method in an anonymous namespace.
#include "spin.h"

namespace shapes {
template <typename T> FRAME void measure(T ms) { SPIN_MS(ms); }
}

namespace {
struct Runner {
    FRAME void operator()(int ms)
    {
        shapes::measure(ms);
        NO_TAIL_CALL();
    }
};
}

int main()
{
    Runner()(80);
    return 0;
}

// Functions that gcc describes only by a last name which they share.
#include <functional>

#include "spin.h"

FRAME void queue(const std::function<void()> &job) { job(); }

namespace {
struct Reader {
    __attribute__((always_inline)) void work() { SPIN_MS(40); }
};
struct Writer {
    __attribute__((always_inline)) void work() { SPIN_MS(40); }
};
} // namespace

namespace jobs {
void encode()
{
    queue([] { SPIN_MS(40); });
    queue([] { SPIN_MS(41); });
}
} // namespace jobs

static void verify()
{
    queue([] { SPIN_MS(42); });
}

int main()
{
    jobs::encode();
    verify();
    Reader().work();
    Writer().work();
}

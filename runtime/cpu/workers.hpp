#pragma once

#include <cstdint>
#include <functional>

namespace kiln::runtime {

// The cores that this process may use.
int core_count();
// Leaves it only its part of them, where this many processes have the same.
void share_cores(int sharers);
bool shares_cores();

enum class Order : std::uint8_t {
    Rising,
    // Each thread starts on the same share of the runs at every call, which may still be in its core's cache. Calls
    // with one count take their shares forwards and backwards in turn.
    Any,
};

// Calls `work(first, last)` for each run of `grain` numbers below `count`, handing the runs out in that `order`.
// `workers` counts the caller, and 0 means one for each core. `work` must not throw. If the caller's call is
// interrupted, the rest is left undone, so CurrentCall::check must follow.
void parallel_for(std::int64_t count, std::int64_t grain, int workers,
                  const std::function<void(std::int64_t, std::int64_t)>& work, Order order = Order::Rising);

}  // namespace kiln::runtime

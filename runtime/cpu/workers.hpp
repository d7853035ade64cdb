#pragma once

#include <cstdint>
#include <functional>

namespace kiln::runtime {

// The cores that this process may use.
int core_count();
// Leaves it only its part of them, where this many processes have the same.
void share_cores(int sharers);
bool shares_cores();

// Calls `work(first, last)` for each run of `grain` numbers below `count`, handing the runs out in rising order.
// `workers` counts the caller, and 0 means one for each core. `work` must not throw. If the caller's call is
// interrupted, the rest is left undone, so CurrentCall::check must follow.
void parallel_for(std::int64_t count, std::int64_t grain, int workers,
                  const std::function<void(std::int64_t, std::int64_t)>& work);

}  // namespace kiln::runtime

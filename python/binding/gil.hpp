#pragma once

#include <functional>

#include "values.hpp"

namespace binding {

// Lets other threads run. At exit, Python would end a thread in the middle of taking the GIL back, and the libraries
// would be torn down under one that still compiles. So from then on only the exiting thread may come in.
class WithoutGil {
public:
    WithoutGil();
    WithoutGil(const WithoutGil&) = delete;
    ~WithoutGil();

private:
    PyThreadState* state_;
};

// Calls `cancel` until the other threads have left.
void prepare_for_exit(const std::function<void()>& cancel);
// Whether this thread should raise SystemExit, which ends it quietly.
bool must_end_thread();

}  // namespace binding

#pragma once

#include "data.hpp"

namespace elm {

// The op visualize. `dtype` is the name of the one to work in.
Value visualize(const Job& job, const Data& data, const char* dtype);

}  // namespace elm

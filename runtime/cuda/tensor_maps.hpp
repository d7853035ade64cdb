#pragma once

// Descriptions of a matrix for the copy engine of Hopper and later GPUs.

#include <array>

#include "runtime/cuda/driver.hpp"

namespace kiln::runtime {

// The engine needs rows that start on multiples of 16 bytes, so each of these has every fourth row.
using TensorMaps = std::array<CUtensorMap, 4>;

TensorMaps tensor_maps(char* matrix, const expr::RawLaunch::Tiling& tiling);

}  // namespace kiln::runtime

#pragma once

#include <cstddef>

namespace kiln::runtime {

std::size_t physical_memory();
// What this process could still fill: the least that the machine, its control group and its address limit leave.
std::size_t available_memory();

}  // namespace kiln::runtime

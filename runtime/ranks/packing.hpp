#pragma once

// Values as bytes, for another process of the same build.

#include "runtime/value.hpp"

namespace kiln::runtime {

// Without their elements, numbers and arrays come back as zeros.
enum class Elements : std::uint8_t { Kept, Dropped };

void pack(const Value& value, Elements elements, std::string& bytes);
// Takes one value off the front.
Value unpack(std::string_view& bytes, Elements elements);

}  // namespace kiln::runtime

#pragma once

#include <cstddef>
#include <cstdint>

namespace kiln::expr {

inline constexpr std::size_t max_source_bytes = std::size_t{1} << 20;
inline constexpr int max_nesting = 200;
inline constexpr std::size_t max_nodes = 200'000;
// Calls and loops can multiply work without adding a node. A step is an expression, or about 64 bytes of a new value.
inline constexpr std::size_t max_steps = 25 * max_nodes;
inline constexpr std::size_t max_items = std::size_t{1} << 20;
inline constexpr std::size_t max_name_bytes = 256;
inline constexpr std::size_t max_text_bytes = 4096;
inline constexpr std::size_t max_dimensions = 16;
inline constexpr std::size_t max_arguments = 256;
// Axes up to this long are written out element by element, so such arrays can live in registers.
inline constexpr std::int64_t short_axis = 16;
// Byte counts and index arithmetic on this many elements still fit 64 bits.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 56;

}  // namespace kiln::expr

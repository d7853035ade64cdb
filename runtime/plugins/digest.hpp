#pragma once

// 64 bits that tell one content from another, against accidents. Checkpoints store them, so they must never change.
// Each rank reads its share of the rows or the bytes, and all get the same answer.

#include "runtime/files/files.hpp"
#include "runtime/ranks/ranks.hpp"

namespace kiln::runtime {

std::int64_t digest_of(const Value& value, Ranks& ranks);
std::int64_t digest_of_file(const fs::path& path, Ranks& ranks);

}  // namespace kiln::runtime

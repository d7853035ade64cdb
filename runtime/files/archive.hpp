#pragma once

#include "runtime/files/files.hpp"

namespace kiln::runtime {

// A zip archive of .npy files, as its arrays by their names.
Fields read_arrays(const fs::path& path);
void write_arrays(const fs::path& path, const Fields& arrays);

}  // namespace kiln::runtime

#pragma once

#include "runtime/files/files.hpp"

namespace kiln::runtime {

// A whole file as read-only memory.
std::shared_ptr<void> map_file(const fs::path& path);
// For memory that is about to be filled, where faults on small pages would cost more than the filling.
void ask_for_huge_pages(char* start, std::size_t bytes);
bool is_mapped(const Tensor& tensor);
// Makes a part of a mapped file give up its pages when it is dropped, so that a pass over the file holds few of them.
void release_pages_after(Tensor& part);

}  // namespace kiln::runtime

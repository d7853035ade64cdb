#pragma once

#include "runtime/pipeline/pipeline.hpp"

namespace kiln::runtime {

// The formulas that an entry has.
Values formulas_of(const Entry& entry);
// Fills in each entry's needs and axes, and the order. An entry that reads an unknown name, or itself, is faulty.
void put_in_order(Pipeline& pipeline, const Vocabulary& vocabulary, Faults& faults);

}  // namespace kiln::runtime

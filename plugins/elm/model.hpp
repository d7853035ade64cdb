#pragma once

// The model's record, and the passes over data that use it.

#include "data.hpp"

namespace elm {

// Checked, and with its arrays on the op's device. `name` is for messages.
Value accept_model(const Job& job, const Value& given, const std::string& name);
// Only a model's own fields, in the order in which they are saved.
Value finish_model(const Value& model);
// What a pass over data needs of a model, with the defs `hidden` and `targets` beside it.
Value network_of(const Job& job, const Value& model);
// The elements that such a pass makes of each row.
std::int64_t width_of(const Value& model);

// With the data's rows added to hh, ht and rows. Of every `folds` rows it takes only number `fold`.
Value with_data(const Job& job, const Value& model, const Data& data, std::int64_t fold = 0, std::int64_t folds = 1);
Value without_data(const Value& model);
// With the inputs ridge and relative_ridge, if either is given.
Value with_ridge(const Job& job, const Value& model);
// A finished model, with beta found from its sums.
Value solved(const Job& job, const Value& model);

}  // namespace elm

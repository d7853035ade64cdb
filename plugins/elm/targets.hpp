#pragma once

// What a model predicts: its fields task, offset, classes and class_weight.

#include "data.hpp"

namespace elm {

// Those fields, from the inputs of a fit.
Fields choose_targets(const Job& job, const Table& y);
// Refuses a y that does not suit the model.
void check_targets(const Value& model, const Table& y);
// The different labels, in order.
Value labels_in(const Job& job, const Table& y);
Value joined_labels(const Job& job, const Value& first, const Value& second);
// With these labels among its classes, and zeros in ht for those that are new.
Value with_classes(const Job& job, const Value& model, const Value& labels);
void require_same_targets(const Job& job, const Value& first, const Value& other, std::size_t position);

inline bool classifies(const Value& model) { return model["task"].as_string() == "classify"; }
inline std::int64_t length_of(const Value& labels) {
    return labels.kind() == KILN_KIND_TEXTS ? std::int64_t(labels.count()) : labels.tensor().size();
}

}  // namespace elm

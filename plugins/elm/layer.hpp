#pragma once

// The hidden layer: the fields groups, center, scale, weights and bias of a model.

#include "data.hpp"

namespace elm {

// A layer with no neurons yet, and the scaling that suits the data.
Value empty_layer(const Job& job, const Data& data, const char* dtype);
// With the neurons that the inputs neurons, activation, weights and bias describe, after those that it has.
Value with_new_neurons(const Job& job, const Value& model, const Data& data);
// `kept` are rising positions.
Value with_only_neurons(const Job& job, const Value& model, const std::vector<std::int64_t>& kept);
Value layer_of(const Value& model);
void require_same_layer(const Job& job, const Value& first, const Value& other, std::size_t position);
void require_columns(const Value& model, const Table& x);

inline std::int64_t neurons_of(const Value& model) { return model["bias"].tensor().size(); }

}  // namespace elm

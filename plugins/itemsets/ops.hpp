#pragma once

#include <kiln/plugin.hpp>

namespace itemsets {

using kiln::Job;
using kiln::Tensor;
using kiln::Value;

inline constexpr const char* model_kind = "itemsets.apriori";
inline constexpr std::int64_t model_version = 1;

Value read_transactions(const Job& job);
Value apriori(const Job& job);
Value rules(const Job& job);

}  // namespace itemsets

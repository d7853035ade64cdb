#pragma once

// The names that a formula reads without defining them.

#include <functional>

#include "expr/syntax/names.hpp"
#include "runtime/value.hpp"

namespace kiln::runtime {

// The functions that formulas can call by name.
struct Vocabulary {
    // Null for an unknown name.
    std::function<Value(const std::string& name)> find;
    std::function<std::vector<std::string>()> names;
    // Rises whenever a name may have come to mean something else.
    std::function<std::uint64_t()> version;
};

bool is_built_in(const expr::FreeName& name);
bool is_among(const expr::FreeName& name, const std::vector<std::string>& names);
// Refuses a name that is not built in, captured, in `vocabulary`, or among `given`.
void check_name(const expr::FreeName& name, const kiln_value& function, const Vocabulary& vocabulary,
                const std::vector<std::string>& given);
void check_names(const kiln_value& function, const Vocabulary& vocabulary, const std::vector<std::string>& given = {});
// The function with the registered functions that it calls captured, so that it means the same wherever it goes.
Value freeze(const Value& function, const Vocabulary& vocabulary);
// Both, for a function that is handed to another runtime's formulas. A formula that is only a function's name gives
// that function, so that its parameters show.
Value bind_names(const Value& function, const Vocabulary& vocabulary);

}  // namespace kiln::runtime

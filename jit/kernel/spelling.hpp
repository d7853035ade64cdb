#pragma once

// Types, literals and conversions as generated code writes them.

#include "jit/plan.hpp"

namespace kiln::jit {

bool is_word_character(char c);

// The type in registers, and the type in memory.
std::string type_of(DType dtype);
std::string stored_type_of(DType dtype);
std::string spell_literal(expr::Scalar value, DType dtype);

// Each gives an expression in `$0` and `$1`.
std::string spell_op(NodeRef node);
std::string spell_cast(DType from, DType to);
std::string spell_after_load(DType dtype);
std::string spell_before_store(DType dtype);

}  // namespace kiln::jit

#pragma once

#include "common.hpp"

namespace montecarlo {

Value price(kiln::Context& run, const Formulas& formulas, const Value& inputs);
Value paths(kiln::Context& run, const Formulas& formulas, const Value& inputs);
Value integrate(kiln::Context& run, const Formulas& formulas, const Value& inputs);

}  // namespace montecarlo

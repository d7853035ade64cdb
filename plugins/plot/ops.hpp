#pragma once

#include "data.hpp"

namespace plot {

Value line(const Job& job);
Value scatter(const Job& job);
Value histogram(const Job& job);
Value heatmap(const Job& job);
Value images(const Job& job);

}  // namespace plot

#pragma once

#include <kiln/plugin.hpp>
#include <map>

namespace montecarlo {

using kiln::Shape;
using kiln::text;
using kiln::Value;
using Numbers = std::vector<double>;

template <class... Parts>
void require(bool holds, const Parts&... parts) {
    kiln::require(holds, "montecarlo: ", parts...);
}

// A number or an array, on the host.
struct Array {
    Array(Shape shape, Numbers values) : shape(std::move(shape)), values(std::move(values)) {}
    explicit Array(const Value& value)
        : shape(value.kind() == KILN_KIND_TENSOR ? value.tensor().shape() : Shape{}),
          values(shape.empty() ? Numbers{value.as_float()} : value.to_vector<double>()) {}

    Value on(const kiln::Runtime& runtime, const std::string& device) const {
        return shape.empty() ? Value(values[0]) : runtime.copy(kiln::wrap(values.data(), shape), device);
    }

    Shape shape;
    Numbers values;
};

// The defs of the plugin's files, by name.
using Formulas = std::map<std::string, kiln::Function>;

}  // namespace montecarlo

#pragma once

// An op's inputs, checked and on the host.

#include <kiln/plugin.hpp>

#include "scale.hpp"

namespace plot {

using kiln::Job;
using kiln::require;
using kiln::Value;

struct Numbers {
    // Refuses text, complex numbers and sparse matrices.
    static Numbers read(const Job& job, const std::string& name);
    // The same for a vector, or a matrix with a column for each series. Its shape then has two axes.
    static Numbers read_series(const Job& job, const std::string& name);

    std::size_t rows() const { return std::size_t(shape[0]); }
    std::size_t columns() const { return std::size_t(shape[1]); }
    // A single column serves every series.
    double at(std::size_t row, std::size_t column) const {
        return values[columns() == 1 ? row : row * columns() + column];
    }

    kiln::Shape shape;
    std::vector<double> values;
};

// The inputs x and y, and scales that hold them. A point that cannot be drawn has NaN for its y.
struct Points {
    explicit Points(const Job& job);

    Numbers y, x;
    Scale x_scale, y_scale;
};

bool are_whole(std::span<const double> values);
void warn_of_left_out(const Job& job, std::size_t left_out, std::size_t all, bool is_log);

// Empty if it was left out.
std::string word_of(const Job& job, const std::string& name);
std::vector<std::string> texts_of(const Value& texts);
// The input `labels`, which must be absent or have one for each of `count` things.
std::vector<std::string> labels_for(const Job& job, std::size_t count, const char* things);
// An input of two rising numbers.
Range given_range(const Job& job, const std::string& name, bool is_log);

}  // namespace plot

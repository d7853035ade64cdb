#pragma once

// A batch of problems: their checked inputs, and the iteration that both methods share.

#include <kiln/plugin.hpp>

namespace estimate {

using kiln::Tensor;
using kiln::Value;

// A method is a file of three defs for one problem: `begin` gives its state, `step` the next, and `finish` its results.
class Problems : public kiln::Job {
public:
    // `op` also names the method's file, and `formula` the input that is its model.
    Problems(const kiln::Plugin& plugin, kiln::Context& run, const Value& inputs, std::string op, std::string formula);

    template <class... Parts>
    void require(bool holds, const Parts&... parts) const {
        kiln::require(holds, "estimate.", op_, ": ", parts...);
    }
    // Settles `dtype` from the caller's option, or else from these inputs and the formula's other arguments.
    void choose_dtype(const std::vector<std::string>& names);
    // An input in `as`, with `axes` axes or one more for the problems. A number is a vector of `size`, or of one.
    Tensor numbers(const std::string& name, const std::string& as, int axes, std::int64_t size = 0) const;
    // Refuses the element that the def `finder` of problems.kiln finds.
    void refuse_first(const std::string& finder, const Tensor& array, const std::string& name, const char* rule) const;

    // Gives the method's defs a field, which is each problem's own if it has more than `axes` axes.
    void provide(const std::string& field, const Tensor& array, int axes, const std::string& input_name);
    void provide(const std::string& field, const Value& shared) { shared_.emplace_back(field, shared); }
    // Reads `params` and `each`, and gives the size of the formula's result for a state like `z`.
    std::int64_t bind_formula(const Tensor& z);
    // The op's record. One problem's Jacobian has about `elements`.
    Value solve(std::int64_t elements, const std::vector<std::string>& outputs);

    std::string dtype = "float64";

private:
    Value method(const char* name) const { return plugin.formula(op_ + ".kiln", name); }
    Value argument(const Value& given, const std::string& name) const;
    void count_problems(const Tensor& array, const std::string& name);
    Value solve_rows(std::int64_t first, std::int64_t last, std::int64_t most) const;
    Value iterate(const Value& own, Value state, std::int64_t steps, double progress) const;
    void report_troubles(const Value& found) const;

    std::string op_, formula_;
    kiln::DType asked_;
    kiln::Fields shared_, own_;
    // The input that made this a batch, if any did.
    std::string counted_by_;
    std::int64_t count_ = 1;
};

Value optimal(Problems& problems);
Value least_squares(Problems& problems);

}  // namespace estimate

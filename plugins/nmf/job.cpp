#include "job.hpp"

#include <algorithm>
#include <cmath>

namespace nmf {
namespace {

bool is_row_major(const Tensor& array) {
    const Shape shape = array.shape(), strides = array.strides();
    std::int64_t expected = 1;
    for (std::size_t axis = shape.size(); axis-- > 0; expected *= shape[axis])
        if (shape[axis] > 1 && strides[axis] != expected) return false;
    return true;
}

}  // namespace

void require(bool holds, const std::string& message) {
    if (!holds) throw kiln::Error(KILN_ERROR_VALUE, "nmf: " + message);
}

std::string number_text(double number) {
    if (std::isnan(number)) return "NaN";
    return kiln::text(number);
}

std::string entry_text(const std::string& name, const Shape& shape, const Fault& fault) {
    return name + kiln::index_text(fault.position, shape) + " is " + number_text(fault.entry);
}

Tensor real_array(const Value& given, const std::string& name, int axes) {
    require(given.kind() == KILN_KIND_TENSOR, name + " must be a dense array of numbers");
    Tensor array = given.tensor();
    require(array.ndim() == axes,
            name + " needs " + std::to_string(axes) + " axes, but has shape " + kiln::text(array.shape()));
    require(array.size() > 0, name + " is empty: it has shape " + kiln::text(array.shape()));
    require(array.dtype() < kiln::complex64, name + " must be real, not complex; take its abs");
    return array;
}

Fields operator+(Fields first, const Fields& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
}

// The option is applied by hand, since it would also narrow sums that are meant to be float64.
Job::Job(const kiln::Plugin& plugin, kiln::Context& run, Value inputs)
    : kiln::Job{plugin, run, std::move(inputs)}, dtype_(std::exchange(run.options.dtype, KILN_NO_DTYPE)) {}

void Job::set(const Fields& changes) { inputs = inputs.with_fields(changes); }

kiln::Function Job::formula(const std::string& file, const std::string& name) const {
    return plugin.formula(file + ".kiln", name);
}

void Job::work_in_dtype_of(const Tensor& array) { dtype_ = kiln::working_dtype(dtype_, {array}); }

Tensor Job::resident(const Tensor& array) const {
    if (array.dtype() != dtype_) return call("data", "cast", array, dtype()).tensor();
    const bool is_ready = array.device() == run.options.device && is_row_major(array) &&
                          reinterpret_cast<std::uintptr_t>(array.data()) % 16 == 0;
    return is_ready ? array : run.runtime.copy(array, run.options.device);
}

std::optional<Fault> Job::find_fault(const Tensor& array, const Value& mask, Sign sign, Survey& survey) const {
    const auto [least, sum, count] = call("data", "survey", array, mask).unpack<3>();
    survey.sum += sum.as_float();
    survey.count += count.as_float();
    const bool has_sign = sign == Sign::Any || (sign == Sign::Positive ? least.as_float() > 0 : least.as_float() >= 0);
    if (has_sign && std::isfinite(survey.sum)) return {};
    const char* wanted = sign == Sign::Any ? "any" : sign == Sign::Positive ? "positive" : "not negative";
    const auto [position, entry] = call("data", "first_fault", array, mask, wanted).unpack<2>();
    require(!has_sign || !std::isfinite(entry.as_float()), "the entries are too large to add up; scale them down");
    return Fault{position.as_int(), entry.as_float()};
}

Tensor Job::checked(const Tensor& array, const std::string& name, Sign sign) const {
    Tensor own = resident(array);
    Survey unused;
    if (const auto fault = find_fault(own, {}, sign, unused))
        require(false, entry_text(name, array.shape(), *fault) + ", but entries must be finite" +
                           (sign == Sign::Any ? "" : " and not negative"));
    return own;
}

Tensor Job::factor(const std::string& name, const Shape& shape, const std::string& meaning, Sign sign) const {
    const Tensor given = real_array(input(name), name, int(shape.size()));
    require(given.shape() == shape,
            name + " has shape " + kiln::text(given.shape()) + ", but needs " + kiln::text(shape) + ": " + meaning);
    return checked(given, name, sign);
}

std::int64_t Job::rank_or_width_of(const std::string& factor_name) const {
    require(has("rank") || has(factor_name), "give a rank, or factors to start from");
    return has("rank") ? input("rank").as_int() : real_array(input(factor_name), factor_name, 2).shape()[1];
}

// In pairs, since a call takes only so many arguments.
Value Job::joined_rows(std::vector<Value> parts) const {
    const kiln::Function join = formula("data", "join_rows");
    for (std::size_t gap = 1; gap < parts.size(); gap *= 2)
        for (std::size_t i = 0; i + gap < parts.size(); i += 2 * gap)
            parts[i] = run(join, parts[i], std::exchange(parts[i + gap], {}));
    return parts.front();
}

}  // namespace nmf

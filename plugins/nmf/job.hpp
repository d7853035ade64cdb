#pragma once

// What every op shares: its call, its working dtype, and the checks of its arrays.

#include <kiln/plugin.hpp>

namespace nmf {

using kiln::Fields;
using kiln::Shape;
using kiln::Tensor;
using kiln::Value;

inline constexpr std::int64_t model_version = 1;

void require(bool holds, const std::string& message);
std::string number_text(double number);
// A dense array of real numbers, with the given number of axes and at least one entry.
Tensor real_array(const Value& given, const std::string& name, int axes);
Fields operator+(Fields first, const Fields& second);

enum class Sign : std::uint8_t { Any, NotNegative, Positive };

struct Survey {
    double sum = 0, count = 0;
};

// The first entry of an array that is not finite or has the wrong sign.
struct Fault {
    std::int64_t position;
    double entry;
};

class Job : public kiln::Job {
public:
    Job(const kiln::Plugin& plugin, kiln::Context& run, Value inputs);

    // Replaces an input, or gives one that the op's manifest lacks.
    void set(const Fields& changes);

    kiln::Function formula(const std::string& file, const std::string& name) const;
    template <class... Args>
    Value call(const std::string& file, const std::string& name, const Args&... args) const {
        return run(formula(file, name), args...);
    }

    // The first call settles the dtype, from the caller's option or else from this array.
    void work_in_dtype_of(const Tensor& array);
    const char* dtype() const { return dtype_ == kiln::float32 ? "float32" : "float64"; }
    // In the working dtype, row-major and on the device; copied only if it is not.
    Tensor resident(const Tensor& array) const;

    std::optional<Fault> find_fault(const Tensor& array, const Value& mask, Sign sign, Survey& survey) const;
    // As `resident`, once its entries are checked.
    Tensor checked(const Tensor& array, const std::string& name, Sign sign) const;
    // A given factor. `meaning` spells out its shape.
    Tensor factor(const std::string& name, const Shape& shape, const std::string& meaning, Sign sign) const;
    // The input `rank`, or else the last axis of the given factor.
    std::int64_t rank_or_width_of(const std::string& factor_name) const;
    Value joined_rows(std::vector<Value> parts) const;

private:
    kiln::DType dtype_;
};

// Such as "v[2, 3] is -1".
std::string entry_text(const std::string& name, const Shape& shape, const Fault& fault);

}  // namespace nmf

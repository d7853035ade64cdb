#include "expr/scalar.hpp"

#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>

#include "expr/error.hpp"
#include "expr/prelude.hpp"

// Inside the prelude's namespace, so that the op table's expressions mean what they mean in a kernel.
namespace kiln::prelude {
namespace {

using expr::DType;
using expr::Scalar;

template <class T>
constexpr expr::Kind kind = std::is_same_v<T, bool> ? expr::Boolean
                            : std::is_integral_v<T> ? expr::Integer
                            : is_float<T>           ? expr::Floating
                                                    : expr::Complex;

template <class T>
T unbox(Scalar value) {
    if constexpr (std::is_integral_v<T>)
        return static_cast<T>(value.integer);
    else if constexpr (is_float<T>)
        return static_cast<T>(value.real);
    else
        return {static_cast<decltype(T::re)>(value.real), static_cast<decltype(T::im)>(value.imag)};
}

template <class T>
Scalar box(T value) {
    if constexpr (std::is_integral_v<T>)
        return {.integer = static_cast<std::int64_t>(value)};
    else if constexpr (is_float<T>)
        return {.real = value};
    else
        return {.real = value.re, .imag = value.im};
}

template <class Visitor>
auto with_type(DType dtype, Visitor visitor) {
    switch (expr::computed_as(dtype)) {
    case DType::Bool: return visitor(bool{});
    case DType::I8: return visitor(i8{});
    case DType::I16: return visitor(i16{});
    case DType::I32: return visitor(i32{});
    case DType::I64: return visitor(i64{});
    case DType::U8: return visitor(u8{});
    case DType::U16: return visitor(u16{});
    case DType::U32: return visitor(u32{});
    case DType::U64: return visitor(u64{});
    case DType::F32: return visitor(f32{});
    case DType::F64: return visitor(f64{});
    case DType::C64: return visitor(c64{});
    default: return visitor(c128{});
    }
}

template <class T>
Scalar evaluate_as(expr::Op op, T a, T b) {
    using expr::AnyKind, expr::Exact, expr::Floating, expr::Inexact, expr::Integer, expr::Numeric, expr::Ordered;
    using expr::Complex, expr::Real, expr::ResultRule;
    switch (op) {
#define KILN_OP(id, names, arity, kinds, result, cost, partials, ...) \
    case expr::Op::id:                                                \
        if constexpr ((kind<T> & (kinds)) != 0) {                     \
            if constexpr (ResultRule::result == ResultRule::Same)     \
                return box(T(__VA_ARGS__));                           \
            else                                                      \
                return box(__VA_ARGS__);                              \
        }                                                             \
        break;
#include "expr/ops.def"
#undef KILN_OP
    default: break;
    }
    expr::fail(expr::ErrorKind::Internal, "{} was given operands of the wrong kind", expr::name_of(op));
}

template <class To, class From>
To convert_to(From value) {
    if constexpr (kind<From> == expr::Complex && kind<To> == expr::Complex)
        return unbox<To>(box(value));
    else if constexpr (kind<To> == expr::Boolean)
        return value != From{};
    else if constexpr (kind<From> == expr::Complex)
        return convert_to<To>(value.re);
    else if constexpr (kind<To> == expr::Complex)
        return {convert_to<decltype(To::re)>(value), 0};
    else if constexpr (is_float<From> && !is_float<To>)
        return to_integer<To>(value);
    else
        return static_cast<To>(value);
}

}  // namespace
}  // namespace kiln::prelude

namespace kiln::expr {

using prelude::box, prelude::unbox, prelude::with_type;

bool identical(const Scalar& a, const Scalar& b) {
    const auto bits = [](double value) { return std::bit_cast<std::uint64_t>(value); };
    return a.integer == b.integer && bits(a.real) == bits(b.real) && bits(a.imag) == bits(b.imag);
}

Scalar load(DType dtype, const void* address) {
    const auto read = [address]<class T>(T value) {
        std::memcpy(&value, address, sizeof value);
        return value;
    };
    if (dtype == DType::Bool) return box(read(prelude::u8{}) != 0);
    if (dtype == DType::F16) return box(prelude::from_f16(read(prelude::u16{})));
    if (dtype == DType::BF16) return box(prelude::from_bf16(read(prelude::u16{})));
    return with_type(dtype, [&](auto zero) { return box(read(zero)); });
}

void store(DType dtype, Scalar value, void* address) {
    const auto write = [address](auto bits) { std::memcpy(address, &bits, sizeof bits); };
    if (dtype == DType::F16) return write(prelude::to_f16(prelude::round_to_odd(value.real)));
    if (dtype == DType::BF16) return write(prelude::to_bf16(prelude::round_to_odd(value.real)));
    with_type(dtype, [&]<class T>(T) { write(unbox<T>(value)); });
}

Scalar convert(Scalar value, DType from, DType to) {
    if (is_half(to)) {
        std::uint16_t bits = 0;
        store(to, convert(value, from, DType::F64), &bits);
        return load(to, &bits);
    }
    return with_type(from, [&]<class From>(From) {
        return with_type(to, [&]<class To>(To) { return box(prelude::convert_to<To>(unbox<From>(value))); });
    });
}

Scalar evaluate(Op op, DType dtype, Scalar first, Scalar second) {
    return with_type(dtype, [&]<class T>(T) { return prelude::evaluate_as(op, unbox<T>(first), unbox<T>(second)); });
}

Scalar identity_of(Reduction reduction, DType dtype) {
    if (reduction == Reduction::Sum) return {};
    if (reduction == Reduction::Product) return convert({.integer = 1}, DType::I64, dtype);
    const bool lowest = reduction == Reduction::Max || reduction == Reduction::ArgMax;
    if (is_inexact(dtype)) return {.real = (lowest ? -1 : 1) * std::numeric_limits<double>::infinity()};
    return with_type(dtype, [&]<class T>(T) {
        return box(lowest ? std::numeric_limits<T>::lowest() : std::numeric_limits<T>::max());
    });
}

std::string describe(Scalar value, DType dtype) {
    switch (kind_of(dtype)) {
    case Boolean: return value.integer ? "True" : "False";
    case Integer:
        return is_unsigned(dtype) ? std::to_string(static_cast<std::uint64_t>(value.integer))
                                  : std::to_string(value.integer);
    case Floating: return fmt::format("{}", value.real);
    default: return fmt::format("({}{:+}j)", value.real, value.imag);
    }
}

}  // namespace kiln::expr

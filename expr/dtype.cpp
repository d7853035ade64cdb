#include "expr/dtype.hpp"

#include <algorithm>
#include <array>

namespace kiln::expr {
namespace {

struct Traits {
    std::string_view name;
    int size;
    Kind kind;
};

constexpr std::array<Traits, dtype_count> traits{{
    {"bool", 1, Boolean},
    {"int8", 1, Integer},
    {"int16", 2, Integer},
    {"int32", 4, Integer},
    {"int64", 8, Integer},
    {"uint8", 1, Integer},
    {"uint16", 2, Integer},
    {"uint32", 4, Integer},
    {"uint64", 8, Integer},
    {"float16", 2, Floating},
    {"bfloat16", 2, Floating},
    {"float32", 4, Floating},
    {"float64", 8, Floating},
    {"complex64", 8, Complex},
    {"complex128", 16, Complex},
}};

DType promote_integers(DType a, DType b) {
    if (is_unsigned(a) == is_unsigned(b)) return std::max(a, b);
    const DType with_sign = std::min(a, b);
    switch (std::max(a, b)) {
    case DType::U8: return std::max(with_sign, DType::I16);
    case DType::U16: return std::max(with_sign, DType::I32);
    case DType::U32: return DType::I64;
    default: return DType::F64;
    }
}

}  // namespace

std::string_view name_of(DType dtype) { return traits[static_cast<int>(dtype)].name; }
int size_of(DType dtype) { return traits[static_cast<int>(dtype)].size; }
Kind kind_of(DType dtype) { return traits[static_cast<int>(dtype)].kind; }

std::optional<DType> dtype_named(std::string_view name) {
    const auto* found = std::ranges::find(traits, name, &Traits::name);
    if (found == traits.end()) return std::nullopt;
    return static_cast<DType>(found - traits.begin());
}

DType real_of(DType dtype) {
    if (kind_of(dtype) != Complex) return dtype;
    return dtype == DType::C64 ? DType::F32 : DType::F64;
}

DType complex_of(DType dtype) { return real_of(inexact_of(dtype)) == DType::F64 ? DType::C128 : DType::C64; }

DType inexact_of(DType dtype) {
    if (is_inexact(dtype)) return dtype;
    if (size_of(dtype) == 1) return DType::F16;
    return size_of(dtype) == 2 ? DType::F32 : DType::F64;
}

DType promote(DType a, DType b) {
    if (a > b) std::swap(a, b);
    if (a == b || a == DType::Bool) return b;
    if (!is_inexact(b)) return promote_integers(a, b);
    if (kind_of(b) == Complex) return std::max(b, complex_of(a));
    if (size_of(a) == 1) return b;
    return std::max({inexact_of(a), b, DType::F32});
}

DType promote_weak(DType strong, DType weak) {
    if (kind_of(weak) <= kind_of(strong)) return strong;
    return kind_of(strong) == Floating ? complex_of(strong) : weak;
}

}  // namespace kiln::expr

#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace kiln::expr {

// The order is that of kiln_dtype, which starts at 1.
enum class DType : std::uint8_t { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, C64, C128 };
inline constexpr int dtype_count = 15;

// Bits, so that an op can name the kinds it takes.
enum Kind : std::uint8_t { Boolean = 1, Integer = 2, Floating = 4, Complex = 8 };

std::string_view name_of(DType dtype);
std::optional<DType> dtype_named(std::string_view name);
int size_of(DType dtype);
Kind kind_of(DType dtype);

inline bool is_unsigned(DType dtype) { return dtype >= DType::U8 && dtype <= DType::U64; }
inline bool is_inexact(DType dtype) { return dtype >= DType::F16; }
inline bool is_half(DType dtype) { return dtype == DType::F16 || dtype == DType::BF16; }
// The type that values of `dtype` have between a load and a store.
inline DType computed_as(DType dtype) { return is_half(dtype) ? DType::F32 : dtype; }

DType real_of(DType dtype);
DType complex_of(DType dtype);
// The smallest inexact type that holds `dtype`: what NumPy's sqrt gives.
DType inexact_of(DType dtype);
DType promote(DType a, DType b);
// NumPy 2's rule for an array and a Python number.
DType promote_weak(DType strong, DType weak);

}  // namespace kiln::expr

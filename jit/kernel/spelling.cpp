#include "jit/kernel/spelling.hpp"

#include <array>
#include <bit>
#include <cmath>

namespace kiln::jit {
namespace {

std::string spell_real(double value, DType dtype) {
    if (!std::isfinite(value))
        return fmt::format("{}(bit_cast<f32>({:#x}U))", type_of(dtype), std::bit_cast<std::uint32_t>(float(value)));
    // The shortest digits that read back as the same bits; fmt ignores the locale.
    std::string digits = dtype == DType::F64 ? fmt::format("{}", value) : fmt::format("{}", float(value));
    if (digits.find_first_of(".e") == std::string::npos) digits += ".0";
    if (dtype != DType::F64) digits += 'F';
    return std::signbit(value) ? "(" + digits + ")" : digits;
}

}  // namespace

bool is_word_character(char c) {
    return c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
}

std::string type_of(DType dtype) {
    static constexpr std::array<const char*, expr::dtype_count> names{
        "bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f32", "f32", "f64", "c64", "c128"};
    return names.at(std::size_t(dtype));
}

std::string stored_type_of(DType dtype) {
    return dtype == DType::Bool ? "u8" : is_half(dtype) ? "u16" : type_of(dtype);
}

std::string spell_literal(expr::Scalar value, DType dtype) {
    switch (kind_of(dtype)) {
    case expr::Boolean: return value.integer ? "true" : "false";
    case expr::Integer:
        if (value.integer == std::int32_t(value.integer)) return fmt::format("{}({})", type_of(dtype), value.integer);
        return fmt::format("{}({:#x}ULL)", type_of(dtype), std::uint64_t(value.integer));
    case expr::Floating: return spell_real(value.real, dtype);
    default:
        return fmt::format("({}{{{}, {}}})", type_of(dtype), spell_real(value.real, real_of(dtype)),
                           spell_real(value.imag, real_of(dtype)));
    }
}

std::string spell_op(NodeRef node) {
    const std::string_view text = expr::row_of(node->op).spelling;
    std::string code;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const bool alone = (at == 0 || !is_word_character(text[at - 1])) &&
                           (at + 1 == text.size() || !is_word_character(text[at + 1]));
        if (alone && (text[at] == 'a' || text[at] == 'b'))
            code += text[at] == 'a' ? "$0" : "$1";
        else
            code += text[at];
    }
    return code;
}

std::string spell_cast(DType from, DType to) {
    if (is_half(to)) {
        const bool exact = computed_as(from) == DType::F32 || size_of(from) <= 2;
        return fmt::format("from_{0}(to_{0}({1}))", to == DType::F16 ? "f16" : "bf16",
                           exact ? "f32($0)" : "round_to_odd(f64($0))");
    }
    const std::string type = type_of(to), part = type_of(real_of(to));
    if (kind_of(to) == expr::Complex)
        return kind_of(from) == expr::Complex ? fmt::format("{0}{{{1}($0.re), {1}($0.im)}}", type, part)
                                              : fmt::format("{}{{{}($0), 0}}", type, part);
    if (to == DType::Bool) return "$0 != 0";
    return is_inexact(from) && !is_inexact(to) ? "to_integer<" + type + ">($0)" : type + "($0)";
}

std::string spell_after_load(DType dtype) {
    return dtype == DType::Bool   ? "$0 != 0"
           : dtype == DType::F16  ? "from_f16($0)"
           : dtype == DType::BF16 ? "from_bf16($0)"
                                  : "$0";
}

std::string spell_before_store(DType dtype) {
    return dtype == DType::Bool   ? "u8($0)"
           : dtype == DType::F16  ? "to_f16($0)"
           : dtype == DType::BF16 ? "to_bf16($0)"
                                  : "$0";
}

}  // namespace kiln::jit

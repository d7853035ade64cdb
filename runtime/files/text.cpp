// Values as NumPy prints them, with its default options.

#include <algorithm>
#include <charconv>
#include <cmath>

#include "runtime/files/files.hpp"

namespace kiln::runtime {
namespace {

using Words = std::vector<std::string>;

constexpr std::size_t line_width = 75;
constexpr std::int64_t summarised_above = 1000, edge = 3;
constexpr std::size_t most_decimals = 8;

std::string printed(double number, std::chars_format format, auto... precision) {
    std::array<char, 400> text{};
    return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number, format, precision...).ptr};
}

std::string non_finite(double number) { return std::isnan(number) ? "nan" : number < 0 ? "-inf" : "inf"; }

struct Digits {
    std::string whole, decimals, exponent;
};

Digits split_digits(const std::string& text) {
    const std::size_t e = std::min(text.find('e'), text.size()), point = std::min(text.find('.'), e);
    Digits digits{text.substr(0, point), point < e ? text.substr(point + 1, e - point - 1) : "", text.substr(e)};
    digits.decimals.erase(digits.decimals.find_last_not_of('0') + 1);
    return digits;
}

// One notation for all, with their points aligned.
Words format_floats(const std::vector<double>& numbers, DType dtype, bool with_sign) {
    double largest = 0, smallest = HUGE_VAL;
    for (const double number : numbers)
        if (std::isfinite(number) && number != 0)
            std::tie(smallest, largest) =
                std::pair(std::min(smallest, std::abs(number)), std::max(largest, std::abs(number)));
    const double too_large = dtype == DType::F64 ? 1e8 : dtype == DType::F32 ? 1e6 : 1e3;
    const bool scientific =
        largest > 0 && (largest >= too_large || smallest < expr::convert({.real = 1e-4}, DType::F64, dtype).real ||
                        largest / smallest > 1000);

    std::vector<Digits> all;
    std::size_t decimals = 0, exponent = 0;
    for (const double number : numbers) {
        Digits& digits = all.emplace_back();
        if (!std::isfinite(number)) continue;
        digits = split_digits(shortest_digits(number, dtype, scientific));
        if (digits.decimals.size() > most_decimals)
            digits = split_digits(printed(number, scientific ? std::chars_format::scientific : std::chars_format::fixed,
                                          int(most_decimals)));
        decimals = std::max(decimals, digits.decimals.size());
        exponent = std::max(exponent, digits.exponent.size());
    }
    Words words;
    for (std::size_t i = 0; i < numbers.size(); ++i) {
        Digits& digits = all[i];
        const std::string sign = with_sign && (!std::signbit(numbers[i]) || std::isnan(numbers[i])) ? "+" : "";
        if (!std::isfinite(numbers[i])) {
            words.push_back(sign + non_finite(numbers[i]));
            continue;
        }
        if (scientific) {
            if (digits.decimals.size() < decimals)
                digits = split_digits(printed(numbers[i], std::chars_format::scientific, int(decimals)));
            digits.exponent.insert(2, exponent - digits.exponent.size(), '0');
        }
        digits.decimals.resize(decimals, scientific ? '0' : ' ');
        words.push_back(sign + digits.whole + "." + digits.decimals + digits.exponent);
    }
    return words;
}

void align_right(Words& words, std::size_t width = 0) {
    for (const std::string& word : words) width = std::max(width, word.size());
    for (std::string& word : words) word.insert(0, width - word.size(), ' ');
}

Words format_elements(const std::vector<expr::Scalar>& elements, DType dtype) {
    Words words;
    std::vector<double> reals, imaginaries;
    for (const expr::Scalar& element : elements) {
        if (!is_inexact(dtype)) words.push_back(expr::describe(element, dtype));
        reals.push_back(element.real);
        imaginaries.push_back(element.imag);
    }
    if (is_inexact(dtype)) words = format_floats(reals, real_of(dtype), false);
    align_right(words, dtype == DType::Bool ? 5 : 0);
    if (kind_of(dtype) != expr::Complex) return words;
    Words tails = format_floats(imaginaries, real_of(dtype), true);
    align_right(tails);
    for (std::size_t i = 0; i < words.size(); ++i) words[i] += tails[i].insert(tails[i].find_last_not_of(' ') + 1, "j");
    return words;
}

std::string format_real(double number, DType dtype, bool with_point) {
    if (!std::isfinite(number)) return non_finite(number);
    const double too_large = dtype == DType::F64 ? 1e16 : dtype == DType::F32 ? 1e6 : 1e3;
    const bool scientific = number != 0 && (std::abs(number) >= too_large || std::abs(number) < 1e-4);
    const std::string text = shortest_digits(number, dtype, scientific);
    return with_point && !scientific && text.find('.') == std::string::npos ? text + ".0" : text;
}

std::string format_number(expr::Scalar number, DType dtype) {
    if (!is_inexact(dtype)) return expr::describe(number, dtype);
    if (kind_of(dtype) != expr::Complex) return format_real(number.real, dtype, true);
    const std::string imaginary = format_real(number.imag, real_of(dtype), false) + "j";
    if (number.real == 0 && !std::signbit(number.real)) return imaginary;
    return "(" + format_real(number.real, real_of(dtype), false) + (imaginary.starts_with('-') ? "" : "+") + imaginary +
           ")";
}

class ArrayPrinter {
public:
    explicit ArrayPrinter(const Tensor& tensor) : tensor_(tensor), rank_(tensor.shape().size()) {
        std::vector<expr::Scalar> shown;
        collect(0, 0, shown);
        words_ = format_elements(shown, tensor.dtype);
        print(0);
    }

    std::string text;

private:
    bool is_cut(std::size_t axis) const {
        return tensor_.size() > summarised_above && tensor_.shape()[axis] > 2 * edge;
    }

    void collect(std::size_t axis, std::int64_t position, std::vector<expr::Scalar>& shown) const {
        if (axis == rank_) return shown.push_back(tensor_.element(position));
        const std::int64_t length = tensor_.shape()[axis];
        for (std::int64_t i = 0; i < length; i = is_cut(axis) && i + 1 == edge ? length - edge : i + 1)
            collect(axis + 1, position * length + i, shown);
    }

    void print(std::size_t axis) {
        text += '[';
        const std::int64_t count = is_cut(axis) ? 2 * edge + 1 : tensor_.shape()[axis];
        const bool innermost = axis + 1 == rank_;
        for (std::int64_t i = 0; i < count; ++i) {
            const bool is_gap = is_cut(axis) && i == edge;
            const std::string word = is_gap ? "..." : innermost ? words_[next_++] : "";
            const std::size_t used = text.size() - (text.rfind('\n') + 1);
            if (i > 0 && (!innermost || used + 1 + word.size() > line_width - rank_)) {
                text.erase(text.find_last_not_of(' ') + 1);
                text.append(std::max<std::size_t>(rank_ - axis - 1, 1), '\n').append(axis + 1, ' ');
            } else if (i > 0) {
                text += ' ';
            }
            if (word.empty()) print(axis + 1);
            text += word;
        }
        text += ']';
    }

    const Tensor& tensor_;
    std::size_t rank_;
    Words words_;
    std::size_t next_ = 0;
};

std::string labelled(const std::string& name, const Value& value) {
    const std::string text = to_text(value);
    if (text.find('\n') == std::string::npos) return name + ": " + text;
    std::string indented = name + ":\n  ";
    for (const char letter : text) indented += letter == '\n' ? std::string("\n  ") : std::string(1, letter);
    return indented;
}

}  // namespace

std::string shortest_digits(double number, DType dtype, bool scientific) {
    double shortened = number;
    for (int precision = 0; dtype != DType::F64; ++precision) {
        const std::string text = printed(number, std::chars_format::scientific, precision);
        std::from_chars(text.data(), text.data() + text.size(), shortened);
        if (expr::convert({.real = shortened}, DType::F64, dtype).real == number || precision == 17) break;
    }
    return printed(shortened, scientific ? std::chars_format::scientific : std::chars_format::fixed);
}

std::string to_text(const Value& value) {
    if (!value) return "None";
    if (is_number(value)) return format_number(value->number, dtype_of_number(value));
    Words parts;
    switch (value->kind) {
    case KILN_KIND_STRING: return value->text;
    case KILN_KIND_TENSOR: {
        const Tensor tensor = value->tensor.dense_on_host();
        return tensor.shape().empty() ? format_number(tensor.element(0), tensor.dtype)
               : tensor.size() == 0   ? "[]"
                                      : ArrayPrinter(tensor).text;
    }
    case KILN_KIND_LIST:
    case KILN_KIND_TEXTS:
        for (const Value& item : value->items) parts.push_back(to_text(item));
        return std::ranges::all_of(value->items, is_number) ? "(" + expr::join(parts) + (parts.size() == 1 ? ",)" : ")")
                                                            : expr::join(parts, "\n");
    case KILN_KIND_CSR:
    case KILN_KIND_RECORD:
        for (const auto& [name, item] : fields_of(value)) parts.push_back(labelled(name, item));
        return expr::join(parts, "\n");
    case KILN_KIND_FUNCTION: return value->formula->program->source->text;
    default: return describe(value);
    }
}

}  // namespace kiln::runtime

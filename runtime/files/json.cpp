#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cmath>

#include "runtime/files/files.hpp"

namespace kiln::runtime {
namespace {

constexpr std::int64_t most_empty_lists = 1 << 20;

std::string json_number(expr::Scalar number, DType dtype) {
    if (dtype == DType::Bool) return number.integer ? "true" : "false";
    if (!is_inexact(dtype)) return expr::describe(number, dtype);
    if (kind_of(dtype) == expr::Complex)
        return fmt::format(R"({{"real": {}, "imag": {}}})", json_number({.real = number.real}, real_of(dtype)),
                           json_number({.real = number.imag}, real_of(dtype)));
    if (!std::isfinite(number.real))
        return std::isnan(number.real) ? R"("nan")" : number.real < 0 ? R"("-inf")" : R"("inf")";
    const std::string digits =
        dtype == DType::F64 ? fmt::format("{}", number.real) : fmt::format("{}", float(number.real));
    return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

void append_elements(const Tensor& tensor, std::size_t axis, std::int64_t& position, std::string& json) {
    if (axis == tensor.shape().size()) return void(json += json_number(tensor.element(position++), tensor.dtype));
    json += '[';
    for (std::int64_t i = 0; i < tensor.shape()[axis]; ++i) {
        if (i > 0) json += ", ";
        append_elements(tensor, axis + 1, position, json);
    }
    json += ']';
}

}  // namespace

std::string json_string(const std::string& text) {
    YAML::Emitter out;
    out << YAML::EscapeAsJson << YAML::DoubleQuoted << text;
    return out.c_str();
}

std::string to_json(const Value& value) {
    if (!value) return "null";
    if (is_number(value)) return json_number(value->number, dtype_of_number(value));
    std::vector<std::string> parts;
    switch (value->kind) {
    case KILN_KIND_TENSOR: {
        // An empty array takes no room, whatever its shape, but its lists would.
        const Shape& shape = value->tensor.shape();
        if (value->tensor.size() == 0 &&
            expr::element_count({shape.begin(), std::ranges::find(shape, 0)}) > most_empty_lists)
            fail(ErrorKind::Limit, "as JSON, the shape {} is past the limit of 2**20 empty lists",
                 expr::describe(shape));
        std::int64_t position = 0;
        append_elements(value->tensor.dense_on_host(), 0, position, parts.emplace_back());
        return std::move(parts[0]);
    }
    case KILN_KIND_LIST:
    case KILN_KIND_TEXTS:
        for (const Value& item : value->items) parts.push_back(to_json(item));
        return "[" + expr::join(parts) + "]";
    case KILN_KIND_CSR:
    case KILN_KIND_RECORD:
        for (const auto& [name, item] : fields_of(value)) parts.push_back(json_string(name) + ": " + to_json(item));
        return "{" + expr::join(parts) + "}";
    default: return json_string(to_text(value));
    }
}

}  // namespace kiln::runtime

#include "runtime/value.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "expr/limits.hpp"
#include "expr/trace/term.hpp"
#include "runtime/devices.hpp"

namespace kiln::runtime {
namespace {

std::pair<expr::Scalar, DType> only_number(const Value& value) {
    if (is_number(value)) return {value->number, dtype_of_number(value)};
    if (kind_of(value) != KILN_KIND_TENSOR || value->tensor.size() != 1 ||
        kind_of(value->tensor.dtype) == expr::Complex)
        fail(ErrorKind::Type, "expected a number, but got {}", describe(value));
    return {value->tensor.on(host_device()).element(0), value->tensor.dtype};
}

void check_csr(const Values& items) {
    if (items.size() != 4 || kind_of(items[3]) != KILN_KIND_LIST || items[3]->items.size() != 2)
        fail(ErrorKind::Value, "a CSR matrix is its data, indices, indptr, and a shape of two sizes");
    const Tensor &data = as_tensor(items[0]), &indices = as_tensor(items[1]), &starts = as_tensor(items[2]);
    const Shape shape{as_int(items[3]->items[0]), as_int(items[3]->items[1])};
    expr::check_shape(shape);
    if (data.shape().size() != 1 || indices.shape() != data.shape() || starts.shape() != Shape{shape[0] + 1})
        fail(ErrorKind::Value, "data {}, indices {} and indptr {} make no CSR matrix of shape {}",
             expr::describe(data.shape()), expr::describe(indices.shape()), expr::describe(starts.shape()),
             expr::describe(shape));
    if (is_inexact(indices.dtype) || is_inexact(starts.dtype))
        fail(ErrorKind::Type, "a CSR matrix's indices and indptr must be integers");
}

}  // namespace

std::string describe(const Value& value) {
    static constexpr std::array names{"none",       "a bool",           "an integer",       "a float", "text",
                                      "an array",   "a CSR matrix",     "a column of text", "a list",  "a record",
                                      "a function", "a source of rows", "a sink of rows"};
    if (kind_of(value) == KILN_KIND_TENSOR) return "an array of shape " + expr::describe(value->tensor.shape());
    return names.at(kind_of(value));
}

Value make_number(expr::Scalar number, DType dtype) {
    Value value(new kiln_value(dtype == DType::Bool  ? KILN_KIND_BOOL
                               : dtype == DType::I64 ? KILN_KIND_INT
                                                     : KILN_KIND_FLOAT));
    value->number = number;
    return value;
}

Value make_string(std::string text) {
    Value value(new kiln_value(KILN_KIND_STRING));
    value->text = std::move(text);
    return value;
}

Value make_tensor(Tensor tensor) {
    Value value(new kiln_value(KILN_KIND_TENSOR));
    value->tensor = std::move(tensor);
    return value;
}

Value make_container(kiln_kind kind, Values items, std::vector<std::string> names) {
    if (kind == KILN_KIND_CSR) {
        check_csr(items);
        names = {"data", "indices", "indptr", "shape"};
    }
    Value value(new kiln_value(kind));
    for (const Value& item : items) {
        if (kind == KILN_KIND_TEXTS) as_string(item);
        value->depth = std::max(value->depth, 1 + (item ? item->depth : 0));
        if (kind != KILN_KIND_TEXTS)
            value->reach = std::min<std::uint32_t>(value->reach + (item ? item->reach : 1), expr::max_items + 1);
    }
    if (value->depth > expr::max_nesting) fail(ErrorKind::Limit, "a value is past the limit of nesting 200 deep");
    if (kind == KILN_KIND_TEXTS) {
        value->tensor = Tensor::empty(host_device(), DType::I64, {std::ssize(items)});
        std::ranges::transform(items, static_cast<std::int64_t*>(value->tensor.data),
                               [](const Value& item) { return expr::fingerprint(item->text); });
    }
    value->items = std::move(items);
    value->names = std::move(names);
    return value;
}

Value make_strings(const std::vector<std::string>& texts) {
    Values items(texts.size());
    std::ranges::transform(texts, items.begin(), make_string);
    return make_list(std::move(items));
}

Value make_record(Fields fields) {
    Values items;
    std::vector<std::string> names;
    std::set<std::string> seen;
    for (auto& [name, item] : fields) {
        if (!seen.insert(name).second) fail(ErrorKind::Value, "'{}' is given twice", name);
        names.push_back(std::move(name));
        items.push_back(std::move(item));
    }
    return make_container(KILN_KIND_RECORD, std::move(items), std::move(names));
}

Value make_function(std::shared_ptr<const Formula> formula, std::string entry, Fields captures) {
    Value value = make_record(std::move(captures));
    // Functions that each use several earlier ones are few values, but a call visits every path through them.
    if (value->reach > expr::max_items)
        fail(ErrorKind::Limit, "what this function uses, directly or through others, is past the limit of 2**20 items");
    value->kind = KILN_KIND_FUNCTION;
    value->formula = std::move(formula);
    value->text = std::move(entry);
    return value;
}

Value make_rows(const kiln_rows& rows) {
    if (!rows.read == !rows.write) fail(ErrorKind::Value, "rows need one of `read` and `write`");
    Value value(new kiln_value(rows.read ? KILN_KIND_SOURCE : KILN_KIND_SINK));
    value->rows.reset(new kiln_rows(rows), [](const kiln_rows* done) {
        if (done->release) done->release(done->state);
        delete done;
    });
    return value;
}

DType dtype_of_number(const Value& value) {
    return value->kind == KILN_KIND_BOOL ? DType::Bool : value->kind == KILN_KIND_INT ? DType::I64 : DType::F64;
}

std::int64_t as_int(const Value& value) {
    const auto [number, dtype] = only_number(value);
    const bool fits = is_inexact(dtype) ? number.real == std::floor(number.real) && std::abs(number.real) < 0x1p63
                                        : dtype != DType::U64 || number.integer >= 0;
    if (!fits)
        fail(ErrorKind::Type, "expected a whole number that fits int64, but got {}", expr::describe(number, dtype));
    return expr::convert(number, dtype, DType::I64).integer;
}

double as_float(const Value& value) {
    const auto [number, dtype] = only_number(value);
    return expr::convert(number, dtype, DType::F64).real;
}

const std::string& as_string(const Value& value) {
    if (kind_of(value) != KILN_KIND_STRING) fail(ErrorKind::Type, "expected text, but got {}", describe(value));
    return value->text;
}

const Tensor& as_tensor(const Value& value) {
    if (kind_of(value) != KILN_KIND_TENSOR) fail(ErrorKind::Type, "expected an array, but got {}", describe(value));
    return value->tensor;
}

Tensor to_tensor(const Value& value) {
    if (kind_of(value) != KILN_KIND_LIST && !is_number(value)) return as_tensor(value);
    Shape shape;
    Values numbers{value};
    while (!numbers.empty() && kind_of(numbers[0]) == KILN_KIND_LIST) {
        shape.push_back(std::ssize(numbers[0]->items));
        for (const Value& row : std::exchange(numbers, {})) {
            if (kind_of(row) != KILN_KIND_LIST || std::ssize(row->items) != shape.back())
                fail(ErrorKind::Value, "these lists make no array: their lengths differ");
            numbers.insert(numbers.end(), row->items.begin(), row->items.end());
        }
    }
    if (const auto other = std::ranges::find_if_not(numbers, is_number); other != numbers.end())
        fail(ErrorKind::Type, "expected a list of numbers, but it has {}", describe(*other));
    DType dtype = numbers.empty() ? DType::F64 : DType::Bool;
    for (const Value& number : numbers) dtype = promote(dtype, dtype_of_number(number));
    Tensor tensor = Tensor::empty(host_device(), dtype, shape);
    for (std::size_t i = 0; i < numbers.size(); ++i)
        expr::store(dtype, expr::convert(numbers[i]->number, dtype_of_number(numbers[i]), dtype),
                    static_cast<char*>(tensor.data) + i * size_of(dtype));
    return tensor;
}

Value find_field(const Value& record, std::string_view name) {
    if (!record) return nullptr;
    const auto found = std::ranges::find(record->names, name);
    return found == record->names.end() ? nullptr : record->items[found - record->names.begin()];
}

Value map_leaves(const Value& value, const std::function<Value(const Value&)>& change) {
    if (kind_of(value) != KILN_KIND_LIST && kind_of(value) != KILN_KIND_RECORD) return change(value);
    Values items;
    for (const Value& item : value->items) items.push_back(map_leaves(item, change));
    return make_container(value->kind, std::move(items), value->names);
}

Fields fields_of(const Value& record) {
    Fields fields;
    for (std::size_t i = 0; record && i < record->names.size(); ++i)
        fields.emplace_back(record->names[i], record->items[i]);
    return fields;
}

}  // namespace kiln::runtime

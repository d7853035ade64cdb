#pragma once

#include <kiln/kiln.h>

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>

#include "expr/syntax/ast.hpp"
#include "runtime/tensor.hpp"

namespace kiln::runtime {

// Null is the value none.
using Value = boost::intrusive_ptr<kiln_value>;
using Values = std::vector<Value>;
using Fields = std::vector<std::pair<std::string, Value>>;

struct Formula {
    std::shared_ptr<const expr::Program> program;
    // Never reused, unlike an address, so that plans can be keyed on it.
    std::uint64_t identity;
};

}  // namespace kiln::runtime

struct kiln_value : boost::intrusive_ref_counter<kiln_value> {
    explicit kiln_value(kiln_kind kind) : kind(kind) {}

    kiln_kind kind;
    kiln::expr::Scalar number;
    // A string, or the name of a function's def; none for an expression.
    std::string text;
    // Also the fingerprints of a column of text.
    kiln::runtime::Tensor tensor;
    // Of a container; and of a function, the names that it has captured.
    kiln::runtime::Values items;
    std::vector<std::string> names;
    std::shared_ptr<const kiln::runtime::Formula> formula;
    std::shared_ptr<const kiln_rows> rows;
    // How deep its items go.
    int depth = 0;
    // Itself and all below it, each as often as it is reached; up to just past expr::max_items.
    std::uint32_t reach = 1;
};

namespace kiln::runtime {

inline kiln_kind kind_of(const Value& value) { return value ? value->kind : KILN_KIND_NONE; }
inline bool is_number(const Value& value) {
    return kind_of(value) >= KILN_KIND_BOOL && kind_of(value) <= KILN_KIND_FLOAT;
}
// For messages: "a record", "an array of shape (3,)".
std::string describe(const Value& value);

// `dtype` is Bool, I64 or F64.
Value make_number(expr::Scalar number, DType dtype);
inline Value make_bool(bool flag) { return make_number({.integer = flag}, DType::Bool); }
inline Value make_int(std::int64_t number) { return make_number({.integer = number}, DType::I64); }
inline Value make_float(double number) { return make_number({.real = number}, DType::F64); }
Value make_string(std::string text);
Value make_tensor(Tensor tensor);
Value make_container(kiln_kind kind, Values items, std::vector<std::string> names = {});
inline Value make_list(Values items) { return make_container(KILN_KIND_LIST, std::move(items)); }
Value make_strings(const std::vector<std::string>& texts);
Value make_record(Fields fields);
Value make_function(std::shared_ptr<const Formula> formula, std::string entry, Fields captures = {});

// Takes over its state.
Value make_rows(const kiln_rows& rows);

DType dtype_of_number(const Value& value);
// Of a number, or a tensor of one element.
std::int64_t as_int(const Value& value);
double as_float(const Value& value);
const std::string& as_string(const Value& value);
const Tensor& as_tensor(const Value& value);
// A tensor, or a number or lists of numbers made into one.
Tensor to_tensor(const Value& value);

// Null if there is no such field, or if it is none.
Value find_field(const Value& record, std::string_view name);
// The same lists and records, with `change` applied to all else in them.
Value map_leaves(const Value& value, const std::function<Value(const Value&)>& change);
Fields fields_of(const Value& record);

}  // namespace kiln::runtime

#include "runtime/files/scipy.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "runtime/devices.hpp"

namespace kiln::runtime {
namespace {

// An empty matrix of more rows would take gigabytes, whatever the size of its file.
constexpr std::int64_t most_sparse_rows = std::int64_t{1} << 28;

Shape integers_of(const Value& members, const char* name) {
    const Value member = find_field(members, name);
    if (kind_of(member) != KILN_KIND_TENSOR || is_inexact(member->tensor.dtype))
        fail(ErrorKind::File, "is a sparse matrix, but has no integers named '{}'", name);
    const Tensor tensor = member->tensor.dense_on_host();
    Shape integers(tensor.size());
    for (std::int64_t i = 0; i < tensor.size(); ++i) integers[i] = tensor.element(i).integer;
    return integers;
}

// The row, or the column, of each entry.
Shape expanded(const Shape& starts, std::int64_t lines, std::int64_t entries) {
    if (std::ssize(starts) - 1 != lines || starts[0] != 0 || starts.back() != entries ||
        !std::ranges::is_sorted(starts))
        fail(ErrorKind::File, "is a sparse matrix whose indptr is damaged");
    Shape owners;
    for (std::int64_t line = 0; line < lines; ++line) owners.resize(starts[line + 1], line);
    return owners;
}

Value vector_of(const Shape& integers) {
    const Tensor tensor = Tensor::empty(host_device(), DType::I64, {std::ssize(integers)});
    std::ranges::copy(integers, static_cast<std::int64_t*>(tensor.data));
    return make_tensor(tensor);
}

}  // namespace

bool is_scipy_matrix(const Value& members) {
    return kind_of(find_field(members, "format")) == KILN_KIND_STRING && find_field(members, "shape") &&
           find_field(members, "data");
}

Value from_scipy(const Value& members) {
    const std::string& format = find_field(members, "format")->text;
    const Shape shape = integers_of(members, "shape");
    if ((format != "csr" && format != "csc" && format != "coo") || shape.size() != 2)
        fail(ErrorKind::File, "is a sparse array of the format {} with {} axes; save a matrix's tocsr()", format,
             shape.size());
    if (shape[0] < 0 || shape[1] < 0 || (format != "csr" && shape[0] > most_sparse_rows))
        fail(ErrorKind::File, "is a sparse matrix of shape {}, which kiln reads only as csr", expr::describe(shape));
    const Tensor data = as_tensor(find_field(members, "data")).dense_on_host();
    Shape rows = format == "coo" ? integers_of(members, "row") : integers_of(members, "indices");
    Shape columns = format == "coo" ? integers_of(members, "col")
                                    : expanded(integers_of(members, "indptr"), shape[format == "csc"], data.size());
    if (format == "csr") std::swap(rows, columns);
    if (std::ssize(rows) != data.size() || std::ssize(columns) != data.size())
        fail(ErrorKind::File, "is a sparse matrix whose data and indices differ in length");

    Shape starts(shape[0] + 1), indices(data.size());
    for (std::int64_t i = 0; i < data.size(); ++i) {
        if (rows[i] < 0 || rows[i] >= shape[0] || columns[i] < 0 || columns[i] >= shape[1])
            fail(ErrorKind::File, "has an entry at ({}, {}), outside its shape {}", rows[i], columns[i],
                 expr::describe(shape));
        ++starts[rows[i] + 1];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    const Tensor ordered = Tensor::empty(host_device(), data.dtype, {data.size()});
    const int width = size_of(data.dtype);
    Shape next = starts;
    for (std::int64_t i = 0; i < data.size(); ++i) {
        const std::int64_t place = next[rows[i]]++;
        indices[place] = columns[i];
        std::memcpy(static_cast<char*>(ordered.data) + place * width, static_cast<const char*>(data.data) + i * width,
                    width);
    }
    return make_container(KILN_KIND_CSR, {make_tensor(ordered), vector_of(indices), vector_of(starts),
                                          make_list({make_int(shape[0]), make_int(shape[1])})});
}

Fields to_scipy(const Value& matrix) {
    Fields members = fields_of(matrix);
    members.back().second = make_tensor(to_tensor(members.back().second));
    members.emplace_back("format", make_string("csr"));
    return members;
}

}  // namespace kiln::runtime

#pragma once

// Errors, values and tensors. Include <kiln/kiln.hpp>.

#include <kiln/kiln.h>

#include <algorithm>
#include <array>
#include <complex>
#include <concepts>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace kiln {

class Error : public std::runtime_error {
public:
    Error(kiln_error_kind kind, const std::string& message, int line = 0, int column = 0)
        : std::runtime_error(message), kind(kind), line(line), column(column) {}

    // Whether the input was wrong, as against the machine having failed.
    bool is_users_fault() const { return kind < KILN_ERROR_MEMORY; }

    kiln_error_kind kind;
    int line;
    int column;
};

// Throws what a C function returned.
inline void check(kiln_error* error) {
    if (!error) return;
    const std::unique_ptr<kiln_error, void (*)(kiln_error*)> owned(error, kiln_error_free);
    throw Error(kiln_error_kind_of(error), kiln_error_message(error), kiln_error_line(error), kiln_error_column(error));
}

using DType = kiln_dtype;
inline constexpr DType boolean = KILN_BOOL, int8 = KILN_INT8, int16 = KILN_INT16, int32 = KILN_INT32,
                       int64 = KILN_INT64, uint8 = KILN_UINT8, uint16 = KILN_UINT16, uint32 = KILN_UINT32,
                       uint64 = KILN_UINT64, float16 = KILN_FLOAT16, bfloat16 = KILN_BFLOAT16, float32 = KILN_FLOAT32,
                       float64 = KILN_FLOAT64, complex64 = KILN_COMPLEX64, complex128 = KILN_COMPLEX128;

constexpr bool is_floating(DType dtype) { return dtype >= float16 && dtype <= float64; }
constexpr bool is_complex(DType dtype) { return dtype >= complex64; }

template <class T>
constexpr DType dtype_of() {
    if constexpr (std::same_as<T, bool>) {
        return boolean;
    } else if constexpr (std::integral<T>) {
        return DType((std::is_signed_v<T> ? int8 : uint8) + (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4));
    } else if constexpr (std::same_as<T, float> || std::same_as<T, double>) {
        return sizeof(T) == 4 ? float32 : float64;
    } else {
        static_assert(std::same_as<T, std::complex<float>> || std::same_as<T, std::complex<double>>,
                      "kiln has no such dtype");
        return sizeof(T) == 8 ? complex64 : complex128;
    }
}

using Shape = std::vector<std::int64_t>;
class Tensor;
class Value;
using Fields = std::vector<std::pair<std::string, Value>>;

// A shared reference to something that never changes: none, a number, text, a tensor, a list, a record or a function.
class Value {
public:
    Value() = default;
    template <std::same_as<bool> T>
    Value(T flag) : handle_(kiln_make_bool(flag)) {}
    template <std::integral T>
        requires(!std::same_as<T, bool>)
    Value(T number) : handle_(kiln_make_int(narrowed(number))) {}
    template <std::floating_point T>
    Value(T number) : handle_(kiln_make_float(number)) {}
    Value(std::string_view text) : handle_(kiln_make_string(text.data(), text.size())) {}
    Value(const std::string& text) : Value(std::string_view(text)) {}
    Value(const char* text) : Value(std::string_view(text)) {}

    Value(const Value& other) : handle_(kiln_retain(other.handle_)) {}
    Value(Value&& other) noexcept : handle_(other.release()) {}
    Value& operator=(Value other) noexcept {
        std::swap(handle_, other.handle_);
        return *this;
    }
    ~Value() { kiln_release(handle_); }

    // For the C interface: takes over a reference; calls a function whose last argument gives one; hands one over.
    static Value adopt(kiln_value* handle) {
        Value value;
        value.handle_ = handle;
        return value;
    }
    template <class Maker, class... Args>
    static Value from(Maker maker, Args... args) {
        Value value;
        check(maker(args..., &value.handle_));
        return value;
    }
    kiln_value* release() { return std::exchange(handle_, nullptr); }
    kiln_value* handle() const { return handle_; }

    kiln_kind kind() const { return kiln_kind_of(handle_); }
    bool is_none() const { return handle_ == nullptr; }

    bool as_bool() const { return as_float() != 0; }
    std::int64_t as_int() const {
        std::int64_t number = 0;
        check(kiln_as_int(handle_, &number));
        return number;
    }
    double as_float() const {
        double number = 0;
        check(kiln_as_float(handle_, &number));
        return number;
    }
    std::string as_string() const { return std::string(as_view()); }
    // It lives as long as the value does.
    std::string_view as_view() const {
        const char* text = nullptr;
        std::size_t length = 0;
        check(kiln_as_string(handle_, &text, &length));
        return {text, length};
    }
    Tensor tensor() const;

    // An array is a tensor or a CSR matrix.
    bool is_array() const { return kind() == KILN_KIND_TENSOR || kind() == KILN_KIND_CSR; }
    DType dtype() const;
    Shape shape() const;

    // The items of a list or a record.
    std::size_t count() const { return kiln_count(handle_); }
    Value operator[](std::integral auto position) const { return from(kiln_item, handle_, std::size_t(position)); }
    Value operator[](const std::string& name) const { return from(kiln_field, handle_, name.c_str()); }
    bool contains(std::string_view name) const {
        for (std::size_t i = 0; kiln_item_name(handle_, i); ++i)
            if (name == kiln_item_name(handle_, i)) return true;
        return false;
    }
    // None if there is no such field.
    Value get(const std::string& name) const { return contains(name) ? (*this)[name] : Value(); }
    // The same record with these fields replaced or added.
    Value with_fields(const Fields& changes) const;
    std::vector<Value> items() const {
        std::vector<Value> all(count());
        for (std::size_t i = 0; i < all.size(); ++i) all[i] = (*this)[i];
        return all;
    }
    Fields fields() const {
        Fields all;
        for (std::size_t i = 0; kiln_item_name(handle_, i); ++i)
            all.emplace_back(kiln_item_name(handle_, i), (*this)[i]);
        return all;
    }
    template <std::size_t N>
    std::array<Value, N> unpack() const {
        if (count() != N)
            throw Error(KILN_ERROR_VALUE,
                        "cannot unpack " + std::to_string(count()) + " values into " + std::to_string(N));
        std::array<Value, N> all;
        for (std::size_t i = 0; i < N; ++i) all[i] = (*this)[i];
        return all;
    }

    // A tensor's elements in row-major order, converted to T.
    template <class T>
    std::vector<T> to_vector() const;
    // The items of a column of text, or of a list of strings.
    std::vector<std::string> to_strings() const {
        std::vector<std::string> all(count());
        for (std::size_t i = 0; i < all.size(); ++i) all[i] = (*this)[i].as_view();
        return all;
    }
    std::string to_string() const { return from(kiln_to_text, handle_).as_string(); }
    std::string to_json() const { return from(kiln_to_json, handle_).as_string(); }

private:
    static std::int64_t narrowed(std::integral auto number) {
        if (!std::in_range<std::int64_t>(+number))
            throw Error(KILN_ERROR_VALUE, std::to_string(number) + " does not fit int64");
        return std::int64_t(number);
    }

    kiln_value* handle_ = nullptr;
};

class Tensor : public Value {
public:
    explicit Tensor(Value value) : Value(std::move(value)) { check(kiln_as_tensor(handle(), &view_)); }

    const kiln_tensor& descriptor() const { return view_; }
    DType dtype() const { return kiln_tensor_dtype(&view_); }
    int ndim() const { return view_.ndim; }
    Shape shape() const { return {view_.shape, view_.shape + view_.ndim}; }
    Shape strides() const { return {view_.strides, view_.strides + view_.ndim}; }
    std::int64_t size() const {
        std::int64_t elements = 1;
        for (int axis = 0; axis < view_.ndim; ++axis) elements *= view_.shape[axis];
        return elements;
    }
    std::string device() const {
        return view_.device_type == KILN_HOST ? "cpu" : "cuda:" + std::to_string(view_.device_id);
    }
    void* data() const { return view_.data; }

    // The rows from `first` up to `last`, without a copy.
    Tensor rows(std::int64_t first, std::int64_t last) const { return Tensor(from(kiln_slice, handle(), first, last)); }

private:
    kiln_tensor view_{};
};

inline Tensor Value::tensor() const { return Tensor(*this); }

inline DType Value::dtype() const { return (kind() == KILN_KIND_CSR ? (*this)[0] : *this).tensor().dtype(); }

inline Shape Value::shape() const {
    if (kind() != KILN_KIND_CSR) return tensor().shape();
    const auto [rows, columns] = (*this)[3].unpack<2>();
    return {rows.as_int(), columns.as_int()};
}

template <class T>
std::vector<T> Value::to_vector() const {
    std::vector<std::conditional_t<std::same_as<T, bool>, char, T>> elements(std::size_t(tensor().size()));
    check(kiln_read(handle_, dtype_of<T>(), elements.data(), elements.size() * sizeof(T)));
    if constexpr (std::same_as<T, bool>)
        return {elements.begin(), elements.end()};
    else
        return elements;
}

// The C interface takes an array of Values as an array of their handles.
inline kiln_value* const* handles_of(const Value* values) {
    static_assert(sizeof(Value) == sizeof(void*));
    return reinterpret_cast<kiln_value* const*>(values);
}

inline Value list(const std::vector<Value>& items, kiln_kind kind = KILN_KIND_LIST) {
    return Value::from(kiln_collect, kind, items.size(), handles_of(items.data()), nullptr);
}

// A column of text.
inline Value texts(const std::vector<std::string>& items) {
    return list({items.begin(), items.end()}, KILN_KIND_TEXTS);
}

inline Value csr(const Value& data, const Value& indices, const Value& indptr, std::int64_t rows,
                 std::int64_t columns) {
    return list({data, indices, indptr, list({rows, columns})}, KILN_KIND_CSR);
}

// Fields as the two arrays that the C interface takes.
struct FieldArrays {
    explicit FieldArrays(const Fields& fields) {
        for (const auto& [name, value] : fields) {
            names.push_back(name.c_str());
            values.push_back(value.handle());
        }
    }

    std::vector<const char*> names;
    std::vector<kiln_value*> values;
};

inline Value record(const Fields& fields) {
    const FieldArrays arrays(fields);
    return Value::from(kiln_collect, KILN_KIND_RECORD, fields.size(), arrays.values.data(), arrays.names.data());
}

inline Value Value::with_fields(const Fields& changes) const {
    Fields all = fields();
    for (const auto& change : changes) {
        const auto found = std::ranges::find(all, change.first, &Fields::value_type::first);
        (found == all.end() ? all.emplace_back() : *found) = change;
    }
    return record(all);
}

// A tensor over the caller's memory, which must outlive it. `gpu` is the device's number, or -1 for the host.
template <class T>
Tensor wrap(T* data, const Shape& shape, const Shape& strides = {}, int gpu = -1) {
    if (!strides.empty() && strides.size() != shape.size()) throw Error(KILN_ERROR_VALUE, "each axis needs one stride");
    kiln_tensor view{};
    view.data = const_cast<std::remove_const_t<T>*>(data);
    view.device_type = gpu < 0 ? KILN_HOST : KILN_CUDA;
    view.device_id = gpu < 0 ? 0 : gpu;
    view.ndim = std::int32_t(shape.size());
    view.shape = shape.data();
    view.strides = strides.empty() ? nullptr : strides.data();
    kiln_tensor_set_dtype(&view, dtype_of<std::remove_const_t<T>>());
    return Tensor(Value::from(kiln_wrap, &view, nullptr, nullptr));
}

// The same over a vector, whose elements must fill the shape; with no shape they make a vector.
template <class T>
Tensor view_of(const std::vector<T>& elements, const Shape& shape = {}) {
    const Tensor view = wrap(elements.data(), shape.empty() ? Shape{std::ssize(elements)} : shape);
    if (view.size() != std::ssize(elements))
        throw Error(KILN_ERROR_VALUE, "the shape does not match the number of elements");
    return view;
}

// A tensor on the host that takes the elements over; with no shape they make a vector.
template <class T>
Tensor own(std::vector<T>&& elements, const Shape& shape = {}) {
    auto kept = std::make_unique<std::vector<T>>(std::move(elements));
    const Tensor view = view_of(*kept, shape);
    const auto release = [](void* owner) { delete static_cast<std::vector<T>*>(owner); };
    const Tensor owning(Value::from(kiln_wrap, &view.descriptor(), +release, kept.get()));
    static_cast<void>(kept.release());
    return owning;
}

// A source or a sink of rows. See kiln_rows.
class Rows : public Value {
public:
    explicit Rows(Value value) : Value(std::move(value)) {}
    static Rows open(const std::filesystem::path& npy) { return Rows(from(kiln_open_npy, npy.c_str())); }
    static Rows create(const std::filesystem::path& npy) { return Rows(from(kiln_create_npy, npy.c_str())); }

    // None at the end.
    Value read(std::int64_t most_rows) const { return from(kiln_read_rows, handle(), most_rows); }
    void write(const Value& rows) const { check(kiln_write_rows(handle(), rows.handle())); }
    void finish() const { check(kiln_finish_rows(handle())); }
    std::int64_t row_count() const { return kiln_row_count(handle()); }
};

inline Value load(const std::filesystem::path& path, const Fields& options = {}) {
    return Value::from(kiln_load, nullptr, path.c_str(), record(options).handle());
}

// See kiln_read_text.
inline Value read_text(const std::filesystem::path& path) { return Value::from(kiln_read_text, path.c_str()); }

// Each field's name is a path. Either every file is written or none is.
inline void save(const Fields& files, kiln_runtime* runtime = nullptr) {
    const FieldArrays arrays(files);
    check(kiln_save(runtime, files.size(), arrays.names.data(), arrays.values.data()));
}
inline void save(const std::filesystem::path& path, const Value& value) { save(Fields{{path.string(), value}}); }

}  // namespace kiln

#include "values.hpp"

#include <nanobind/stl/string.h>

namespace binding {
namespace {

constexpr int most_nesting = 200;

nb::object helper(const char* name) { return nb::module_::import_("kiln._convert").attr(name); }

// nanobind would look it up at each use.
nb::handle array_type() {
    static const nb::handle type = nb::type<Array>();
    return type;
}

nb::object new_array(kiln::Value&& tensor) {
    nb::object array = nb::inst_alloc(array_type());
    new (nb::inst_ptr<Array>(array)) Array{kiln::Tensor(std::move(tensor))};
    nb::inst_mark_ready(array);
    return array;
}

kiln::Value array_or_none(nb::handle object, bool to_write) {
    // Its mask would be lost.
    if (std::string_view(Py_TYPE(object.ptr())->tp_name) == "MaskedArray") return {};
    try {
        return import_array(object, to_write);
    } catch (nb::python_error& error) {
        // NumPy cannot export every array as it is, such as one of the other byte order.
        if (to_write || !error.matches(PyExc_BufferError) || !nb::hasattr(object, "__array_interface__")) throw;
    } catch (const kiln::Error& error) {
        if (to_write || error.kind != KILN_ERROR_VALUE || !nb::hasattr(object, "__array_interface__")) throw;
    }
    return {};
}

}  // namespace

std::string Placement::device() const {
    if (gpu == 0) return "cuda:0";
    return gpu > 0 ? "cuda:" + std::to_string(gpu) : on_host ? "cpu" : "";
}

void Placement::note(const kiln_tensor& array) {
    if (array.device_type == KILN_HOST)
        on_host = true;
    else if (gpu < 0)
        gpu = array.device_id;
}

kiln::Value from_python(nb::handle object, Placement& placement, bool to_write, int depth) {
    PyObject* const raw = object.ptr();
    if (depth > most_nesting) throw kiln::Error(KILN_ERROR_LIMIT, "an argument is past the limit of nesting 200 deep");
    if (object.type().is(array_type())) {
        const kiln::Tensor& tensor = nb::inst_ptr<Array>(object)->tensor;
        placement.note(tensor.descriptor());
        return tensor;
    }
    if (object.is_none()) return {};
    if (PyBool_Check(raw)) return raw == Py_True;
    // NumPy's float64 is a float too, but not a weak one.
    if (PyFloat_CheckExact(raw)) return PyFloat_AS_DOUBLE(raw);
    if (PyLong_Check(raw)) {
        std::int64_t number = 0;
        if (!nb::try_cast(object, number))
            throw kiln::Error(KILN_ERROR_VALUE, nb::cast<std::string>(nb::str(object)) + " does not fit int64");
        return number;
    }
    if (PyUnicode_Check(raw)) return nb::cast<std::string>(object);
    if (PyTuple_Check(raw) || PyList_Check(raw)) {
        std::vector<kiln::Value> items;
        for (const nb::handle item : object) items.push_back(from_python(item, placement, to_write, depth + 1));
        return kiln::list(items);
    }
    if (PyDict_Check(raw)) {
        kiln::Fields fields;
        for (const auto [name, item] : nb::borrow<nb::dict>(object)) {
            if (!nb::isinstance<nb::str>(name) && !PyNumber_Check(name.ptr()))
                throw kiln::Error(KILN_ERROR_TYPE, "the keys of a record must be strings or numbers");
            fields.emplace_back(nb::cast<std::string>(nb::str(name)),
                                from_python(item, placement, to_write, depth + 1));
        }
        return kiln::record(fields);
    }
    if (nb::isinstance<Formula>(object)) return nb::inst_ptr<Formula>(object)->function;
    if (kiln::Value array = array_or_none(object, to_write); !array.is_none()) {
        placement.note(array.tensor().descriptor());
        return array;
    }
    if (to_write) throw kiln::Error(KILN_ERROR_TYPE, "`out` must be arrays");

    const nb::object simpler = helper("simplify")(object);
    const auto kind = nb::cast<std::string>(simpler[0]);
    Placement ignored;
    // A NumPy scalar has a dtype but no place.
    kiln::Value value = from_python(simpler[1], kind == "scalar" ? ignored : placement, false, depth + 1);
    if (kind == "csr") return kiln::list(value.items(), KILN_KIND_CSR);
    if (kind == "texts") return kiln::list(value.items(), KILN_KIND_TEXTS);
    if (kind != "bfloat16") return value;
    kiln_tensor view = value.tensor().descriptor();
    kiln_tensor_set_dtype(&view, kiln::bfloat16);
    return kiln::Value::from(
        kiln_wrap, &view, +[](void* owner) { kiln_release(static_cast<kiln_value*>(owner)); },
        static_cast<void*>(kiln_retain(value.handle())));
}

nb::object to_python(kiln::Value value) {
    switch (value.kind()) {
    case KILN_KIND_NONE: return nb::none();
    case KILN_KIND_BOOL: return nb::bool_(value.as_bool());
    case KILN_KIND_INT: return nb::int_(value.as_int());
    case KILN_KIND_FLOAT: return nb::float_(value.as_float());
    case KILN_KIND_STRING: return nb::cast(value.as_string());
    case KILN_KIND_TENSOR: return new_array(std::move(value));
    case KILN_KIND_FUNCTION: return helper("wrap_function")(Formula{value});
    case KILN_KIND_TEXTS:
    case KILN_KIND_LIST: {
        nb::list items;
        for (const kiln::Value& item : value.items()) items.append(to_python(item));
        return nb::tuple(items);
    }
    case KILN_KIND_CSR:
    case KILN_KIND_RECORD: {
        nb::dict fields;
        for (const auto& [name, item] : value.fields()) fields[nb::cast(name)] = to_python(item);
        return helper(value.kind() == KILN_KIND_CSR ? "to_scipy" : "Record")(fields);
    }
    default: throw kiln::Error(KILN_ERROR_TYPE, "a source or a sink of rows has no form in Python");
    }
}

}  // namespace binding

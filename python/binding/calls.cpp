#include "calls.hpp"

#include <nanobind/stl/string.h>
#include <unistd.h>

#include <atomic>

namespace binding {
namespace {

void warn(std::string_view text) {
    const nb::gil_scoped_acquire held;
    if (PyErr_WarnEx(PyExc_RuntimeWarning, std::string(text).c_str(), 2) != 0) PyErr_WriteUnraisable(nullptr);
}

// Python runs signal handlers on the process's first thread alone.
bool is_interrupted() {
    if (gettid() != getpid()) return false;
    const nb::gil_scoped_acquire held;
    return PyErr_CheckSignals() != 0;
}

std::atomic<const kiln::Runtime*> started_runtime = nullptr;

template <class T>
T option_as(const std::string& name, nb::handle value, const char* wanted) {
    T converted{};
    if (!nb::try_cast(value, converted)) throw kiln::Error(KILN_ERROR_TYPE, name + " must be " + wanted);
    return converted;
}

// False if `name` is not an option.
bool set_option(kiln::Options& options, const std::string& name, nb::handle value) {
    if (name != "device" && name != "dtype" && name != "precision" && name != "seed" && name != "threads" &&
        name != "timeout")
        return false;
    if (value.is_none()) return true;
    if (name == "device") options.device = nb::cast<std::string>(nb::str(value));
    if (name == "seed") options.seed = option_as<std::uint64_t>(name, value, "a whole number from 0 up to 2**64 - 1");
    if (name == "threads") options.threads = option_as<int>(name, value, "a whole number");
    if (name == "timeout")
        options.timeout = std::chrono::duration<double>(option_as<double>(name, value, "a number of seconds"));
    if (name == "dtype") {
        const auto text = nb::cast<std::string>(nb::str(nb::getattr(value, "__name__", value)));
        options.dtype = kiln_dtype_named(text == "float" ? "float64" : text.substr(text.rfind('.') + 1).c_str());
        if (options.dtype == KILN_NO_DTYPE) throw kiln::Error(KILN_ERROR_VALUE, "unknown dtype '" + text + "'");
    }
    if (name == "precision") {
        const auto text = nb::cast<std::string>(nb::str(value));
        if (text != "accurate" && text != "fast")
            throw kiln::Error(KILN_ERROR_VALUE, "precision is accurate or fast, not '" + text + "'");
        options.precision = text == "fast" ? kiln::fast : kiln::accurate;
    }
    return true;
}

kiln::Value borrowed_or_converted(nb::handle argument, Placement& placement) {
    kiln::Value value = borrow_array(argument, placement);
    return value.is_none() ? from_python(argument, placement) : std::move(value);
}

constexpr std::size_t most_plain_arguments = 8;

// With a few arguments and no names, nothing of a Call is needed, and nothing goes on the heap.
nb::object run_plainly(const kiln::Value& function, const nb::tuple& given) {
    const Cleanup cleanup;
    Placement placement;
    std::array<kiln::Value, most_plain_arguments> values;
    for (std::size_t at = 0; at < given.size(); ++at)
        values[at] = borrowed_or_converted(PyTuple_GET_ITEM(given.ptr(), at), placement);
    const std::string device = placement.device();
    const kiln_options options{sizeof options, device.empty() ? nullptr : device.c_str()};
    const kiln_arguments arguments{sizeof arguments, given.size(), kiln::handles_of(values.data())};
    return released(
        [&] { return kiln::Value::from(kiln_call, runtime().handle(), function.handle(), &arguments, &options); });
}

nb::object run_formula(nb::handle self, nb::handle positional, nb::handle named) {
    if (!nb::inst_ready(self)) throw kiln::Error(KILN_ERROR_TYPE, "this Function's __init__ has not been called");
    const kiln::Value& formula = nb::inst_ptr<Formula>(self)->function;
    if (const auto given = nb::borrow<nb::tuple>(positional); !named && given.size() <= most_plain_arguments)
        return run_plainly(formula, given);
    Call call(positional, named, true);
    const kiln::Function function({std::shared_ptr<void>(), runtime().handle()}, formula, std::move(call.options));
    nb::object result = released([&] { return function.call(call.arguments); });
    return call.out ? call.out : result;
}

}  // namespace

// Never destroyed: at exit, its values may outlive the interpreter.
const kiln::Runtime& runtime() {
    static const auto* shared = started_runtime =
        new kiln::Runtime({.on_warning = warn, .is_cancelled = is_interrupted});
    return *shared;
}

void settle_before_exit() {
    prepare_for_exit([] {
        if (started_runtime) runtime().cancel();
    });
    // In a forked child, the parent's GPU gives an error.
    if (started_runtime) kiln_error_free(kiln_synchronize(runtime().handle()));
}

void raise_in_python(const std::exception_ptr& thrown, void*) {
    try {
        std::rethrow_exception(thrown);
    } catch (const kiln::Error& error) {
        // Ctrl-C has set its own exception.
        if (error.kind == KILN_ERROR_CANCELLED && PyErr_Occurred()) return;
        if (error.kind == KILN_ERROR_CANCELLED && must_end_thread()) return PyErr_SetNone(PyExc_SystemExit);
        const nb::object made =
            nb::module_::import_("kiln._errors")
                .attr("make_error")(int(error.kind), nb::bytes(error.what()), error.line, error.column);
        PyErr_SetObject(made.type().ptr(), made.ptr());
    }
}

Call::Call(nb::handle positional, nb::handle named, bool runs_formula) {
    Placement placement;
    const auto given = nb::borrow<nb::tuple>(positional);
    arguments.positional.reserve(given.size());
    for (const nb::handle argument : given)
        arguments.positional.push_back(runs_formula ? borrowed_or_converted(argument, placement)
                                                    : from_python(argument, placement));
    PyObject *key = nullptr, *value = nullptr;
    for (Py_ssize_t at = 0; named && PyDict_Next(named.ptr(), &at, &key, &value);) {
        const auto name = nb::cast<std::string>(nb::handle(key));
        if (runs_formula && name == "out") {
            const kiln::Value arrays = from_python(value, placement, true);
            if (!arrays.is_none()) out = nb::borrow(value);
            arguments.out = arrays.kind() == KILN_KIND_TENSOR ? std::vector{arrays} : arrays.items();
        } else if (!set_option(options, name, value)) {
            arguments.named.emplace_back(name, from_python(value, placement));
        }
    }
    if (options.device.empty()) options.device = placement.device();
}

PyObject* call_formula(PyObject* self, PyObject* positional, PyObject* named) try {
    try {
        return run_formula(self, positional, named).release().ptr();
    } catch (const kiln::Error&) {
        raise_in_python(std::current_exception(), nullptr);
        return nullptr;
    }
} catch (nb::python_error& error) {
    error.restore();
    return nullptr;
} catch (const std::bad_alloc&) {
    return PyErr_NoMemory();
} catch (const std::exception& error) {
    return PyErr_Format(PyExc_RuntimeError, "%s", error.what());
}

}  // namespace binding

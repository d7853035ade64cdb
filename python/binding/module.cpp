// kiln._kiln: the calls that must be quick, over one runtime for the process.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <unistd.h>

#include <atomic>

#include "gil.hpp"
#include "values.hpp"

namespace binding {
namespace {

using namespace nb::literals;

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

// Runs `work` without the GIL.
template <class Work>
nb::object released(Work work) {
    const kiln::Value result = [&] {
        const WithoutGil free;
        return kiln::Value(work());
    }();
    return to_python(result);
}

// Declared first in a call, so that it ends after the call's arguments.
struct Cleanup {
    Cleanup() = default;
    Cleanup(const Cleanup&) = delete;
    ~Cleanup() {
        const nb::error_scope pending;
        release_finished_arrays();
    }
};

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

// Python's arguments, with the options and `out` taken out of the named ones.
struct Call {
    Call(const nb::args& positional, const nb::kwargs& named, bool takes_out) {
        Placement placement;
        for (const nb::handle argument : positional) arguments.positional.push_back(from_python(argument, placement));
        for (const auto [key, value] : named) {
            const auto name = nb::cast<std::string>(key);
            if (takes_out && name == "out") {
                const kiln::Value given = from_python(value, placement, true);
                if (!given.is_none()) out = nb::borrow(value);
                arguments.out = given.kind() == KILN_KIND_TENSOR ? std::vector{given} : given.items();
            } else if (!set_option(options, name, value)) {
                arguments.named.emplace_back(name, from_python(value, placement));
            }
        }
        if (options.device.empty()) options.device = placement.device();
    }

    Cleanup cleanup;
    kiln::Arguments arguments;
    kiln::Options options;
    nb::object out;
};

nb::object call_formula(const Formula& formula, const nb::args& positional, const nb::kwargs& named) {
    Call call(positional, named, true);
    nb::object result = released(
        [&] { return runtime().callable(formula.function).with(std::move(call.options)).call(call.arguments); });
    return call.out ? call.out : result;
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

nb::object to_numpy(nb::handle self, nb::handle dtype, nb::handle copy) {
    return nb::module_::import_("kiln._convert").attr("to_numpy")(self, dtype, copy);
}

nb::object offer_array(const Array& array, std::optional<std::intptr_t> stream, nb::handle max_version,
                       nb::handle device, std::optional<bool> copy) {
    kiln::Tensor tensor = array.tensor;
    std::string wanted = tensor.device();
    if (!device.is_none())
        wanted = nb::cast<int>(nb::int_(device[0])) == KILN_HOST ? "cpu"
                                                                 : "cuda:" + std::to_string(nb::cast<int>(device[1]));
    if (wanted != tensor.device() && copy == false)
        throw nb::buffer_error("the array is on another device, so it must be copied");
    {
        const WithoutGil free;
        if (wanted != tensor.device() || copy == true) tensor = runtime().copy(tensor, wanted);
        // DLPack's -1 asks for no ordering, and 1 is the stream that kiln uses.
        if (stream.value_or(0) > 1) kiln::check(kiln_order_before(tensor.handle(), reinterpret_cast<void*>(*stream)));
    }
    return export_array(tensor, !max_version.is_none() && nb::cast<int>(max_version[0]) >= 1);
}

void bind_array(nb::module_& module) {
    const auto item = [](nb::handle self) { return to_numpy(self, nb::none(), nb::none()).attr("item")(); };
    const auto number = [](const Array& array) {
        const WithoutGil free;
        return array.tensor.as_float();
    };
    nb::class_<Array>(module, "Array", "A result. numpy.asarray and each library's from_dlpack take it without a copy.")
        .def_prop_ro("shape",
                     [](const Array& array) {
                         nb::list extents;
                         for (const std::int64_t extent : array.tensor.shape()) extents.append(extent);
                         return nb::tuple(extents);
                     })
        .def_prop_ro("ndim", [](const Array& array) { return array.tensor.ndim(); })
        .def_prop_ro("size", [](const Array& array) { return array.tensor.size(); })
        .def_prop_ro("dtype", [](const Array& array) { return kiln_dtype_name(array.tensor.dtype()); })
        .def_prop_ro("device", [](const Array& array) { return array.tensor.device(); })
        .def("__dlpack__", offer_array, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
             "dl_device"_a = nb::none(), "copy"_a = nb::none())
        .def("__dlpack_device__",
             [](const Array& array) {
                 return nb::make_tuple(array.tensor.descriptor().device_type, array.tensor.descriptor().device_id);
             })
        .def("__array__", to_numpy, "dtype"_a = nb::none(), "copy"_a = nb::none())
        .def("item", item)
        .def("__float__", number)
        .def("__bool__", [=](nb::handle self) { return bool(nb::bool_(item(self))); })
        .def("__int__", [=](nb::handle self) { return nb::int_(item(self)); })
        .def("__len__",
             [](const Array& array) {
                 if (array.tensor.ndim() == 0) throw nb::type_error("an array with no axes has no length");
                 return array.tensor.shape()[0];
             })
        .def("__str__", [](const Array& array) { return array.tensor.to_string(); })
        .def("__repr__", [](const Array& array) {
            return "kiln.Array of " + std::string(kiln_dtype_name(array.tensor.dtype())) + " on " +
                   array.tensor.device() + "\n" + array.tensor.to_string();
        });
}

void bind_formula(nb::module_& module) {
    nb::class_<Formula>(module, "Formula")
        .def("__init__", [](Formula* self, const std::string& text,
                            const std::string& entry) { new (self) Formula{runtime().function(text, entry)}; })
        .def(nb::init<const Formula&>())
        .def_static("_from_file",
                    [](const std::filesystem::path& path, const std::string& entry) {
                        return Formula{runtime().function_from_file(path, entry)};
                    })
        .def_prop_ro("source", [](const Formula& formula) { return formula.function.to_string(); })
        .def_prop_ro(
            "parameters",
            [](const Formula& formula) {
                return to_python(kiln::Value::from(kiln_describe_function, formula.function.handle())["parameters"]);
            })
        .def("__call__", call_formula)
        .def(
            "check", [](const Formula& formula) { runtime().callable(formula.function).check(); },
            "Raises for an unknown name, without running anything.")
        .def(
            "explain",
            [](const Formula& formula, const nb::args& positional, const nb::kwargs& named) {
                const Call call(positional, named, false);
                return released(
                    [&] { return runtime().callable(formula.function).with(call.options).explain(call.arguments); });
            },
            "What this call would do: its steps, what it would store, and its kernels.");
}

}  // namespace
}  // namespace binding

NB_MODULE(_kiln, module) {
    using namespace binding;
    nb::register_exception_translator(raise_in_python);
    nb::set_leak_warnings(false);
    nb::module_::import_("atexit").attr("register")(nb::cpp_function(settle_before_exit));
    bind_array(module);
    bind_formula(module);
    module.attr("version") = kiln_version();
    module.def(
        "define",
        [](const std::string& name, const Formula* formula, bool replaces) {
            runtime().define(name, formula ? formula->function : kiln::Value(),
                             replaces ? kiln::BuiltIn::Replace : kiln::BuiltIn::Keep);
        },
        "name"_a, "formula"_a.none(), "replaces"_a);
    module.def("definitions", [] { return released([] { return runtime().definitions(); }); });
    module.def("kernel", [](const std::string& name, nb::handle declaration) {
        Placement ignored;
        return to_python(runtime().kernel(name, from_python(declaration, ignored)));
    });
    module.def("call_op", [](const std::string& op, const nb::kwargs& named) {
        const Call call(nb::args(), named, false);
        return released([&] { return runtime().call(op, call.arguments.named, call.options); });
    });
    module.def("run", [](const std::filesystem::path& pipeline, const std::filesystem::path& out,
                         const nb::dict& params, const nb::kwargs& named) {
        const Call call(nb::args(), named, false);
        if (!call.arguments.named.empty())
            throw kiln::Error(KILN_ERROR_TYPE,
                              "'" + call.arguments.named[0].first + "' is not an option; params go in `params`");
        Placement ignored;
        const kiln::Fields overrides = from_python(params, ignored).fields();
        return released([&] { return runtime().run(pipeline, {overrides, out, call.options}); });
    });
    module.def("load", [](const std::filesystem::path& path, const nb::dict& given) {
        Placement ignored;
        const kiln::Fields options = from_python(given, ignored).fields();
        if (given.contains("map"))
            throw kiln::Error(KILN_ERROR_VALUE, "to map a file in Python, use numpy.load with mmap_mode");
        return released([&] { return runtime().load(path, options); });
    });
    module.def("save", [](const std::filesystem::path& path, nb::handle object) {
        const Cleanup cleanup;
        Placement ignored;
        const kiln::Value value = from_python(object, ignored);
        const WithoutGil free;
        runtime().save(path, value);
    });
    module.def("plugins", [] { return released([] { return runtime().plugins(); }); });
    module.def("diagnose", [] { return released([] { return runtime().diagnose(); }); });
    module.def("stats", [](bool reset) { return released([=] { return runtime().stats(reset); }); });
    module.def("cancel", [] { runtime().cancel(); });
    module.def("synchronize", [] { runtime().synchronize(); }, nb::call_guard<WithoutGil>());
}

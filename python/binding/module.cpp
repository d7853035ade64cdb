// kiln._kiln: the calls that must be quick, over one runtime for the process.

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "calls.hpp"

namespace binding {
namespace {

using namespace nb::literals;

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
    nb::class_<Array>(module, "Array", "A result. numpy.asarray and each library's from_dlpack take it without a copy.",
                      nb::is_final(), nb::pooled())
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
    static const std::array<PyType_Slot, 2> slots{{{Py_tp_call, reinterpret_cast<void*>(call_formula)}}};
    nb::class_<Formula>(module, "Formula", nb::type_slots(slots.data()))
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
        .def(
            "check", [](const Formula& formula) { runtime().callable(formula.function).check(); },
            "Raises for an unknown name, without running anything.")
        .def(
            "explain",
            [](const Formula& formula, const nb::args& positional, const nb::kwargs& named) {
                const Call call(positional, named);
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
        const Call call(nb::args(), named);
        return released([&] { return runtime().call(op, call.arguments.named, call.options); });
    });
    module.def("run", [](const std::filesystem::path& pipeline, const std::filesystem::path& out,
                         const nb::dict& params, const nb::kwargs& named) {
        const Call call(nb::args(), named);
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

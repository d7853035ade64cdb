// The C interface's runtimes, formulas, plugins and pipelines.

#include "runtime/abi/boundary.hpp"
#include "runtime/calls/explain.hpp"
#include "runtime/calls/raw_kernels.hpp"
#include "runtime/devices.hpp"
#include "runtime/pipeline/pipeline.hpp"

using namespace kiln;
using namespace kiln::runtime;

namespace {

// Stands in for a GPU that is not there: an H100.
constexpr jit::Target assumed_gpu{
    .gpu = true,
    .facts = {.capability = 90, .multiprocessors = 132, .shared_bytes = 227 << 10, .cache_bytes = 50 << 20}};

Options options_of(const kiln_options* given) {
    const kiln_options c = sized(given);
    Options options{.device = c.device ? &device_named(c.device) : nullptr,
                    .threads = c.threads,
                    .stream = c.stream,
                    .timeout = checked_timeout(c.timeout)};
    if (c.dtype != KILN_NO_DTYPE && kind_of(options.dtype.emplace(from_c(c.dtype))) != expr::Floating)
        fail(ErrorKind::Value, "the dtype option is float16, bfloat16, float32 or float64, not {}",
             name_of(*options.dtype));
    if (c.precision != KILN_DEFAULT_PRECISION) options.fast = c.precision == KILN_FAST;
    if (c.has_seed) options.seed = c.seed;
    return options;
}

Request request_of(kiln_value* function, const kiln_arguments* given) {
    const kiln_arguments c = sized(given);
    return {function, {c.values, c.count}, c.names, {c.outputs, c.output_count}};
}

Value run_together(kiln_runtime& runtime, PipelineRun run, const kiln_options* options) {
    return runtime.together(sized(options).timeout, [&] {
        run.options = options_of(options);
        return run_pipeline(runtime, run);
    });
}

}  // namespace

kiln_error* kiln_runtime_create(const kiln_config* config, kiln_runtime** result) {
    return guarded([&] { *result = new kiln_runtime(sized(config)); });
}

kiln_error* kiln_scope_create(kiln_runtime* runtime, const kiln_limits* limits, kiln_runtime** result) {
    return guarded([&] { *result = new kiln_runtime(*runtime, sized(limits)); });
}

void kiln_runtime_destroy(kiln_runtime* runtime) { delete runtime; }
void kiln_cancel(kiln_runtime* runtime) { ++runtime->limits.cancels; }

int kiln_rank(const kiln_runtime* runtime) { return runtime->ranks.rank(); }
int kiln_rank_count(const kiln_runtime* runtime) { return runtime->ranks.size(); }

kiln_error* kiln_all_reduce(kiln_runtime* runtime, kiln_value* own, kiln_value** result) {
    return giving(result, [&] { return runtime->ranks.all_reduce(own); });
}

kiln_error* kiln_gather(kiln_runtime* runtime, kiln_value* own, kiln_value** result) {
    return giving(result, [&] { return make_list(runtime->ranks.gather(own)); });
}

kiln_error* kiln_agree(kiln_runtime* runtime, kiln_error* own) {
    return guarded([&] { runtime->ranks.agree(taken_over(own)); });
}

kiln_error* kiln_synchronize(kiln_runtime* runtime) {
    return guarded([&] {
        if (!runtime->host) runtime->engine.settle();
        runtime->synchronize();
    });
}

kiln_error* kiln_copy(kiln_runtime* runtime, kiln_value* tensor, const char* device, kiln_value** result) {
    return giving(result, [&] {
        Device& to = runtime->device({.device = device ? &device_named(device) : nullptr});
        const Tensor& source = as_tensor(tensor);
        const Device::Charging charging(to, runtime->limits.ledger);
        if (!share_memory(*source.device, to)) return make_tensor(source.on(to));
        if (!source.is_dense() || source.is_unordered_for(to))
            return runtime->call({runtime->engine.function({"copy", "lambda x: x"}).get(), {&tensor, 1}},
                                 {.device = &to});
        Tensor copy = Tensor::empty(to, source.dtype, source.shape());
        const Device::Visit visit(to);
        if (source.size() > 0) to.copy(copy.data, source.data, source.bytes());
        return make_tensor(std::move(copy));
    });
}

kiln_error* kiln_stats(kiln_runtime* runtime, int reset, kiln_value** result) {
    return giving(result, [&] { return runtime->stats(reset != 0); });
}

kiln_error* kiln_diagnose(kiln_runtime*, kiln_value** result) {
    return giving(result, [&] {
        std::vector<Finding> findings = survey_machine();
        const fs::path cache = jit::DiskCache::default_folder();
        findings.push_back(
            {"kernel cache", !cache.empty(), cache.empty() ? "set HOME or KILN_CACHE_DIR" : cache.string()});
        Values all;
        for (const Finding& found : findings)
            all.push_back(make_record({{"name", make_string(found.name)},
                                       {"found", make_bool(found.found)},
                                       {"detail", make_string(found.detail)}}));
        return make_list(std::move(all));
    });
}

kiln_error* kiln_function(kiln_runtime* runtime, const char* text, size_t length, const char* entry,
                          kiln_value** result) {
    return giving(result,
                  [&] { return runtime->engine.function({"formula", {text, text + length}}, entry ? entry : ""); });
}

kiln_error* kiln_function_from_file(kiln_runtime* runtime, const char* path, const char* entry, kiln_value** result) {
    return giving(result, [&] { return runtime->engine.function(read_source(path), entry ? entry : ""); });
}

int kiln_is_definition(const kiln_value* function) {
    return kiln_kind_of(function) == KILN_KIND_FUNCTION && !function->text.empty();
}

kiln_error* kiln_describe_function(kiln_value* function, kiln_value** result) {
    return giving(result, [&] { return describe_function(function); });
}

kiln_error* kiln_kernel(kiln_runtime* runtime, const char* name, kiln_value* declaration, kiln_value** result) {
    return giving(result, [&] {
        runtime->require_trust("a raw kernel");
        const std::string text =
            kiln_kind_of(declaration) == KILN_KIND_STRING ? declaration->text : to_json(declaration);
        return read_kernel(name, Yaml::parse({std::string("the declaration of ") + name, text}), {});
    });
}

kiln_error* kiln_define(kiln_runtime* runtime, const char* name, kiln_value* function, int replaces_built_in) {
    return guarded([&] { runtime->registry.define(name, function, replaces_built_in != 0); });
}

kiln_error* kiln_definitions(kiln_runtime* runtime, kiln_value** result) {
    return giving(result, [&] {
        Fields all;
        for (const std::string& name : runtime->registry.names())
            if (Value function = runtime->registry.find(name)) all.emplace_back(name, std::move(function));
        return make_record(std::move(all));
    });
}

kiln_error* kiln_bind(kiln_runtime* runtime, kiln_value* function, kiln_value** result) {
    return giving(result, [&] { return bind_names(function, runtime->engine.vocabulary()); });
}

kiln_error* kiln_call(kiln_runtime* runtime, kiln_value* function, const kiln_arguments* arguments,
                      const kiln_options* options, kiln_value** result) {
    return giving(result, [&] { return runtime->call(request_of(function, arguments), options_of(options)); });
}

kiln_error* kiln_explain(kiln_runtime* runtime, kiln_value* function, const kiln_arguments* arguments,
                         const kiln_options* options, kiln_value** result) {
    return giving(result, [&] {
        const Limited limited(runtime->limits, checked_timeout(sized(options).timeout));
        kiln_options c = sized(options);
        const std::string name = c.device ? c.device : runtime->device_name();
        check_device_name(name);
        const bool is_there = finding(name, [&] { return device_named(name).name; }).found;
        c = {sizeof c, is_there ? name.c_str() : "cpu", c.dtype, c.precision, c.threads, c.has_seed, c.seed, c.stream};
        const Options own = options_of(&c);
        return explain(
            runtime->engine.plan(request_of(function, arguments), own, is_there ? own.device->target : assumed_gpu),
            is_there ? own.device->name : name + " (there is none here, so an H100 is assumed)");
    });
}

kiln_error* kiln_load(kiln_runtime* runtime, const char* path, kiln_value* options, kiln_value** result) {
    return giving(result, [&] {
        if (!runtime) return load(path, nullptr, options);
        kiln_runtime& trusted = runtime->host ? *runtime->host : *runtime;
        const Limited limited(trusted.limits);
        return load(path, &trusted, options);
    });
}

kiln_error* kiln_read_text(const char* path, kiln_value** result) {
    return giving(result, [&] { return make_string(read_utf8(path)); });
}

kiln_error* kiln_save(kiln_runtime* runtime, size_t count, const char* const* paths, kiln_value* const* values) {
    return guarded([&] {
        Fields files;
        for (size_t i = 0; i < count; ++i) files.emplace_back(paths[i], values[i]);
        save(files, runtime && runtime->host ? runtime->host : runtime);
    });
}

kiln_error* kiln_plugins(kiln_runtime* runtime, kiln_value** result) {
    return giving(result, [&] { return runtime->plugins->describe(); });
}

kiln_error* kiln_call_op(kiln_runtime* runtime, const char* name, kiln_value* inputs, const kiln_options* options,
                         kiln_value** result) {
    return giving(result, [&] {
        return runtime->together(sized(options).timeout,
                                 [&] { return runtime->call_op(name, inputs, options_of(options)); });
    });
}

kiln_error* kiln_run(kiln_runtime* runtime, const char* path, kiln_value* params, const char* output_folder,
                     const kiln_options* options, kiln_value** result) {
    return giving(result, [&] {
        return find_field(run_together(*runtime, {path, params, output_folder ? output_folder : ""}, options),
                          "printed");
    });
}

kiln_error* kiln_run_in_detail(kiln_runtime* runtime, const char* path, kiln_value* params, const char* output_folder,
                               const kiln_options* options, kiln_value** result) {
    return giving(result, [&] {
        return run_together(*runtime, {path, params, output_folder ? output_folder : "", {}, true}, options);
    });
}

kiln_error* kiln_check(kiln_runtime* runtime, const char* path, kiln_value* params, const char* output_folder) {
    return guarded([&] { check_pipeline(*runtime, {path, params, output_folder ? output_folder : "", {}}); });
}

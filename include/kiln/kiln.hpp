#pragma once

// The C++ interface of kiln: a header over kiln.h.

#include <chrono>
#include <functional>
#include <kiln/value.hpp>
#include <optional>

namespace kiln {

using Precision = kiln_precision;
inline constexpr Precision accurate = KILN_ACCURATE, fast = KILN_FAST;

// See kiln_options.
struct Options {
    std::string device = {};
    DType dtype = KILN_NO_DTYPE;
    Precision precision = KILN_DEFAULT_PRECISION;
    std::optional<std::uint64_t> seed = {};
    std::uint64_t stream = 0;
    int threads = 0;
    std::chrono::duration<double> timeout = {};

    kiln_options to_c() const {
        return {sizeof(kiln_options),
                device.empty() ? nullptr : device.c_str(),
                dtype,
                precision,
                threads,
                seed.has_value(),
                seed.value_or(0),
                stream,
                timeout.count()};
    }
};

// See kiln_config.
struct Config {
    std::string device = {};
    std::vector<std::string> plugin_paths = {};
    std::function<void(std::string_view text)> on_warning = {};
    // Returns false to cancel.
    std::function<bool(std::string_view task, double fraction)> on_progress = {};
    void* cuda_stream = nullptr;
    bool profiles = false;
    bool joins_ranks = false;
    std::function<bool()> is_cancelled = {};
};

// See kiln_limits.
struct Limits {
    std::vector<std::string> allow = {"*"};
    std::size_t max_bytes = 0;
    std::chrono::duration<double> timeout = {};
};

enum class BuiltIn : std::uint8_t { Keep, Replace };

struct Arguments {
    std::vector<Value> positional = {};
    Fields named = {};
    // Row-major tensors to write the call's arrays into.
    std::vector<Value> out = {};
};

// A formula that can be called. It keeps its runtime alive.
class Function : public Value {
public:
    Function(std::shared_ptr<kiln_runtime> runtime, Value function, Options options = {})
        : Value(std::move(function)), runtime_(std::move(runtime)), options_(std::move(options)) {}

    Function with(Options options) const { return {runtime_, *this, std::move(options)}; }

    template <std::convertible_to<Value>... Args>
    Value operator()(const Args&... args) const {
        // Those that are Values already are not copied.
        return [this](const auto&... values) {
            const std::array<kiln_value*, sizeof...(Args)> handles{values.handle()...};
            return invoke(kiln_call, {sizeof(kiln_arguments), handles.size(), handles.data(), nullptr, 0, nullptr});
        }(static_cast<const Value&>(args)...);
    }
    Value call(const Arguments& arguments) const { return invoke_with(kiln_call, arguments); }
    Value explain(const Arguments& arguments) const { return invoke_with(kiln_explain, arguments); }
    // Whether it is a lambda or a def, as against an expression.
    bool is_definition() const { return kiln_is_definition(handle()) != 0; }
    // Throws for an unknown name, without running anything.
    void check() const { bound(); }
    // With what its names mean now.
    Function bound() const { return {runtime_, from(kiln_bind, runtime_.get(), handle()), options_}; }
    std::string source() const { return from(kiln_describe_function, handle())["source"].as_string(); }
    std::vector<std::string> parameters() const {
        return from(kiln_describe_function, handle())["parameters"].to_strings();
    }
    // Those with a default.
    std::vector<std::string> optional_parameters() const {
        return from(kiln_describe_function, handle())["optional"].to_strings();
    }

private:
    using Entry = decltype(&kiln_call);

    Value invoke(Entry entry, const kiln_arguments& arguments) const {
        const kiln_options options = options_.to_c();
        return from(entry, runtime_.get(), handle(), &arguments, &options);
    }

    Value invoke_with(Entry entry, const Arguments& arguments) const {
        const auto* positional = handles_of(arguments.positional.data());
        if (arguments.named.empty())
            return invoke(entry, {sizeof(kiln_arguments), arguments.positional.size(), positional, nullptr,
                                  arguments.out.size(), handles_of(arguments.out.data())});
        FieldArrays all(arguments.named);
        all.values.insert(all.values.begin(), positional, positional + arguments.positional.size());
        all.names.insert(all.names.begin(), arguments.positional.size(), nullptr);
        return invoke(entry, {sizeof(kiln_arguments), all.values.size(), all.values.data(), all.names.data(),
                              arguments.out.size(), handles_of(arguments.out.data())});
    }

    std::shared_ptr<kiln_runtime> runtime_;
    Options options_;
};

struct RunOptions {
    // Overrides of the pipeline's params.
    Fields params = {};
    std::filesystem::path out = {};
    Options options = {};
};

// The items from `first` up to `last`.
struct Share {
    std::int64_t first = 0, last = 0;

    std::int64_t count() const { return last - first; }
};

// Copies of a Runtime are the same runtime, and threads may share it.
class Runtime {
public:
    Runtime() : Runtime(Config{}) {}
    explicit Runtime(Config config) {
        const auto listener = std::make_shared<Config>(std::move(config));
        std::vector<const char*> paths;
        paths.reserve(listener->plugin_paths.size());
        for (const std::string& path : listener->plugin_paths) paths.push_back(path.c_str());
        const auto warn = [](void* own, const char* text) { static_cast<Config*>(own)->on_warning(text); };
        const auto report = [](void* own, const char* task, double fraction) {
            return int(!static_cast<Config*>(own)->on_progress(task, fraction));
        };
        const auto ask = [](void* own) { return int(static_cast<Config*>(own)->is_cancelled()); };
        const kiln_config c{sizeof(kiln_config),
                            listener->device.empty() ? nullptr : listener->device.c_str(),
                            paths.size(),
                            paths.data(),
                            listener.get(),
                            listener->on_warning ? +warn : nullptr,
                            listener->on_progress ? +report : nullptr,
                            listener->cuda_stream,
                            listener->profiles,
                            listener->joins_ranks,
                            listener->is_cancelled ? +ask : nullptr};
        kiln_runtime* created = nullptr;
        check(kiln_runtime_create(&c, &created));
        handle_.reset(created, [listener](kiln_runtime* runtime) { kiln_runtime_destroy(runtime); });
    }

    // A view of a runtime that someone else owns.
    static Runtime borrow(kiln_runtime* runtime) {
        return {std::shared_ptr<kiln_runtime>(std::shared_ptr<void>(), runtime), Borrowed{}};
    }
    Runtime scope(const Limits& limits = {}) const {
        std::vector<const char*> allow;
        for (const std::string& name : limits.allow) allow.push_back(name.c_str());
        const kiln_limits c{sizeof(kiln_limits), allow.size(), allow.data(), limits.max_bytes, limits.timeout.count()};
        kiln_runtime* created = nullptr;
        check(kiln_scope_create(handle(), &c, &created));
        return {
            std::shared_ptr<kiln_runtime>(created, [host = handle_](kiln_runtime* own) { kiln_runtime_destroy(own); }),
            Borrowed{}};
    }
    kiln_runtime* handle() const { return handle_.get(); }

    Function function(std::string_view text, const std::string& entry = {}) const {
        return {handle_, Value::from(kiln_function, handle(), text.data(), text.size(),
                                     entry.empty() ? nullptr : entry.c_str())};
    }
    Function function_from_file(const std::filesystem::path& path, const std::string& entry = {}) const {
        return {handle_,
                Value::from(kiln_function_from_file, handle(), path.c_str(), entry.empty() ? nullptr : entry.c_str())};
    }
    // A function that came as a value, such as a field of a model.
    Function callable(Value function) const { return {handle_, std::move(function)}; }

    Value eval(std::string_view text, Fields names = {}, Options options = {}) const {
        return function(text).with(std::move(options)).call({.named = std::move(names)});
    }
    Function kernel(const std::string& name, const Value& declaration) const {
        return {handle_, Value::from(kiln_kernel, handle(), name.c_str(), declaration.handle())};
    }
    // `formula` is a function or its text; none removes the name.
    void define(const std::string& name, const Value& formula, BuiltIn built_in = BuiltIn::Keep) const {
        const Value parsed = formula.kind() == KILN_KIND_STRING ? Value(function(formula.as_string())) : formula;
        check(kiln_define(handle(), name.c_str(), parsed.handle(), built_in == BuiltIn::Replace));
    }
    // A record of functions, by name.
    Value definitions() const { return Value::from(kiln_definitions, handle()); }

    // As kiln::load and kiln::save, with the plugins' formats too.
    Value load(const std::filesystem::path& path, const Fields& options = {}) const {
        return Value::from(kiln_load, handle(), path.c_str(), record(options).handle());
    }
    void save(const std::filesystem::path& path, const Value& value) const {
        kiln::save({{path.string(), value}}, handle());
    }

    // Copies elements to the runtime's device; with no shape they make a vector.
    template <class T>
    Tensor tensor(const std::vector<T>& elements, const Shape& shape = {}) const {
        return copy(view_of(elements, shape));
    }
    template <class T>
    Tensor wrap(T* data, const Shape& shape, const Shape& strides = {}, int gpu = -1) const {
        return kiln::wrap(data, shape, strides, gpu);
    }
    Tensor copy(const Value& tensor, const std::string& device = {}) const {
        return Tensor(Value::from(kiln_copy, handle(), tensor.handle(), device.empty() ? nullptr : device.c_str()));
    }

    Value call(const std::string& op, const Fields& inputs, const Options& options = {}) const {
        const kiln_options c = options.to_c();
        return Value::from(kiln_call_op, handle(), op.c_str(), record(inputs).handle(), &c);
    }
    // Gives a record of what the pipeline prints.
    Value run(const std::filesystem::path& pipeline, const RunOptions& with = {}) const {
        return run_by(kiln_run, pipeline, with);
    }
    Value run_in_detail(const std::filesystem::path& pipeline, const RunOptions& with = {}) const {
        return run_by(kiln_run_in_detail, pipeline, with);
    }
    // Throws for all that is wrong with it, without running anything.
    void check_pipeline(const std::filesystem::path& pipeline, const RunOptions& with = {}) const {
        check(kiln_check(handle(), pipeline.c_str(), record(with.params).handle(), with.out.c_str()));
    }

    Value plugins() const { return Value::from(kiln_plugins, handle()); }
    Value diagnose() const { return Value::from(kiln_diagnose, handle()); }
    Value stats(bool reset = false) const { return Value::from(kiln_stats, handle(), int(reset)); }
    std::string device() const { return stats()["device"].as_string(); }
    void synchronize() const { check(kiln_synchronize(handle())); }
    void cancel() const noexcept { kiln_cancel(handle()); }

    // See kiln_rank and the functions after it.
    int rank() const { return kiln_rank(handle()); }
    int rank_count() const { return kiln_rank_count(handle()); }
    Value all_reduce(const Value& own) const { return Value::from(kiln_all_reduce, handle(), own.handle()); }
    std::vector<Value> gather(const Value& own) const {
        return Value::from(kiln_gather, handle(), own.handle()).items();
    }
    // This rank's part of `count` items. The first ranks have any that are left over, and the last may have none.
    Share share_of(std::int64_t count) const {
        const std::int64_t each = count / rank_count(), over = count % rank_count();
        const auto start = [&](std::int64_t rank) { return rank * each + std::min(rank, over); };
        return {start(rank()), start(rank() + 1)};
    }

private:
    struct Borrowed {};
    Runtime(std::shared_ptr<kiln_runtime> handle, Borrowed) : handle_(std::move(handle)) {}

    Value run_by(decltype(&kiln_run) entry, const std::filesystem::path& pipeline, const RunOptions& with) const {
        const kiln_options c = with.options.to_c();
        return Value::from(entry, handle(), pipeline.c_str(), record(with.params).handle(), with.out.c_str(), &c);
    }

    std::shared_ptr<kiln_runtime> handle_;
};

}  // namespace kiln

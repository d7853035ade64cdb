#pragma once

// For writing a plugin in C++; docs/plugins.md walks through one. Errors are thrown as usual.
//
//     struct Mine : kiln::Plugin {
//         using Plugin::Plugin;
//         kiln::Value fit(kiln::Context& run, const kiln::Value& inputs) const;
//         static constexpr kiln::Op<Mine> ops[] = {{"fit", &Mine::fit}};
//     };
//     KILN_PLUGIN(Mine)

#include <kiln/kiln.hpp>
#include <map>
#include <mutex>
#include <sstream>

namespace kiln {

// Joins text and numbers, in any locale. A Shape is written as NumPy writes it.
template <class... Parts>
std::string text(const Parts&... parts) {
    std::ostringstream out;
    out.imbue(std::locale::classic());
    const auto write = [&]<class Part>(const Part& part) {
        if constexpr (std::same_as<Part, Shape>) {
            for (std::size_t axis = 0; axis < part.size(); ++axis) out << (axis == 0 ? "(" : ", ") << part[axis];
            out << (part.empty() ? "()" : part.size() == 1 ? ",)" : ")");
        } else {
            out << part;
        }
    };
    (write(parts), ...);
    return out.str();
}

// Such as "[2, 0]", for a position among an array's elements in row-major order; "" if it has no axes.
inline std::string index_text(std::int64_t position, const Shape& shape) {
    std::string index;
    for (std::size_t axis = shape.size(); axis-- > 1; position /= shape[axis])
        index = text(", ", position % shape[axis], index);
    return shape.empty() ? "" : text("[", position, index, "]");
}

// Refuses an op's input, with a message that `text` makes.
template <class... Parts>
void require(bool holds, const Parts&... parts) {
    if (!holds) throw Error(KILN_ERROR_VALUE, text(parts...));
}

// The `kind` of a record that an op gave, or "" for any other value.
inline std::string kind_of(const Value& model) {
    return model.get("kind").kind() == KILN_KIND_STRING ? model["kind"].as_string() : "";
}

// Refuses a record from a later release than the plugin's. `name` starts the message.
inline void require_version(const Value& model, std::int64_t newest, const std::string& name) {
    const std::int64_t version = model["version"].as_int();
    require(version >= 1 && version <= newest, name, " has version ", version, ", and this kiln reads up to version ",
            newest, "; use a newer kiln");
}

// Takes the first line off `rest`, and gives it without its LF, CRLF or CR.
inline std::string_view take_line(std::string_view& rest) {
    const auto end = std::ranges::find_if(rest, [](char letter) { return letter == '\n' || letter == '\r'; });
    const std::string_view line(rest.begin(), end);
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : !rest.empty());
    return line;
}

// The dtype in which to work on data of `dtype`. Sixteen bits are too few for sums.
inline DType working_dtype(DType dtype) { return dtype >= float16 && dtype <= float32 ? float32 : float64; }

// The same for the dtype that the caller has asked for, or else for the widest real array among the inputs. Integers
// and plain numbers follow any floats that are beside them.
inline DType working_dtype(DType asked, const std::vector<Value>& inputs) {
    DType widest = boolean;
    for (const Value& input : inputs)
        if (input.is_array() && !input.shape().empty() && is_floating(input.dtype()))
            widest = std::max(widest, input.dtype());
    return working_dtype(asked == KILN_NO_DTYPE ? widest : asked);
}

// What the caller of an op asked for, and the way back to it.
class Context {
public:
    explicit Context(const kiln_context& context)
        : runtime(Runtime::borrow(context.runtime)),
          options{context.options->device, context.options->dtype,  context.options->precision,
                  context.options->seed,   context.options->stream, context.options->threads},
          context_(context) {}

    // Calls a function with the op's options. Each call draws random numbers of its own.
    template <class... Args>
    Value operator()(const Function& function, const Args&... args) {
        constexpr std::uint64_t odd_step = 0x9e3779b97f4a7c15;
        options.stream += odd_step;
        return function.with(options)(args...);
    }
    bool is_on_gpu() const { return options.device != "cpu"; }
    // On the op's device, so that calls need not copy it there.
    Tensor resident(const Tensor& tensor) const {
        return tensor.device() == options.device ? tensor : runtime.copy(tensor, options.device);
    }
    // The same for all the arrays in lists and records.
    Value resident(const Value& value) const {
        if (value.kind() == KILN_KIND_TENSOR) return resident(value.tensor());
        Fields fields = value.kind() == KILN_KIND_RECORD ? value.fields() : Fields();
        for (auto& field : fields) field.second = resident(field.second);
        if (value.kind() != KILN_KIND_LIST) return value.kind() == KILN_KIND_RECORD ? record(fields) : value;
        std::vector<Value> items = value.items();
        for (Value& item : items) item = resident(item);
        return list(items);
    }
    // A value of a map such as `params`, where text is a formula. Its errors start with `name`.
    Value evaluated(const Value& given, const std::string& name) {
        if (given.kind() != KILN_KIND_STRING) return given;
        try {
            return (*this)(runtime.function(given.as_string()));
        } catch (const Error& error) {
            throw Error(error.kind, name + ": " + error.what());
        }
    }
    void warn(const std::string& message) const { context_.warn(context_.host, message.c_str()); }
    // Throws if the caller has cancelled.
    void progress(double fraction) const { check(context_.progress(context_.host, fraction)); }
    // Keeps the record that `state()` gives, if the caller has asked for checkpoints and one is due.
    template <class State>
    void checkpoint(State state) {
        int is_due = 0;
        if (context_.checkpoint) check(context_.is_checkpoint_due(context_.host, &is_due));
        if (is_due == 0) return;
        const std::uint64_t stream = options.stream;
        const Value kept = list({std::int64_t(stream), state()});
        options.stream = stream;
        check(context_.checkpoint(context_.host, kept.handle()));
    }
    // The state that was kept last, with its arrays on the host; or none. Random numbers go on from there too.
    Value resume() {
        if (!context_.resumed) return {};
        const Value kept = Value::adopt(kiln_retain(context_.resumed));
        options.stream = std::uint64_t(kept[0].as_int());
        return kept[1];
    }
    // On a GPU, the stream on which the op's work is ordered.
    void* cuda_stream() const { return context_.cuda_stream; }

    // The caller's, which may be a scope: it is the one that knows the names in the caller's formulas.
    Runtime runtime;
    Options options;

private:
    const kiln_context& context_;
};

// A plugin has one object for each runtime, and its ops may run on several threads at once.
struct Plugin {
    Plugin(Runtime runtime, std::filesystem::path folder) : runtime(std::move(runtime)), folder(std::move(folder)) {}

    // A def in one of the plugin's own files, which is read once.
    Function formula(const std::string& file, const std::string& name) const {
        const std::lock_guard lock(mutex_);
        const auto found = formulas_.find({file, name});
        if (found != formulas_.end()) return found->second;
        return formulas_.emplace(std::pair(file, name), runtime.function_from_file(folder / file, name)).first->second;
    }

    Runtime runtime;
    std::filesystem::path folder;

private:
    mutable std::mutex mutex_;
    mutable std::map<std::pair<std::string, std::string>, Function> formulas_;
};

// One call of an op, with its inputs and its plugin's formulas at hand.
struct Job {
    // Calls the def `name` of one of the plugin's files, as Context does.
    template <class... Args>
    Value operator()(const std::string& file, const std::string& name, const Args&... args) const {
        return run(plugin.formula(file, name), args...);
    }
    // Copies elements to the op's device; with no shape they make a vector.
    template <class T>
    Tensor array(const std::vector<T>& elements, const Shape& shape = {}) const {
        return run.runtime.copy(view_of(elements, shape), run.options.device);
    }
    // None if it was left out.
    Value input(const std::string& name) const { return inputs.get(name); }
    bool has(const std::string& name) const { return !input(name).is_none(); }

    const Plugin& plugin;
    Context& run;
    Value inputs;
    // For draws that must not depend on how many calls came before them.
    std::uint64_t first_stream = run.options.stream;
};

template <class Owner>
struct Op {
    const char* name;
    Value (Owner::*call)(Context&, const Value& inputs) const;
};

template <class Work>
kiln_error* without_exceptions(Work work) noexcept {
    try {
        work();
        return nullptr;
    } catch (const Error& error) {
        return kiln_error_create(error.kind, error.what(), error.line, error.column);
    } catch (const std::bad_alloc&) {
        return kiln_error_create(KILN_ERROR_MEMORY, "out of memory", 0, 0);
    } catch (const std::exception& error) {
        return kiln_error_create(KILN_ERROR_INTERNAL, error.what(), 0, 0);
    } catch (...) {
        return kiln_error_create(KILN_ERROR_INTERNAL, "it threw something that is not an exception", 0, 0);
    }
}

template <class Owner>
struct PluginEntry {
    static constexpr auto op_names = [] {
        std::array<const char*, std::size(Owner::ops) + 1> names{};
        for (std::size_t i = 0; i + 1 < names.size(); ++i) names[i] = Owner::ops[i].name;
        return names;
    }();

    static kiln_error* open(kiln_runtime* runtime, const char* folder, void** state) {
        return without_exceptions([&] { *state = new Owner(Runtime::borrow(runtime), folder); });
    }
    static void close(void* state) { delete static_cast<Owner*>(state); }
    static kiln_error* call(void* state, const char* name, const kiln_context* given, kiln_value* inputs,
                            kiln_value** outputs) {
        return without_exceptions([&] {
            Context context(*given);
            for (const Op<Owner>& op : Owner::ops)
                if (std::string_view(name) == op.name)
                    *outputs = (static_cast<const Owner*>(state)->*op.call)(context, Value::adopt(kiln_retain(inputs)))
                                   .release();
        });
    }

    static constexpr kiln_plugin value{KILN_ABI_VERSION, sizeof(kiln_plugin), open, close, call, op_names.data()};
};

}  // namespace kiln

#define KILN_PLUGIN(Owner) extern "C" KILN_API const kiln_plugin kiln_plugin_entry = kiln::PluginEntry<Owner>::value;

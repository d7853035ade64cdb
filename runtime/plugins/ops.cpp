// Calling a plugin's op, with what goes in and what comes out held to its manifest.

#include "runtime/abi/boundary.hpp"
#include "runtime/devices.hpp"
#include "runtime/plugins/checkpoint.hpp"
#include "runtime/runtime.hpp"

using namespace kiln;
using namespace kiln::runtime;

namespace {

// One call of an op, as its callbacks see it.
struct Caller {
    const kiln_runtime& runtime;
    const std::string& op;
    Checkpoint* file;

    static void warn(void* host, const char* text) {
        const auto& caller = *static_cast<Caller*>(host);
        kiln_error_free(guarded([&] { caller.runtime.warn(caller.op + ": " + text); }));
    }
    static kiln_error* progress(void* host, double fraction) {
        const auto& caller = *static_cast<Caller*>(host);
        return guarded([&] { caller.runtime.report_progress(caller.op, fraction); });
    }
    static kiln_error* is_checkpoint_due(void* host, int* is_due) {
        return guarded([&] { *is_due = static_cast<Caller*>(host)->file->is_due(); });
    }
    static kiln_error* checkpoint(void* host, kiln_value* state) {
        return guarded([&] { static_cast<Caller*>(host)->file->keep(state); });
    }
};

Value accept_inputs(kiln_runtime& runtime, const Signature& signature, const Value& inputs) {
    if (inputs && inputs->kind != KILN_KIND_RECORD)
        fail(ErrorKind::Type, "the inputs of {} must be a record, not {}", signature.name, describe(inputs));
    for (const auto& [given, value] : fields_of(inputs)) signature.input(given);
    const Vocabulary& vocabulary = runtime.engine.vocabulary();
    Fields accepted;
    for (const Port& port : signature.inputs) {
        Value value = find_field(inputs, port.name);
        if (!value && port.is_required()) fail(ErrorKind::Value, "{} needs the input '{}'", signature.name, port.name);
        if (value && port.type == Port::Type::Path) runtime.require_trust("a path");
        value = value ? port.accept(value) : port.fallback;
        value = map_leaves(value, [&](const Value& leaf) {
            const bool is_formula = port.type == Port::Type::Function && kind_of(leaf) == KILN_KIND_STRING &&
                                    (!port.is_choice(leaf->text) || vocabulary.find(leaf->text));
            if (is_formula) port.refuse_near_miss(leaf->text, vocabulary);
            if (!is_formula && kind_of(leaf) != KILN_KIND_FUNCTION) return leaf;
            return bind_names(is_formula ? runtime.engine.function({port.name, leaf->text}) : leaf, vocabulary);
        });
        accepted.emplace_back(port.name, std::move(value));
    }
    return make_record(std::move(accepted));
}

// A number that came as an array of no axes becomes a plain one.
Value accept_outputs(const Value& outputs, const Signature& signature) {
    if (kind_of(outputs) != KILN_KIND_RECORD) fail(ErrorKind::Plugin, "gave {}, not a record", describe(outputs));
    Values items = outputs->items;
    for (const Port& port : signature.outputs) {
        const Value value = find_field(outputs, port.name);
        if (!value && !port.optional) fail(ErrorKind::Plugin, "did not give its output '{}'", port.name);
        try {
            const Value accepted = value ? port.accept(value) : nullptr;
            if (is_number(accepted))
                items[std::ranges::find(outputs->names, port.name) - outputs->names.begin()] = accepted;
        } catch (const expr::Error& error) {
            fail(ErrorKind::Plugin, "gave the wrong output: {}", error.what());
        }
    }
    return make_container(KILN_KIND_RECORD, std::move(items), outputs->names);
}

}  // namespace

Value kiln_runtime::call_op(const std::string& name, const Value& inputs, Options options) {
    if (!registry.allows(name)) fail(ErrorKind::Name, "this scope does not allow {}", name);
    const Limited limited(limits);
    const Signature& signature = plugins->signature(name);
    const Value accepted = accept_inputs(*this, signature, inputs);
    if (!options.seed) std::tie(options.seed, options.is_seed_fresh) = std::pair(ranks.shared_seed(), true);
    const auto writes = [&](const Port& port) {
        return port.written && port.name != Checkpoint::path_input && find_field(accepted, port.name);
    };
    if (ranks.size() == 1 || std::ranges::none_of(signature.inputs, writes))
        return perform_op(name, inputs, accepted, options);
    // One rank writes the file.
    Value outputs;
    if (ranks.rank() == 0) {
        const Ranks::Alone alone(ranks);
        outputs = perform_op(name, inputs, accepted, options);
    }
    return ranks.gather(outputs)[0];
}

Value kiln_runtime::perform_op(const std::string& name, const Value& given_inputs, const Value& accepted,
                               Options options) {
    const Catalogue::Op op = plugins->open(name);
    std::optional<Checkpoint> file;
    if (op.signature.has_checkpoints && find_field(accepted, Checkpoint::path_input)) {
        file.emplace(op.signature, given_inputs, accepted, options, ranks);
        if (Value finished = file->outputs()) return finished;
    }
    const kiln_options given{sizeof(kiln_options),
                             device(options).name.c_str(),
                             options.dtype ? to_c(*options.dtype) : KILN_NO_DTYPE,
                             options.fast.value_or(false) ? KILN_FAST : KILN_ACCURATE,
                             options.threads,
                             1,
                             *options.seed,
                             derive_stream(options.stream, name)};
    Caller caller{*this, name, file ? &*file : nullptr};
    const kiln_context context{sizeof(kiln_context),
                               this,
                               &given,
                               &caller,
                               Caller::warn,
                               Caller::progress,
                               device(options).stream,
                               file ? file->state().get() : nullptr,
                               file ? Caller::is_checkpoint_due : nullptr,
                               file ? Caller::checkpoint : nullptr};
    const Device::Visit visit(device(options));
    const Device::Range range(device(options), name);
    kiln_value* returned = nullptr;
    kiln_error* const error =
        op.entry.call(op.state, name.substr(name.find('.') + 1).c_str(), &context, accepted.get(), &returned);
    if (error && error->kind == KILN_ERROR_INTERNAL)
        error->message = fmt::format("{}, of {}, failed: {}", name, op.library.string(), error->message);
    rethrow(error);
    try {
        Value outputs = accept_outputs(Value(returned, false), op.signature);
        if (file) file->finish(outputs);
        return outputs;
    } catch (const expr::Error& fault) {
        if (fault.kind != ErrorKind::Plugin) throw;
        fail(ErrorKind::Plugin, "{}, of {}, {}", name, op.library.string(), fault.what());
    }
}

bool kiln_runtime::handles(const std::string& extension, bool saving) {
    return !plugins->op_for(extension, saving).empty();
}

std::vector<std::string> kiln_runtime::option_names(const std::string& extension) {
    std::vector<std::string> names;
    for (const Port& port : plugins->signature(plugins->op_for(extension, false)).inputs)
        if (port.name != "path") names.push_back(port.name);
    return names;
}

Value kiln_runtime::load(const std::string& extension, const fs::path& path, const Value& options) {
    const Ranks::Alone alone(ranks);
    Fields inputs = fields_of(options);
    inputs.emplace_back("path", make_string(path));
    const Value outputs =
        call_op(plugins->op_for(extension, false), make_record(std::move(inputs)), {.device = &host_device()});
    return outputs->items.size() == 1 ? outputs->items[0] : outputs;
}

void kiln_runtime::save(const std::string& extension, const fs::path& path, const Value& value) {
    const Ranks::Alone alone(ranks);
    call_op(plugins->op_for(extension, true), make_record({{"path", make_string(path)}, {"value", value}}), {});
}

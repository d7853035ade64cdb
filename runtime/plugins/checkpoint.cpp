#include "runtime/plugins/checkpoint.hpp"

#include "runtime/plugins/digest.hpp"

namespace kiln::runtime {
namespace {

constexpr std::int64_t checkpoint_version = 1;

// For each input, so that an error can name the one that differs.
Value digests_of(const Signature& op, const Value& inputs, const Options& options, Ranks& ranks) {
    Fields digests;
    for (const Port& port : op.inputs) {
        const Value value = find_field(inputs, port.name);
        if (!value || port.written || port.name == Checkpoint::interval_input) continue;
        digests.emplace_back(port.name, make_int(port.type == Port::Type::Path ? digest_of_file(value->text, ranks)
                                                                               : digest_of(value, ranks)));
    }
    digests.emplace_back("dtype option", make_int(options.dtype ? int(*options.dtype) : -1));
    digests.emplace_back("precision", make_int(options.fast.value_or(false)));
    digests.emplace_back("step's name", make_int(std::int64_t(options.stream)));
    return make_record(std::move(digests));
}

bool is_text(const Value& value, std::string_view text) {
    return kind_of(value) == KILN_KIND_STRING && value->text == text;
}

[[noreturn]] void refuse_other_call(const std::string& difference) {
    fail(ErrorKind::Value, "is a checkpoint of a call with {}; to start again, delete it or name another file",
         difference);
}

}  // namespace

void Checkpoint::add_inputs(Signature& op) {
    for (const Port& port : op.inputs)
        if (port.name == path_input || port.name == interval_input)
            fail(ErrorKind::Name, "an op with checkpoints gets the input '{}' by itself", port.name);
    op.has_checkpoints = true;
    op.inputs.push_back({.name = std::string(path_input),
                         .type = Port::Type::Path,
                         .help = "A .npz to keep the work in. The same call goes on from there.",
                         .optional = true,
                         .written = true});
    op.inputs.push_back({.name = std::string(interval_input),
                         .type = Port::Type::Float,
                         .help = "Seconds between checkpoints.",
                         .fallback = make_float(60),
                         .least = 0});
}

Checkpoint::Checkpoint(const Signature& op, const Value& given, const Value& inputs, Options& options, Ranks& ranks)
    : ranks_(ranks),
      path_(as_string(find_field(inputs, path_input))),
      interval_(as_float(find_field(inputs, interval_input))) {
    if (path_.extension() != ".npz")
        throw expr::Error(ErrorKind::File, "a checkpoint's name ends in .npz").at(path_.string());
    // Only one rank needs to see the file.
    if (ranks.rank() == 0) check_saveable(path_);
    const Value found = ranks.gather(ranks.rank() == 0 && fs::exists(path_) ? load(path_) : nullptr)[0];
    call_ = {{"kind", make_string("checkpoint")},
             {"version", make_int(checkpoint_version)},
             {"op", make_string(op.name)},
             {"ranks", make_int(ranks.size())},
             {"digests", digests_of(op, inputs, options, ranks)}};
    if (found) expr::placing_errors(path_.string(), [&] { take_up(found, given, options); });
    call_.emplace_back("seed", make_int(std::int64_t(*options.seed)));
    kept_at_ = Clock::now();
}

void Checkpoint::take_up(const Value& found, const Value& given, Options& options) {
    const Value own = make_record(call_);
    if (found->kind != KILN_KIND_RECORD || !is_text(find_field(found, "kind"), "checkpoint"))
        fail(ErrorKind::File, "is there already, and is not a checkpoint");
    if (const std::int64_t version = as_int(find_field(found, "version")); version != checkpoint_version)
        fail(ErrorKind::File, "is a checkpoint of version {}, and this kiln reads version {}; use a newer kiln",
             version, checkpoint_version);
    if (const Value op = find_field(found, "op"); !is_text(op, find_field(own, "op")->text))
        refuse_other_call("the op " + as_string(op));
    if (const std::int64_t ranks = as_int(find_field(found, "ranks")); ranks != ranks_.size())
        refuse_other_call(fmt::format("{} rank{}", ranks, ranks == 1 ? "" : "s"));
    const Value theirs = find_field(found, "digests"), ours = find_field(own, "digests");
    for (const auto& [name, kept] : fields_of(theirs))
        if (const Value now = find_field(ours, name); !now || as_int(now) != as_int(kept))
            refuse_other_call("another " + name);
    // A default that the file lacks is of an input that the op has gained since.
    for (const auto& [name, unused] : fields_of(ours))
        if (!find_field(theirs, name) && find_field(given, name)) refuse_other_call("another " + name);
    const auto seed = std::uint64_t(as_int(find_field(found, "seed")));
    if (!options.is_seed_fresh && seed != *options.seed) refuse_other_call(fmt::format("the seed {}", seed));
    options.seed = seed;
    outputs_ = find_field(found, "outputs");
    const Value states = find_field(found, "states");
    if (!outputs_ && (kind_of(states) != KILN_KIND_LIST || std::ssize(states->items) != ranks_.size()))
        fail(ErrorKind::File, "has lost its states");
    if (!outputs_) state_ = states->items[ranks_.rank()];
}

bool Checkpoint::is_due() { return as_int(ranks_.gather(make_bool(Clock::now() - kept_at_ >= interval_))[0]) != 0; }
void Checkpoint::keep(const Value& state) { write("states", make_list(ranks_.gather(state))); }
void Checkpoint::finish(const Value& outputs) { write("outputs", outputs); }

void Checkpoint::write(const char* field, const Value& value) {
    Fields fields = call_;
    fields.emplace_back(field, value);
    if (ranks_.rank() == 0) save({{path_, make_record(std::move(fields))}});
    kept_at_ = Clock::now();
}

}  // namespace kiln::runtime

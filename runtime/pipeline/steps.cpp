#include "runtime/pipeline/steps.hpp"

#include <algorithm>
#include <ranges>

namespace kiln::runtime {
namespace {

using Kind = Entry::Kind;
using Form = expr::Expression::Kind;

constexpr std::size_t most_resident_bytes = std::size_t{1} << 30;

expr::Expression name_at(const std::string& name, const expr::Span& place) {
    return {.kind = Form::Name, .span = place, .text = name};
}

}  // namespace

void StepRunner::run(const std::function<bool(const Entry&)>& due,
                     const std::function<void(const std::string&, const std::function<void()>&)>& observe) {
    const std::vector<Entry>& entries = pipeline_.entries;
    // A value that was fused away at an earlier point of a sweep may be wanted now.
    std::vector<std::size_t> order;
    std::set<std::size_t> wanted;
    for (const std::size_t at : std::views::reverse(pipeline_.order)) {
        const auto is_known = [this](const std::string& name) { return values_.contains(name); };
        if (!due(entries[at]) && (!wanted.contains(at) || std::ranges::all_of(entries[at].names, is_known))) continue;
        order.push_back(at);
        wanted.insert(entries[at].needs.begin(), entries[at].needs.end());
        for (const std::string& name : entries[at].names) values_.erase(name);
    }
    std::ranges::reverse(order);

    for (std::size_t next = 0, end = 1; next < order.size(); next = end++) {
        const Entry& entry = entries[order[next]];
        runtime_.report_progress("the pipeline", double(next) / double(order.size()));
        while (can_fuse(entry) && end < order.size() && can_fuse(entries[order[end]]) &&
               entries[order[end]].axes == entry.axes)
            ++end;
        const Batch batch(&order[next], end - next);
        std::vector<std::string> names;
        for (const std::size_t at : batch)
            std::ranges::copy_if(entries[at].names, std::back_inserter(names),
                                 [](const std::string& name) { return name[0] != '#'; });
        const auto work = [&] {
            if (!can_fuse(entry)) return assign(entry, value_of(entry));
            for (auto& [name, value] : fields_of(runtime_.call({fused(batch, true).get()}, options_)))
                values_[name] = std::move(value);
        };
        const bool is_instant = entry.kind == Kind::Given || entry.kind == Kind::Function ||
                                (entry.kind == Kind::Formula && alias_of(entry.value));
        const std::string label =
            (names.empty() ? "results" : expr::join(names)) + (entry.kind == Kind::Op ? " (" + entry.target + ")" : "");
        expr::placing_errors(entry.place, [&] { is_instant ? work() : observe(label, work); });
    }
}

void StepRunner::rehearse(Faults& faults) {
    std::vector<std::size_t> sound;
    const auto trace = [&](Batch batch) {
        runtime_.engine.rehearse({fused(batch, false).get()}, options_,
                                 [this]() -> Device& { return runtime_.device(options_); });
    };
    // All at once. If that fails, halving finds the first that is at fault, and the rest are tried without it.
    for (std::set<std::size_t> faulty; faulty.size() < Faults::most_reported;) {
        std::set<std::size_t> given, typed;
        sound.clear();
        for (const std::size_t at : pipeline_.order) {
            const Entry& entry = pipeline_.entries[at];
            const bool is_plain = entry.kind == Kind::Given || entry.kind == Kind::Function;
            const auto is_met = [&](std::size_t need) { return (is_plain ? given : typed).contains(need); };
            if ((entry.axes & whole_sweep) != 0 || faulty.contains(at) || !std::ranges::all_of(entry.needs, is_met))
                continue;
            if (is_plain) {
                assign(entry, expr::placing_errors(entry.place, [&] { return value_of(entry); }));
                given.insert(at);
            } else if (entry.kind == Kind::Formula && entry.value->formula->program->statements.empty()) {
                sound.push_back(at);
            } else {
                continue;
            }
            typed.insert(at);
        }
        if (sound.empty() || Faults().attempt([&] { trace(sound); })) return;
        const std::size_t* first = std::partition_point(sound.data(), &sound.back(), [&](const std::size_t& last) {
            return Faults().attempt([&] { trace(Batch(sound).first(&last - sound.data() + 1)); });
        });
        faults.attempt([&] { trace(Batch(sound).first(first - sound.data() + 1)); });
        faulty.insert(*first);
    }
}

// A formula with statements of its own would leak their names into its neighbours. One that only names another value
// needs no kernel, and no copy.
bool StepRunner::can_fuse(const Entry& entry) const {
    return entry.kind == Kind::Formula && entry.value->formula->program->statements.empty() && !alias_of(entry.value);
}

const std::string* StepRunner::alias_of(const Value& formula) const {
    const expr::Program& program = *formula->formula->program;
    const bool is_name = program.statements.empty() && program.result.kind == Form::Name &&
                         pipeline_.owners.contains(program.result.text);
    return is_name ? &program.result.text : nullptr;
}

Value StepRunner::bound(const Value& function) const {
    Fields captures;
    for (const std::string& name : names_read(function, pipeline_.owners))
        captures.emplace_back(name, values_.at(name));
    return make_function(function->formula, function->text, std::move(captures));
}

Options StepRunner::options_for(const std::string& label) const {
    Options own = options_;
    own.stream = derive_stream(options_.stream, label);
    return own;
}

Value StepRunner::evaluate(const Value& formula, const std::string& label) {
    if (const std::string* name = alias_of(formula)) return values_.at(*name);
    // A field needs no copy either, and may be what no formula can give, such as a source of rows.
    const expr::Program& program = *formula->formula->program;
    const std::vector<std::string> path = expr::dotted_path(program.result);
    Value field =
        program.statements.empty() && !path.empty() && values_.contains(path[0]) ? values_.at(path[0]) : nullptr;
    for (std::size_t at = 1; field && at < path.size(); ++at)
        field = field->kind == KILN_KIND_RECORD ? find_field(field, path[at]) : nullptr;
    if (field) return field;
    return runtime_.call({bound(formula).get()}, options_for(label));
}

// A huge array stays in its file, for ops to take in batches; and so does any, where each rank takes its own rows.
Value StepRunner::loaded(const Entry& entry) {
    Fields options = fields_of(entry.value);
    if (fs::path(entry.target).extension() == ".npy" && !find_field(entry.value, "map"))
        options.emplace_back("map", make_bool(true));
    Value value = load(entry.target, &runtime_, make_record(std::move(options)));
    const bool moves = kind_of(value) == KILN_KIND_TENSOR && value->tensor.bytes() <= most_resident_bytes &&
                       runtime_.ranks.size() == 1;
    return moves ? make_tensor(value->tensor.on(runtime_.device(options_))) : value;
}

Value StepRunner::value_of(const Entry& entry) {
    const std::string label = expr::join(entry.names);
    switch (entry.kind) {
    case Kind::Given: return entry.value;
    case Kind::Function: return freeze(bound(entry.value), runtime_.engine.vocabulary());
    case Kind::Formula: return evaluate(entry.value, label);
    case Kind::Load: return loaded(entry);
    default: break;
    }
    Fields inputs;
    for (const Entry::Input& input : entry.inputs) {
        std::string own_label = label + ":" + input.port->name;
        const auto resolve = [&](const Value& leaf) {
            if (kind_of(leaf) != KILN_KIND_FUNCTION) return leaf;
            const bool is_wanted = input.port->type == Port::Type::Function || !leaf->text.empty();
            // Each formula of a map draws numbers of its own.
            return is_wanted && !alias_of(leaf) ? bound(leaf) : evaluate(leaf, own_label += '.');
        };
        inputs.emplace_back(input.port->name, expr::placing_errors(input.place, [&] {
                                return input.port->accept(map_leaves(input.value, resolve));
                            }));
    }
    return runtime_.call_op(entry.target, make_record(std::move(inputs)), options_for(label));
}

void StepRunner::assign(const Entry& entry, const Value& value) {
    if (entry.names.size() == 1) return void(values_[entry.names[0]] = value);
    if ((kind_of(value) != KILN_KIND_LIST && kind_of(value) != KILN_KIND_RECORD) ||
        value->items.size() != entry.names.size())
        fail(ErrorKind::Value, "cannot unpack {} into {} names", describe(value), entry.names.size());
    // A record's fields go to the names that match, or else in order.
    const bool by_name = std::ranges::is_permutation(value->names, entry.names);
    for (std::size_t i = 0; i < entry.names.size(); ++i)
        values_[by_name ? value->names[i] : entry.names[i]] = value->items[i];
}

// Neighbouring formulas become one program, which gives only the values that other steps read.
Value StepRunner::fused(Batch batch, bool has_results) const {
    std::map<std::size_t, std::size_t> readers_inside;
    for (const std::size_t at : batch)
        for (const std::size_t need : pipeline_.entries[at].needs) ++readers_inside[need];

    auto program = std::make_shared<expr::Program>(expr::Program{pipeline_.entries[batch[0]].place.source});
    program->result.kind = Form::Record;
    NamedValues captures;
    for (const std::size_t at : batch) {
        const Entry& entry = pipeline_.entries[at];
        expr::Expression target{.kind = Form::Tuple, .span = entry.place};
        for (const std::string& name : entry.names) {
            target.children.push_back(name_at(name, entry.place));
            if (has_results && (name[0] == '#' || entry.readers > readers_inside[at]))
                program->result.children.push_back(
                    {.kind = Form::Labelled, .span = entry.place, .text = name, .children = {target.children.back()}});
        }
        program->statements.push_back({.kind = expr::Statement::Kind::Step,
                                       .span = entry.place,
                                       .targets = {entry.names.size() == 1 ? target.children[0] : target},
                                       .value = entry.value->formula->program->result,
                                       .text = expr::join(entry.names)});
        for (const std::string& name : names_read(entry.value, pipeline_.owners))
            if (values_.contains(name)) captures[name] = values_.at(name);
    }
    program->result.span = pipeline_.entries[batch[0]].place;
    return make_function(make_formula(std::move(program)), "", {captures.begin(), captures.end()});
}

}  // namespace kiln::runtime

// From a YAML file to a checked Pipeline.

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <charconv>

#include "expr/syntax/lexer.hpp"
#include "runtime/calls/raw_kernels.hpp"
#include "runtime/devices.hpp"
#include "runtime/pipeline/ordering.hpp"

namespace kiln::runtime {
namespace {

using Kind = Entry::Kind;

constexpr std::int64_t most_points = 100'000;
constexpr std::size_t most_axes = 16, most_included_bytes = 2 << 20, longest_file_name = 4096;

class Reader {
public:
    Reader(Pipeline& pipeline, kiln_runtime& runtime, const PipelineRun& run, Faults& faults)
        : pipeline_(pipeline),
          runtime_(runtime),
          faults_(faults),
          folder_(run.path.parent_path()),
          output_folder_(run.output_folder),
          root_(run.document ? *run.document : run.document.emplace(Yaml::parse(read_source(run.path)))) {}

    void read(const Value& overrides, const Shape& point) {
        root_.require_version("kiln", 1);
        for (const auto& entry : root_.entries())
            faults_.attempt([&] {
                entry.first.require_among({"kiln", "seed", "device", "dtype", "precision", "params", "sweep",
                                           "functions", "kernels", "include", "plugins", "steps", "print", "save"});
            });
        // Without these, whatever else was found would only follow from their absence.
        if (!faults_.attempt([&] { root_.required("steps").entries(); })) faults_.raise_any();
        read_options();
        each_item("plugins", [&](const Yaml& folder) {
            if (!fs::is_directory(folder_ / folder.text()))
                folder.refuse(ErrorKind::File, "there is no folder {}", (folder_ / folder.text()).string());
            runtime_.plugins->add_folder(folder_ / folder.text());
        });
        read_params(overrides, point);
        each_item("include", [&](const Yaml& file) { include(file); });
        each_entry("functions",
                   [&](const Yaml& key, const Yaml& node) { add_function(key.text(), key, parsed(node)); });
        each_entry("kernels", [&](const Yaml& key, const Yaml& node) {
            add_function(key.text(), key, read_kernel(key.text(), node, folder_));
        });
        for (const auto& [name, owner] : pipeline_.owners) declared_.insert(name);
        for (const auto& [key, node] : root_["steps"].entries())
            for (const std::string& name : names_of_step(key)) declared_.insert(name);
        each_entry("steps", [&](const Yaml& key, const Yaml& node) { read_step(key, node); });
        each_item("print",
                  [&](const Yaml& item) { pipeline_.printed.push_back({item.formula().text, add_result(item)}); });
        each_entry("save", [&](const Yaml& key, const Yaml& node) {
            const std::string file = file_name(key);
            pipeline_.saved.push_back({file, add_result(node)});
        });

        settle_params();
        put_in_order(pipeline_, runtime_.engine.vocabulary(), faults_);
        check_sweep();
    }

private:
    struct Param {
        Value value;
        bool is_overridden;
        Axes axes = 0;
    };

    void each_item(std::string_view section, const std::function<void(const Yaml&)>& read_item) {
        faults_.attempt([&] {
            for (const Yaml& item : root_[section].items()) faults_.attempt([&] { read_item(item); });
        });
    }

    // The names of an entry that fails are still defined, so that its readers are not at fault too.
    void each_entry(std::string_view section, const std::function<void(const Yaml&, const Yaml&)>& read_entry) {
        faults_.attempt([&] {
            for (const auto& entry : root_[section].entries()) {
                if (faults_.attempt([&] { read_entry(entry.first, entry.second); }) || section == "save") continue;
                Entry faulty{Kind::Faulty, names_of_step(entry.first), entry.first.span()};
                for (const std::string& name : faulty.names) pipeline_.owners.emplace(name, pipeline_.entries.size());
                pipeline_.entries.push_back(std::move(faulty));
            }
        });
    }

    void include(const Yaml& file) {
        expr::Source source = read_source(existing(file));
        if ((included_bytes_ += source.text.size()) > most_included_bytes)
            file.refuse(ErrorKind::Limit, "the included files are past the limit of 2 MiB");
        const Value defs = runtime_.engine.function(std::move(source));
        for (const std::string& name : defs->formula->program->functions)
            if (!name.starts_with('_') && name != "lambda")
                add_function(name, file, make_function(defs->formula, name));
    }

    void read_options() {
        Options& options = pipeline_.options;
        const auto option = [this](std::string_view key, const std::function<void(const Yaml&)>& read_value) {
            if (const Yaml node = root_[key]) faults_.attempt([&] { read_value(node); });
        };
        option("seed", [&](const Yaml& seed) {
            const std::string& text = seed.text();
            const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), options.seed.emplace());
            if (error != std::errc() || end != text.data() + text.size())
                seed.refuse(ErrorKind::Value, "a seed is a whole number from 0 up to 2**64 - 1");
        });
        option("device", [&](const Yaml& device) {
            expr::placing_errors(device.span(), [&] { check_device_name(pipeline_.device = device.text()); });
        });
        option("dtype", [&](const Yaml& dtype) {
            const auto named = expr::dtype_named(dtype.text());
            if (!named || kind_of(*named) != expr::Floating)
                dtype.refuse(ErrorKind::Value, "dtype is float16, bfloat16, float32 or float64");
            options.dtype = named;
        });
        option("precision", [&](const Yaml& precision) {
            options.fast = precision.text() == "fast";
            if (!*options.fast && precision.text() != "accurate")
                precision.refuse(ErrorKind::Value, "precision is accurate or fast");
        });
    }

    void read_params(const Value& overrides, const Shape& point) {
        const auto add_param = [&](const Yaml& key, const Yaml& node, Axes axes) {
            const Value given = find_field(overrides, key.text());
            const Value value = given ? given : make_string(node.formula().text);
            params_[key.text()] = {value, given != nullptr, axes};
            add({.kind = Kind::Given, .names = {key.text()}, .place = key.span(), .value = value, .axes = axes});
            if (value->kind == KILN_KIND_STRING)
                param_sources_.emplace(
                    pipeline_.entries.size() - 1,
                    given ? expr::Source{"the value of " + key.text(), given->text} : node.formula());
        };
        each_entry("sweep", [&](const Yaml& key, const Yaml& node) {
            const auto count = std::int64_t(node.item_count());
            const std::size_t axis = pipeline_.grid.size();
            if (count == 0) node.refuse(ErrorKind::Value, "a swept param needs a list of values");
            pipeline_.grid.push_back(find_field(overrides, key.text()) ? 1 : count);
            if (axis == most_axes || expr::element_count(pipeline_.grid) > most_points)
                key.refuse(ErrorKind::Limit, "the sweep is past the limit of 16 params or of 100,000 points");
            add_param(key, node.item(axis < point.size() ? point[axis] : 0), 1U << axis);
            pipeline_.swept.emplace_back(key.text(), as_plain(params_.at(key.text()).value));
        });
        each_entry("params", [&, sweep = root_["sweep"]](const Yaml& key, const Yaml& node) {
            if (!sweep.is_map() || !sweep[key.text()]) add_param(key, node, 0);
        });
        if (!pipeline_.grid.empty())
            faults_.attempt([&] {
                add({.kind = Kind::Given, .names = {"sweep"}, .place = root_["sweep"].span(), .axes = whole_sweep});
            });
        std::vector<std::string> names;
        for (const auto& [name, param] : params_) names.push_back(name);
        for (const auto& given : fields_of(overrides))
            faults_.attempt([&] {
                if (!params_.contains(given.first))
                    root_["params"].refuse(ErrorKind::Name, "the pipeline has no param '{}'{}", given.first,
                                           expr::suggest_or_list(given.first, names));
            });
    }

    // The number that a text spells, or else the text.
    static Value as_plain(const Value& value) {
        const Value number = value->kind == KILN_KIND_STRING ? number_spelled(value->text) : nullptr;
        return number ? number : value;
    }

    void check_sweep() {
        for (const Entry& entry : pipeline_.entries)
            faults_.attempt([&] {
                if (entry.axes > whole_sweep)
                    fail_at(entry.place, ErrorKind::Value,
                            "this reads the sweep's table, so it cannot also change with the sweep");
            });
        for (const Pipeline::Result& printed : pipeline_.printed)
            faults_.attempt([&] {
                if (pipeline_.entries[printed.entry].axes == whole_sweep)
                    fail_at(pipeline_.entries[printed.entry].place, ErrorKind::Value,
                            "what is printed makes the sweep's table, so it cannot read it");
            });
        for (const Pipeline::Result& saved : pipeline_.saved)
            faults_.attempt([&] {
                const Entry& entry = pipeline_.entries[saved.entry];
                for (std::size_t axis = 0; axis < pipeline_.swept.size(); ++axis)
                    if (pipeline_.grid[axis] > 1 && ((entry.axes & ~named_axes_[saved.entry]) >> axis & 1U) != 0)
                        fail_at(entry.place, ErrorKind::Value,
                                "this changes with {0}, so put {{{0}}} in its file's name",
                                pipeline_.swept[axis].first);
            });
    }

    // A param's text is a formula if a formula reads it; as a word or a path it need not be one.
    void settle_params() {
        std::vector<Value> readers;
        for (const Entry& entry : pipeline_.entries) std::ranges::copy(formulas_of(entry), std::back_inserter(readers));
        while (!readers.empty()) {
            const std::set<std::string> names = names_read(readers.back(), pipeline_.owners);
            readers.pop_back();
            for (const std::string& name : names) {
                const auto source = param_sources_.extract(pipeline_.owners.at(name));
                if (!source) continue;
                Entry& entry = pipeline_.entries[source.key()];
                if (is_word(source.mapped().text)) continue;
                entry.kind = Kind::Faulty;
                if (const fs::path file = data_file(name); !file.empty())
                    std::tie(entry.kind, entry.target, entry.value) = std::tuple(Kind::Load, file, nullptr);
                else if (faults_.attempt([&] { entry.value = runtime_.engine.function(source.mapped()); }))
                    entry.kind = kind_of_formula(readers.emplace_back(entry.value));
            }
        }
    }

    // The file that a param names, if it names one.
    fs::path data_file(const std::string& name) const {
        const Param& param = params_.at(name);
        const fs::path file = param.is_overridden ? fs::path(param.value->text) : folder_ / param.value->text;
        std::error_code absent;
        return file.has_extension() && fs::is_regular_file(file, absent) ? file : fs::path();
    }

    bool is_word(const std::string& text) const {
        return expr::is_identifier(text) && !pipeline_.owners.contains(text) &&
               !runtime_.engine.vocabulary().find(text) && !is_built_in({{text}, {}, {}});
    }

    // A lone name of a function, such as `tanh`, makes a function too.
    Kind kind_of_formula(const Value& function) const {
        if (!function->text.empty()) return Kind::Function;
        const expr::Program& program = *function->formula->program;
        const std::vector<std::string> path = expr::dotted_path(program.result);
        if (path.empty() || !program.statements.empty()) return Kind::Formula;
        if (const auto owner = pipeline_.owners.find(path[0]); owner != pipeline_.owners.end())
            return path.size() == 1 && pipeline_.entries[owner->second].kind == Kind::Function ? Kind::Function
                                                                                               : Kind::Formula;
        const bool is_constant = std::set<std::string>{"pi", "e", "inf", "nan", "newaxis"}.contains(path.back());
        return !is_constant && (is_built_in({path, {}, {}}) || runtime_.engine.vocabulary().find(expr::join(path, ".")))
                   ? Kind::Function
                   : Kind::Formula;
    }

    Value parsed(const Yaml& node) {
        if (!node) node.refuse(ErrorKind::Value, "a formula is missing here");
        node.refuse_unquoted_lambda();
        return runtime_.engine.function(node.formula());
    }

    const Param* param_named(const Yaml& node) const {
        const auto found = params_.find(node.text());
        return found != params_.end() && found->second.value->kind == KILN_KIND_STRING ? &found->second : nullptr;
    }

    std::string param_or_text(const Yaml& node) {
        const Param* param = param_named(node);
        if (param) axes_read_ |= param->axes;
        return param ? param->value->text : node.text();
    }

    // With each {param} filled in.
    std::string file_name(const Yaml& key) {
        axes_read_ = 0;
        std::string name = param_or_text(key);
        for (std::size_t at = 0; name.size() <= longest_file_name && (at = name.find('{', at)) != std::string::npos;) {
            const std::size_t end = name.find('}', at);
            const auto param =
                end == std::string::npos ? params_.end() : params_.find(name.substr(at + 1, end - at - 1));
            if (param == params_.end()) {
                ++at;
                continue;
            }
            const std::string text = to_text(param->second.value);
            name.replace(at, end + 1 - at, text);
            at += text.size();
            axes_read_ |= param->second.axes;
        }
        if (name.size() > longest_file_name)
            key.refuse(ErrorKind::Limit, "this file's name is past the limit of 4,096 bytes");
        named_axes_[pipeline_.entries.size()] = axes_read_;
        return name;
    }

    // Relative to the pipeline's file, unless the caller gave it.
    fs::path path_of(const Yaml& node) {
        return param_named(node) && param_named(node)->is_overridden ? fs::path(param_or_text(node))
                                                                     : folder_ / param_or_text(node);
    }

    fs::path existing(const Yaml& node) {
        if (!fs::exists(path_of(node))) node.refuse(ErrorKind::File, "there is no file {}", path_of(node).string());
        return path_of(node);
    }

    void add(Entry entry) {
        for (const std::string& name : entry.names) {
            if (!expr::is_identifier(name))
                fail_at(entry.place, ErrorKind::Name, "'{}' is not a name: use letters, digits and underscores", name);
            if (!pipeline_.owners.emplace(name, pipeline_.entries.size()).second)
                fail_at(entry.place, ErrorKind::Name, "'{}' is defined twice", name);
        }
        entry.axes |= std::exchange(axes_read_, 0);
        pipeline_.entries.push_back(std::move(entry));
    }

    void add_function(const std::string& name, const Yaml& place, Value function) {
        expr::placing_errors(place.span(), [&] { check_new_name(name); });
        add({Kind::Function, {name}, place.span(), std::move(function)});
    }

    // Its name is one that no formula can write.
    std::size_t add_result(const Yaml& node) {
        const Value formula = parsed(node);
        const std::string name = fmt::format("#{}:{}", pipeline_.printed.size(), pipeline_.saved.size());
        pipeline_.owners.emplace(name, pipeline_.entries.size());
        pipeline_.entries.push_back({kind_of_formula(formula), {name}, node.span(), formula});
        pipeline_.entries.back().axes = std::exchange(axes_read_, 0);
        return pipeline_.entries.size() - 1;
    }

    void read_step(const Yaml& key, const Yaml& node) {
        Entry entry{Kind::Formula, names_of_step(key), key.span()};
        if (!node || !node.is_map()) {
            entry.value = parsed(node);
            entry.kind = kind_of_formula(entry.value);
            return add(std::move(entry));
        }
        node.refuse_unquoted_lambda();
        const Yaml::Entries actions = node.entries();
        if (node["load"]) {
            entry.kind = Kind::Load;
            entry.target = existing(node["load"]);
            expr::placing_errors(node["load"].span(), [&] { check_loadable(entry.target, &runtime_); });
            entry.value = load_options(entry.target, actions);
            return add(std::move(entry));
        }
        if (actions.size() != 1)
            (actions.empty() ? node : actions[1].first)
                .refuse(ErrorKind::Syntax, "a step is a formula, a `load`, or one op with its inputs below it");
        const auto& [action, inputs] = actions[0];
        if (action.text().find('.') == std::string::npos)
            action.refuse(ErrorKind::Name, "unknown key '{}'{}; a step is a formula, a `load`, or a PLUGIN.OP",
                          action.text(), expr::suggest(action.text(), {"load"}));
        entry.kind = Kind::Op;
        entry.target = action.text();
        read_inputs(entry, action, inputs);
        add(std::move(entry));
    }

    Value load_options(const fs::path& file, const Yaml::Entries& keys) {
        Fields options;
        for (const auto& [key, node] : keys) {
            if (key.text() == "load") continue;
            key.require_among(load_option_names(file, &runtime_));
            options.emplace_back(key.text(), node.plain_value([this](const Yaml& leaf) {
                return param_named(leaf) ? as_plain(make_string(param_or_text(leaf))) : make_string(leaf.text());
            }));
        }
        return make_record(std::move(options));
    }

    // Its formulas are functions here, and are evaluated or bound when the step runs.
    Value input_value(const Port& port, const Yaml& node) {
        const auto accepted = [&](const Value& value) {
            return expr::placing_errors(node.span(), [&] { return port.accept(value); });
        };
        if (port.type != Port::Type::Map) node.refuse_unquoted_lambda();
        check_constants(port, node);
        if (port.type == Port::Type::Word)
            return accepted(node.is_scalar() ? make_string(param_or_text(node)) : node.plain_value());
        if (port.written)
            return accepted(make_string(pipeline_.written.emplace_back(output_folder_ / param_or_text(node))));
        if (port.type == Port::Type::Path) return accepted(make_string(path_of(node)));
        const auto choice_or_formula = [&](const Yaml& leaf) {
            const bool is_choice = leaf && leaf.is_scalar() && port.is_choice(param_or_text(leaf)) &&
                                   !declared_.contains(param_or_text(leaf));
            return is_choice ? make_string(param_or_text(leaf)) : parsed(leaf);
        };
        if ((port.several && !node.is_scalar()) || (port.type == Port::Type::List && node.is_sequence()))
            return node.plain_value(choice_or_formula);
        if (port.type != Port::Type::Map || !node.is_map()) return choice_or_formula(node);
        return node.plain_value([this](const Yaml& leaf) { return formula_or_text(leaf); });
    }

    // A number, or a lambda, needs no step to have run before it is seen not to fit.
    void check_constants(const Port& port, const Yaml& node) {
        if (port.type == Port::Type::Word || port.type == Port::Type::Path) return;
        if (port.several && node.is_sequence())
            for (const Yaml& item : node.items()) check_constants(port, item);
        if (!node || !node.is_scalar()) return;
        const std::string& text = param_named(node) ? param_named(node)->value->text : node.text();
        expr::placing_errors(node.span(), [&] {
            if (const Value number = number_spelled(text)) port.accept(number);
            if (text.starts_with("lambda ") && port.type != Port::Type::Function)
                port.accept(runtime_.engine.function(node.formula()));
            if (!declared_.contains(text)) port.refuse_near_miss(text, runtime_.engine.vocabulary());
        });
    }

    // In a map, text is a formula if it is a lambda, or if it reads the pipeline's names and no unknown ones.
    Value formula_or_text(const Yaml& leaf) {
        try {
            Value formula = parsed(leaf);
            const std::vector<expr::FreeName> names = expr::free_names(*formula->formula->program);
            const auto is_own = [this](const expr::FreeName& name) { return declared_.contains(name.path[0]); };
            const auto is_known = [&](const expr::FreeName& name) {
                return is_own(name) || is_built_in(name) ||
                       runtime_.engine.vocabulary().find(expr::join(name.path, "."));
            };
            if (!formula->text.empty() || (std::ranges::any_of(names, is_own) && std::ranges::all_of(names, is_known)))
                return formula;
        } catch (const expr::Error&) {
            if (leaf.text().starts_with("lambda")) throw;
        }
        return make_string(leaf.text());
    }

    static std::vector<std::string> names_of_step(const Yaml& key) {
        std::vector<std::string> names;
        boost::split(names, key.text(), [](char letter) { return letter == ','; });
        for (std::string& name : names) boost::trim(name);
        return names;
    }

    void read_inputs(Entry& entry, const Yaml& op, const Yaml& inputs) {
        const Signature& signature =
            *expr::placing_errors(op.span(), [&] { return &runtime_.plugins->open(op.text()).signature; });
        bool knows_all = true;
        for (const auto& given : inputs.entries()) {
            const Port* port = nullptr;
            faults_.attempt([&] {
                port = expr::placing_errors(given.first.span(), [&] { return &signature.input(given.first.text()); });
                if (given.second) entry.inputs.push_back({port, given.second.span(), input_value(*port, given.second)});
            });
            knows_all &= port != nullptr;
        }
        for (const Port& port : signature.inputs)
            faults_.attempt([&] {
                if (knows_all && port.is_required() && !inputs[port.name])
                    op.refuse(ErrorKind::Value, "{} needs the input '{}'", op.text(), port.name);
            });
    }

    Pipeline& pipeline_;
    kiln_runtime& runtime_;
    Faults& faults_;
    fs::path folder_, output_folder_;
    Yaml root_;
    std::map<std::string, Param> params_;
    // Of the params whose text has not been parsed, by their entry.
    std::map<std::size_t, expr::Source> param_sources_;
    std::set<std::string> declared_;
    std::size_t included_bytes_ = 0;
    // The swept params that the entry being read has used as words, and those in each saved entry's file name.
    Axes axes_read_ = 0;
    std::map<std::size_t, Axes> named_axes_;
};

}  // namespace

Pipeline::Pipeline(kiln_runtime& runtime, const PipelineRun& run, const Shape& point, Faults& faults) {
    Reader(*this, runtime, run, faults).read(run.overrides, point);
}

}  // namespace kiln::runtime

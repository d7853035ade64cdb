#include "runtime/plugins/manifest.hpp"

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <cmath>
#include <set>

#include "expr/syntax/lexer.hpp"
#include "expr/trace/vocabulary.hpp"
#include "runtime/calls/engine.hpp"
#include "runtime/calls/raw_kernels.hpp"
#include "runtime/files/yaml.hpp"
#include "runtime/plugins/checkpoint.hpp"

namespace kiln::runtime {
namespace {

using Type = Port::Type;

const std::vector<std::string>& type_names() {
    static const std::vector<std::string> names{"array",  "int",  "float", "bool", "word", "function",
                                                "record", "list", "map",   "path", "any"};
    return names;
}

std::string text_or_nothing(const Yaml& node) { return node ? node.text() : ""; }

Port read_port(const Yaml& key, const Yaml& node) {
    node.allow({"type", "help", "default", "optional", "min", "max", "choices", "several", "written"});
    const Yaml type = node.required("type");
    const auto found = std::ranges::find(type_names(), type.text());
    if (found == type_names().end())
        type.refuse(ErrorKind::Name, "unknown type '{}'{}", type.text(),
                    expr::suggest_or_list(type.text(), type_names()));
    Port port{key.identifier(), Type(found - type_names().begin()), text_or_nothing(node["help"]),
              node["optional"] && node["optional"].flag()};
    for (const auto& [name, bound] : {std::pair{"min", &port.least}, {"max", &port.most}})
        if (const Yaml given = node[name])
            *bound = expr::placing_errors(given.span(), [&] { return as_float(given.plain_value()); });
    for (const Yaml& choice : node["choices"].items()) port.choices.push_back(choice.text());
    port.several = node["several"] && node["several"].flag();
    if (port.several && (port.type == Type::Array || port.type > Type::Function))
        node["several"].refuse(ErrorKind::Value, "only numbers, bools, words and functions can be several");
    port.written = node["written"] && node["written"].flag();
    if (port.written && port.type != Type::Path) node["written"].refuse(ErrorKind::Value, "only a path can be written");
    if (const Yaml given = node["default"]) {
        const bool is_text = port.type == Type::Word || port.type == Type::Path || port.type == Type::Function;
        port.fallback = expr::placing_errors(
            given.span(), [&] { return port.accept(is_text ? make_string(given.text()) : given.plain_value()); });
    }
    return port;
}

std::vector<Port> read_ports(const Yaml& node) {
    std::vector<Port> ports;
    for (const auto& [key, value] : node.entries()) ports.push_back(read_port(key, value));
    return ports;
}

// A kernel with the name of a def is its tuned form.
Fields read_functions(const Yaml& root, const fs::path& folder) {
    auto program = std::make_shared<expr::Program>();
    if (root["functions"]) *program = *parse_formula(read_source(folder / root["functions"].text()))->program;
    Fields functions;
    for (const auto& [key, kernel] : root["kernels"].entries()) {
        if (std::ranges::count(program->functions, key.identifier()) > 0)
            tune(*program, key.text(), kernel, folder);
        else
            functions.emplace_back(key.text(), read_kernel(key.text(), kernel, folder));
    }
    const auto formula = make_formula(program);
    for (const std::string& name : program->functions) functions.emplace_back(name, function_of(formula, name));
    return functions;
}

// The list or the record that a value is or spells, or null.
Value as_several(const Port& port, const Value& value) {
    const kiln_kind kind = kind_of(value);
    if (kind == KILN_KIND_STRING) {
        const std::string& text = value->text;
        // A C++ lambda starts with a bracket too, but does not end with one.
        const bool is_yaml = (text.starts_with('[') && text.ends_with(']')) || text.starts_with('{');
        if (is_yaml) return as_several(port, Yaml::parse({port.name, text}).plain_value());
        if (port.type != Type::Word) return nullptr;
        std::vector<std::string> words;
        for (std::string& word : boost::split(words, text, boost::is_any_of(","))) boost::trim(word);
        std::erase(words, "");
        return make_strings(words);
    }
    if (kind == KILN_KIND_TENSOR && value->tensor.shape().size() == 1) {
        const Tensor numbers = value->tensor.dense_on_host();
        Values items;
        for (std::int64_t i = 0; i < numbers.size(); ++i)
            items.push_back(make_float(expr::convert(numbers.element(i), numbers.dtype, DType::F64).real));
        return make_list(std::move(items));
    }
    const bool is_record = kind == KILN_KIND_RECORD && port.type != Type::Word;
    return is_record || kind == KILN_KIND_LIST || kind == KILN_KIND_TEXTS ? value : nullptr;
}

Value describe_ports(const std::vector<Port>& ports) {
    Fields all;
    for (const Port& port : ports) {
        Fields fields{{"type", make_string(type_names().at(std::size_t(port.type)))},
                      {"help", make_string(port.help)},
                      {"optional", make_bool(port.optional)}};
        const auto bound = [&](double number) {
            return port.type == Type::Int ? make_int(std::int64_t(number)) : make_float(number);
        };
        if (port.fallback) fields.emplace_back("default", port.fallback);
        if (port.least) fields.emplace_back("min", bound(*port.least));
        if (port.most) fields.emplace_back("max", bound(*port.most));
        if (port.several) fields.emplace_back("several", make_bool(true));
        if (port.written) fields.emplace_back("written", make_bool(true));
        if (!port.choices.empty()) fields.emplace_back("choices", make_strings(port.choices));
        all.emplace_back(port.name, make_record(std::move(fields)));
    }
    return make_record(std::move(all));
}

}  // namespace

Value Port::accept(const Value& value) const {
    const kiln_kind kind = kind_of(value);
    const auto require = [&](bool fits, std::string_view wanted) {
        if (!fits)
            fail(ErrorKind::Type, "'{}' must be {}{}, not {}", name, wanted,
                 type == Type::Word || choices.empty() ? "" : " or " + expr::join(choices, " or "),
                 kind == KILN_KIND_STRING ? "'" + value->text + "'"
                 : is_number(value)       ? to_text(value)
                                          : runtime::describe(value));
    };
    if (type != Type::Word && kind == KILN_KIND_STRING && is_choice(value->text)) return value;
    if (const Value many = several ? as_several(*this, value) : nullptr) {
        Port each = *this;
        each.several = type != Type::Word;
        Values items;
        for (const Value& item : many->items) items.push_back(each.accept(item));
        return make_container(many->kind == KILN_KIND_RECORD ? many->kind : KILN_KIND_LIST, items, many->names);
    }
    const bool is_one_number = is_number(value) || (kind == KILN_KIND_TENSOR && value->tensor.shape().empty());
    switch (type) {
    case Type::Array:
        if (kind == KILN_KIND_CSR || kind == KILN_KIND_TEXTS || kind == KILN_KIND_SOURCE) return value;
        if (kind == KILN_KIND_LIST && !value->items.empty() &&
            std::ranges::all_of(value->items, [](const Value& item) { return kind_of(item) == KILN_KIND_STRING; }))
            return make_container(KILN_KIND_TEXTS, value->items);
        require(kind == KILN_KIND_TENSOR || is_number(value) || kind == KILN_KIND_LIST, "an array");
        return make_tensor(to_tensor(value));
    case Type::Int:
    case Type::Float: {
        require(is_one_number && kind != KILN_KIND_BOOL, "a number");
        const double number = as_float(value);
        require(type == Type::Float || number == std::floor(number), "a whole number");
        if (least && !(number >= *least))
            fail(ErrorKind::Value, "'{}' must be at least {}, not {}", name, *least, number);
        if (most && !(number <= *most)) fail(ErrorKind::Value, "'{}' must be at most {}, not {}", name, *most, number);
        return type == Type::Int ? make_int(as_int(value)) : make_float(number);
    }
    case Type::Bool:
        require(is_one_number && (as_float(value) == 0 || as_float(value) == 1), "true or false");
        return make_bool(as_float(value) != 0);
    case Type::Word:
    case Type::Path:
        require(kind == KILN_KIND_STRING, type == Type::Word ? "a word" : "a path");
        if (!choices.empty() && !is_choice(value->text)) refuse_word(value->text);
        return value;
    case Type::Function:
        if (is_one_number) return make_string(fmt::format("{}", as_float(value)));
        require(kind == KILN_KIND_FUNCTION || kind == KILN_KIND_STRING, "a function");
        return value;
    case Type::Any: return value;
    case Type::List: require(kind == KILN_KIND_LIST || kind == KILN_KIND_TENSOR, "a list"); return value;
    case Type::Map:
        if (kind == KILN_KIND_STRING)
            return Port{name, Type::Record}.accept(Yaml::parse({name, value->text}).plain_value());
        [[fallthrough]];
    default: require(kind == KILN_KIND_RECORD, "a record"); return value;
    }
}

void Port::refuse_word(const std::string& word) const {
    fail(ErrorKind::Value, "'{}' cannot be '{}'{}", name, word, expr::suggest_or_list(word, choices));
}

void Port::refuse_near_miss(const std::string& text, const Vocabulary& vocabulary) const {
    if (!is_choice(text) && expr::is_identifier(text) && !expr::suggest(text, choices).empty() &&
        !expr::is_built_in(text) && !vocabulary.find(text))
        refuse_word(text);
}

const Port& Signature::input(const std::string& wanted) const {
    const auto found = std::ranges::find(inputs, wanted, &Port::name);
    if (found != inputs.end()) return *found;
    std::vector<std::string> names(inputs.size());
    std::ranges::transform(inputs, names.begin(), &Port::name);
    fail(ErrorKind::Name, "{} has no input '{}'{}", name, wanted, expr::suggest_or_list(wanted, names));
}

Manifest::Manifest(const fs::path& path) : file(path) {
    const Yaml root = Yaml::parse(read_source(path));
    root.require_version("kiln-plugin", 1);
    root.allow({"kiln-plugin", "name", "version", "summary", "library", "functions", "kernels", "formats", "ops"});
    name = root.required("name").identifier();
    if (expr::qualified_name({name, "word"}))
        root["name"].refuse(ErrorKind::Name, "'{}' is a prefix of built-in words; choose another name", name);
    version = root.required("version").text();
    summary = text_or_nothing(root["summary"]);
    if (root["library"]) library = path.parent_path() / ("lib" + root["library"].text() + ".so");
    for (auto& [own, function] : read_functions(root, path.parent_path()))
        functions[name + "." + own] = std::move(function);
    for (const auto& [key, op] : root["ops"].entries()) {
        op.allow({"summary", "inputs", "outputs", "checkpoints"});
        if (library.empty()) key.refuse(ErrorKind::Value, "a plugin with ops needs a 'library'");
        ops.push_back({name + "." + key.identifier(), text_or_nothing(op["summary"]), read_ports(op["inputs"]),
                       read_ports(op["outputs"])});
        if (op["checkpoints"] && op["checkpoints"].flag())
            expr::placing_errors(op["checkpoints"].span(), [&] { Checkpoint::add_inputs(ops.back()); });
    }
    for (const auto& [extension, uses] : root["formats"].entries()) {
        if (!extension.text().starts_with('.')) extension.refuse(ErrorKind::Value, "an extension starts with a dot");
        uses.allow({"load", "save"});
        for (const auto& [use, op] : uses.entries()) {
            const std::string& full = formats[{extension.text(), use.text() == "save"}] = name + "." + op.text();
            if (std::ranges::count(ops, full, &Signature::name) == 0)
                op.refuse(ErrorKind::Name, "there is no op '{}'", op.text());
        }
    }
}

void Manifest::require_ops(const char* const* offered) const {
    if (!offered) return;
    std::set<std::string> extra;
    for (; *offered; ++offered) extra.insert(name + "." + *offered);
    for (const Signature& op : ops)
        if (extra.erase(op.name) == 0)
            fail(ErrorKind::Plugin, "{} has the op {}, and {} does not", file.string(), op.name, library.string());
    if (!extra.empty())
        fail(ErrorKind::Plugin, "{} has the op {}, and {} does not", library.string(), *extra.begin(), file.string());
}

Fields Manifest::describe() const {
    Fields described;
    for (const Signature& op : ops)
        described.emplace_back(op.name.substr(name.size() + 1), make_record({{"summary", make_string(op.summary)},
                                                                             {"inputs", describe_ports(op.inputs)},
                                                                             {"outputs", describe_ports(op.outputs)}}));
    return {{"name", make_string(name)},
            {"version", make_string(version)},
            {"summary", make_string(summary)},
            {"ops", make_record(std::move(described))}};
}

}  // namespace kiln::runtime

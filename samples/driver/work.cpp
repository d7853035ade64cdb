// The commands that run formulas, ops and pipelines.

#include <fmt/core.h>

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <charconv>
#include <random>
#include <sstream>

#include "command.hpp"
#include "tables.hpp"

namespace driver {
namespace {

using kiln::Value;

bool has_extension(std::string text, std::initializer_list<std::string_view> extensions) {
    for (char& letter : text) letter = char(std::tolower(static_cast<unsigned char>(letter)));
    return std::ranges::any_of(extensions, [&](std::string_view extension) { return text.ends_with(extension); });
}

std::pair<std::string, std::string> split(const std::string& assignment) {
    const std::size_t sign = assignment.find('=');
    if (sign == std::string::npos || sign == 0)
        throw kiln::Error(KILN_ERROR_SYNTAX, fmt::format("expected NAME=VALUE, but got '{}'", assignment));
    return {assignment.substr(0, sign), assignment.substr(sign + 1)};
}

kiln::Function function_of(const kiln::Runtime& runtime, const std::string& text) {
    return has_extension(text, {".kiln"}) ? runtime.function_from_file(text) : runtime.function(text);
}

// The file of `path` or of `path?option=value&option=value`, or else none.
Value file_named(const kiln::Runtime& runtime, const std::string& text) {
    std::error_code absent;
    const std::string path = std::filesystem::exists(text, absent) ? text : text.substr(0, text.find('?'));
    // A path of another kind gets a message about files, not about its slashes.
    const bool is_file =
        has_extension(path, {".npy", ".npz", ".csv", ".tsv", ".txt", ".h5", ".png", ".jpg", ".wav", ".mtx"}) ||
        (path.find('.') != std::string::npos && !has_extension(path, {".kiln"}) &&
         std::filesystem::is_regular_file(path, absent));
    if (!is_file) return {};
    Value options = kiln::record(has_extension(path, {".npy"}) ? kiln::Fields{{"map", true}} : kiln::Fields{});
    std::istringstream settings(text.substr(std::min(path.size() + 1, text.size())));
    for (std::string setting; std::getline(settings, setting, '&');) {
        const auto [name, word] = split(setting);
        std::int64_t number = 0;
        const bool is_number = !word.empty() && std::from_chars(word.data(), word.data() + word.size(), number).ptr ==
                                                    word.data() + word.size();
        options = options.with_fields({{name, is_number                           ? Value(number)
                                              : word == "true" || word == "false" ? Value(word == "true")
                                                                                  : Value(word)}});
    }
    return runtime.load(path, options.fields());
}

// A data file, a function, or a formula's value.
Value value_of(const kiln::Runtime& runtime, const std::string& name, const std::string& text, kiln::Options options) {
    if (Value loaded = file_named(runtime, text); !loaded.is_none()) return loaded;
    try {
        const kiln::Function formula = function_of(runtime, text);
        if (formula.is_definition()) return formula;
        // Each argument draws random numbers of its own.
        options.stream = 1;
        for (const unsigned char letter : name) options.stream = options.stream * 0x100000001b3 + letter;
        return formula.with(options)();
    } catch (const kiln::Error& error) {
        throw kiln::Error(error.kind, fmt::format("in the value of {}: {}", name, error.what()));
    }
}

kiln::Arguments arguments_of(const kiln::Runtime& runtime, const Command& command, const kiln::Options& options) {
    kiln::Arguments arguments;
    for (const std::string& assignment : command.assignments) {
        const auto [name, text] = split(assignment);
        if (std::ranges::count(arguments.named, name, &kiln::Fields::value_type::first) > 0)
            throw kiln::Error(KILN_ERROR_VALUE, fmt::format("'{}' is given twice", name));
        arguments.named.emplace_back(name, value_of(runtime, name, text, options));
    }
    return arguments;
}

Outcome deliver(const Value& result, const Command& command) {
    const std::vector<std::string>& paths = command.outputs;
    if (paths.empty()) return {(command.json ? result.to_json() : result.to_string()) + "\n"};
    const bool has_parts = result.kind() == KILN_KIND_LIST || result.kind() == KILN_KIND_RECORD;
    if (paths.size() == 1 && (!has_parts || !has_extension(paths[0], {".npy"}))) return {.files = {{paths[0], result}}};
    const std::size_t count = has_parts ? result.count() : 1;
    if (count != paths.size())
        throw kiln::Error(KILN_ERROR_VALUE,
                          fmt::format("there {} for {} -o; give one -o for each, or one .npz",
                                      count == 1 ? "is 1 result" : fmt::format("are {} results", count), paths.size()));
    Outcome outcome;
    for (std::size_t i = 0; i < count; ++i) outcome.files.emplace_back(paths[i], result[i]);
    return outcome;
}

// The manifest's entry for an input, or none if there is no such op or input; calling it then says why.
Value port_of(const kiln::Runtime& runtime, const std::string& op, const std::string& input) {
    for (const Value& plugin : runtime.plugins().items()) {
        if (plugin.contains("problem")) continue;
        for (const auto& [name, signature] : plugin["ops"].fields())
            if (plugin["name"].as_string() + "." + name == op && signature["inputs"].contains(input))
                return signature["inputs"][input];
    }
    return {};
}

// Such as `a.npz,b.npz`.
Value listed_files(const kiln::Runtime& runtime, const std::string& text) {
    std::vector<Value> items;
    std::istringstream paths(boost::trim_copy_if(text, boost::is_any_of("[]")));
    for (std::string path; std::getline(paths, path, ',');) items.push_back(runtime.load(boost::trim_copy(path)));
    return kiln::list(items);
}

// Whether the op is given the text itself.
bool takes_text(const Value& port, const std::string& text) {
    if (port.is_none() || (port.contains("several") && text.starts_with('{'))) return true;
    const std::string type = port["type"].as_string();
    const auto is_text = [&](const Value& choice) { return choice.as_string() == text; };
    return type == "word" || type == "path" || type == "map" || type == "function" ||
           (port.contains("choices") && std::ranges::any_of(port["choices"].items(), is_text));
}

// Every rank must draw the same numbers.
kiln::Options for_all_ranks(const kiln::Runtime& runtime, kiln::Options options) {
    if (options.seed || runtime.rank_count() == 1) return options;
    std::random_device random;
    options.seed = runtime.gather(std::int64_t{random()} << 31 ^ random())[0].as_int();
    return options;
}

kiln::RunOptions run_options(const Command& command) {
    kiln::Fields params;
    for (const std::string& assignment : command.assignments) params.emplace_back(split(assignment));
    return {params, command.output_folder, command.options};
}

}  // namespace

Outcome evaluate(const kiln::Runtime& runtime, const Command& command) {
    const kiln::Function formula = function_of(runtime, command.subject).with(command.options);
    return deliver(formula.call(arguments_of(runtime, command, command.options)), command);
}

Outcome call(const kiln::Runtime& runtime, const Command& command) {
    // The op decides which of its inputs the dtype option applies to.
    kiln::Options as_given = for_all_ranks(runtime, command.options);
    as_given.dtype = KILN_NO_DTYPE;
    kiln::Fields inputs;
    for (const std::string& assignment : command.assignments) {
        const auto [name, text] = split(assignment);
        const Value port = port_of(runtime, command.subject, name);
        const std::string type = port.is_none() ? "" : port["type"].as_string();
        if (type == "function" && has_extension(text, {".kiln"}))
            inputs.emplace_back(name, function_of(runtime, text));
        else if (type == "bool" && (text == "true" || text == "false"))
            inputs.emplace_back(name, text == "true");
        else if (takes_text(port, text))
            inputs.emplace_back(name, text);
        else if (type == "list" && has_extension(text, {".npz", ".npz]"}))
            inputs.emplace_back(name, listed_files(runtime, text));
        else
            inputs.emplace_back(name, value_of(runtime, name, text, as_given));
    }
    return deliver(runtime.call(command.subject, inputs, command.options), command);
}

Outcome run(const kiln::Runtime& runtime, const Command& command) {
    const Value details = runtime.run_in_detail(command.subject, run_options(command)), printed = details["printed"];
    const std::string text = command.json                    ? printed.to_json() + "\n"
                             : details["is_sweep"].as_bool() ? aligned(table_of_columns(printed))
                             : printed.count() > 0           ? printed.to_string() + "\n"
                                                             : "";
    return {.text = text, .details = details};
}

Outcome check(const kiln::Runtime& runtime, const Command& command) {
    runtime.check_pipeline(command.subject, run_options(command));
    return {command.json ? "{}\n" : command.quiet ? "" : command.subject + ": no faults\n"};
}

Outcome explain(const kiln::Runtime& runtime, const Command& command) {
    kiln::Options on_host = command.options;
    on_host.device = "cpu";
    on_host.threads = 0;
    const Value report =
        function_of(runtime, command.subject).with(command.options).explain(arguments_of(runtime, command, on_host));
    if (command.json) return {report.to_json() + "\n"};
    std::string text = "device: " + report["device"].as_string() + "\n";
    for (const char* section : {"steps", "stored", "notes"}) {
        if (report[section].count() > 0) text += fmt::format("{}:\n", section);
        for (const Value& line : report[section].items()) text += "  " + line.as_string() + "\n";
    }
    for (std::size_t i = 0; command.source && i < report["kernels"].count(); ++i)
        text += fmt::format("\n// kernel {}\n{}", i + 1, report["kernels"][i].as_string());
    return {text};
}

}  // namespace driver

// The commands that describe the plugins and the machine.

#include <fmt/core.h>

#include "command.hpp"

namespace driver {
namespace {

using kiln::Value;

std::string describe_ports(const Value& ports, bool are_inputs) {
    std::string text;
    for (const auto& [name, port] : ports.fields()) {
        std::string rules = port["type"].as_string();
        if (port.contains("choices"))
            for (std::size_t i = 0; i < port["choices"].count(); ++i)
                rules += (i == 0 && rules == "word" ? ": " : " or ") + port["choices"][i].as_string();
        for (const char* rule : {"min", "max", "default"})
            if (port.contains(rule)) rules += fmt::format(", {} {}", rule, port[rule].to_string());
        if (port.contains("several")) rules += ", one or several";
        if (port["optional"].as_bool())
            rules += ", optional";
        else if (are_inputs && !port.contains("default"))
            rules += ", required";
        text += fmt::format("    {:<12} {} ({})\n", name, port["help"].as_string(), rules);
    }
    return text;
}

std::string describe_op(const std::string& name, const Value& op) {
    return fmt::format("{}: {}\n  inputs:\n{}  outputs:\n{}", name, op["summary"].as_string(),
                       describe_ports(op["inputs"], true), describe_ports(op["outputs"], false));
}

std::string describe_plugin(const Value& plugin, bool in_full) {
    const std::string name = plugin["name"].as_string();
    if (plugin.contains("problem")) return fmt::format("{} cannot be used: {}\n", name, plugin["problem"].as_string());
    std::string text = fmt::format("{} {}: {}\n", name, plugin["version"].as_string(), plugin["summary"].as_string());
    for (const auto& [op, signature] : plugin["ops"].fields()) {
        const std::string full_name = fmt::format("{}.{}", name, op);
        text += in_full ? "\n" + describe_op(full_name, signature)
                        : fmt::format("  {:<20} {}\n", full_name, signature["summary"].as_string());
    }
    for (const Value& function : plugin["functions"].items()) text += fmt::format("  {}()\n", function.as_string());
    return text;
}

}  // namespace

Outcome list_plugins(const kiln::Runtime& runtime, const Command& command) {
    const Value plugins = runtime.plugins();
    const std::string& wanted = command.subject;
    if (wanted.empty()) {
        std::string text;
        for (const Value& plugin : plugins.items()) text += describe_plugin(plugin, false);
        return {command.json ? plugins.to_json() + "\n" : text};
    }
    const std::size_t dot = wanted.find('.');
    std::string known;
    for (const Value& plugin : plugins.items()) {
        known += (known.empty() ? "; there is " : ", ") + plugin["name"].as_string();
        if (plugin["name"].as_string() != wanted.substr(0, dot)) continue;
        if (plugin.contains("problem"))
            throw kiln::Error(KILN_ERROR_PLUGIN, fmt::format("the plugin '{}' is broken: {}", wanted.substr(0, dot),
                                                             plugin["problem"].as_string()));
        if (dot == std::string::npos) return {command.json ? plugin.to_json() + "\n" : describe_plugin(plugin, true)};
        if (!plugin["ops"].contains(wanted.substr(dot + 1)))
            throw kiln::Error(KILN_ERROR_NAME, fmt::format("there is no op '{}'; `kiln plugins {}` lists them", wanted,
                                                           wanted.substr(0, dot)));
        const Value op = plugin["ops"][wanted.substr(dot + 1)];
        return {command.json ? op.to_json() + "\n" : describe_op(wanted, op)};
    }
    throw kiln::Error(KILN_ERROR_PLUGIN, fmt::format("there is no plugin '{}'{}", wanted.substr(0, dot), known));
}

Outcome cache(const kiln::Runtime& runtime, const Command& command) {
    const std::vector<Value> findings = runtime.diagnose().items();
    const Value found =
        *std::ranges::find(findings, "kernel cache", [](const Value& finding) { return finding["name"].as_string(); });
    const std::string folder = found["detail"].as_string();
    if (!found["found"].as_bool()) throw kiln::Error(KILN_ERROR_FILE, "there is no kernel cache; " + folder);
    std::uintmax_t kernels = 0, bytes = 0;
    std::error_code gone;
    for (const auto& entry : std::filesystem::directory_iterator(folder, gone)) {
        const std::uintmax_t size = entry.file_size(gone);
        if (gone || entry.path().extension() != ".kernel" ||
            (command.subject == "clear" && std::filesystem::remove(entry)))
            continue;
        ++kernels;
        bytes += size;
    }
    const Value contents = kiln::record({{"folder", folder}, {"kernels", kernels}, {"bytes", bytes}});
    return {(command.json ? contents.to_json() : contents.to_string()) + "\n"};
}

Outcome doctor(const kiln::Runtime& runtime, const Command& command) {
    std::vector<Value> findings = runtime.diagnose().items();
    for (const Value& plugin : runtime.plugins().items()) {
        const bool works = !plugin.contains("problem");
        findings.push_back(kiln::record({{"name", "plugin " + plugin["name"].as_string()},
                                         {"found", works},
                                         {"detail", plugin[works ? "folder" : "problem"]}}));
    }
    if (command.json) return {kiln::list(findings).to_json() + "\n"};
    std::string text = fmt::format("kiln {}, ABI version {}\n", kiln_version(), KILN_ABI_VERSION);
    for (const Value& finding : findings)
        text += fmt::format("{:<8} {:<14} {}\n", finding["found"].as_bool() ? "ok" : "missing",
                            finding["name"].as_string(), finding["detail"].as_string());
    return {text};
}

}  // namespace driver

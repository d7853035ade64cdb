// Writes a new plugin's folder, from samples/new_plugin.

#include <fmt/format.h>

#include <fstream>
#include <regex>

#include "command.hpp"

namespace driver {
namespace {

namespace fs = std::filesystem;

constexpr std::pair<const char*, const char*> files[] = {
#include "new_plugin_files.inc"
};

}  // namespace

Outcome new_plugin(const kiln::Runtime& runtime, const Command& command) {
    const std::string& name = command.subject;
    if (name.size() > 64 || !std::regex_match(name, std::regex("[a-z][a-z0-9_]*")))
        throw kiln::Error(KILN_ERROR_NAME, "a plugin's name is up to 64 small letters, digits and underscores");
    bool is_taken = false;
    for (const kiln::Value& plugin : runtime.plugins().items()) is_taken |= plugin["name"].as_string() == name;
    // Only a free name makes the language say that it is unknown, by itself.
    try {
        runtime.function(name + ".word").check();
        is_taken = true;
    } catch (const kiln::Error& error) {
        is_taken |= std::string_view(error.what()).find("unknown name '" + name + "'") == std::string_view::npos;
    }
    if (is_taken) throw kiln::Error(KILN_ERROR_NAME, fmt::format("the name '{}' is taken; choose another", name));
    if (fs::exists(fs::symlink_status(name))) throw kiln::Error(KILN_ERROR_FILE, name + " exists already");

    fs::create_directory(name);
    for (const auto& [file, text] : files) {
        if (std::ofstream(fs::path(name) / file) << std::regex_replace(text, std::regex("example"), name) << std::flush)
            continue;
        fs::remove_all(name);
        throw kiln::Error(KILN_ERROR_IO, fmt::format("{}/{}: cannot be written", name, file));
    }
    return {
        fmt::format("Wrote {0}/. To build and try it:\n  cd {0}\n  cmake -B build && cmake --build build\n  kiln run "
                    "pipeline.yaml\n",
                    name)};
}

}  // namespace driver

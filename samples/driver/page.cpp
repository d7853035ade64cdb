// The HTML page of `kiln run --report`. It needs no other file.

#include <fmt/core.h>
#include <unistd.h>

#include <boost/archive/iterators/base64_from_binary.hpp>
#include <boost/archive/iterators/transform_width.hpp>
#include <boost/property_tree/detail/xml_parser_utils.hpp>
#include <fstream>
#include <sstream>

#include "command.hpp"
#include "tables.hpp"

namespace driver {
namespace {

using kiln::Value;

constexpr const char* style = R"(
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin-top: 2rem; border-bottom: 1px solid #8886; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .2rem 1.5rem .2rem 0; border-bottom: 1px solid #8883; white-space: pre-wrap; }
pre { overflow-x: auto; padding: .8rem; background: #8881; }
figure { margin: 1.5rem 0; }
img { max-width: 100%; }
)";

std::string escaped(const std::string& text) { return boost::property_tree::xml_parser::encode_char_entities(text); }

std::string contents_of(const std::filesystem::path& path) {
    std::ostringstream bytes;
    bytes << std::ifstream(path, std::ios::binary).rdbuf();
    return bytes.str();
}

std::string as_html(const Table& table) {
    std::string html = "<table>\n";
    for (const auto& row : table) {
        html += "<tr>";
        for (const std::string& cell : row)
            html += fmt::format("<{0}>{1}</{0}>", &row == table.data() ? "th" : "td", escaped(cell));
        html += "</tr>\n";
    }
    return html + "</table>\n";
}

std::string as_html(const kiln::Runtime& runtime, const std::string& name, const Value& figure) {
    namespace iterators = boost::archive::iterators;
    using Base64 = iterators::base64_from_binary<iterators::transform_width<const char*, 6, 8>>;
    std::string folder = std::filesystem::temp_directory_path() / "kiln-XXXXXX";
    if (!mkdtemp(folder.data()))
        throw kiln::Error(KILN_ERROR_IO, "there is no room for the report's figures in " + folder);
    const std::shared_ptr<void> tidy(nullptr, [&](void*) { std::filesystem::remove_all(folder); });
    runtime.save(folder + "/figure.png", figure);
    const std::string png = contents_of(folder + "/figure.png");
    return fmt::format(
        "<figure><img alt=\"{0}\" src=\"data:image/png;base64,{1}{2}\"><figcaption>{0}</figcaption></figure>\n",
        escaped(name), std::string(Base64(png.data()), Base64(png.data() + png.size())),
        std::string((3 - png.size() % 3) % 3, '='));
}

std::string shell_word(const std::string& text) {
    std::string word = "'";
    for (const char letter : text) word += letter == '\'' ? "'\\''" : std::string(1, letter);
    return word + "'";
}

std::string repeating_command(const Command& command, const Value& details) {
    std::string line = "kiln run " + shell_word(command.subject);
    for (const std::string& assignment : command.assignments) line += " --set " + shell_word(assignment);
    for (const char* option : {"seed", "device", "dtype", "precision"})
        if (!details[option].is_none()) line += fmt::format(" --{} {}", option, details[option].as_string());
    return command.options.threads == 0 ? line : fmt::format("{} --threads {}", line, command.options.threads);
}

Table versions(const kiln::Runtime& runtime) {
    Table table{{"part", "version"}, {"kiln", kiln_version()}};
    for (const Value& finding : runtime.diagnose().items())
        if (finding["found"].as_bool() && finding["name"].as_string() != "kernel cache")
            table.push_back({finding["name"].as_string(), finding["detail"].as_string()});
    for (const Value& plugin : runtime.plugins().items())
        if (plugin.contains("version"))
            table.push_back({"plugin " + plugin["name"].as_string(), plugin["version"].as_string()});
    return table;
}

}  // namespace

std::string report_page(const kiln::Runtime& runtime, const Command& command, const Value& details) {
    std::string html = fmt::format(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, "
        "initial-scale=1\">\n<title>{0}</title>\n<style>{1}</style>\n<h1>{0}</h1>\n",
        escaped(std::filesystem::path(command.subject).filename()), style);
    if (details["printed"].count() > 0)
        html += "<h2>Results</h2>\n" + (details["is_sweep"].as_bool()
                                            ? as_html(table_of_columns(details["printed"]))
                                            : "<pre>" + escaped(details["printed"].to_string()) + "</pre>\n");
    if (details["figures"].count() > 0) html += "<h2>Figures</h2>\n";
    for (const auto& [name, figure] : details["figures"].fields()) html += as_html(runtime, name, figure);
    html += "<h2>Steps</h2>\n<p>Times include any compiling. Formulas that were fused share a row.</p>\n" +
            as_html(table_of_steps(details["steps"]));
    if (command.profiles) html += "<h2>Kernels</h2>\n" + as_html(table_of_kernels(runtime.stats()["kernels"]));
    html += "<h2>To repeat this run</h2>\n<pre>" + escaped(repeating_command(command, details)) + "</pre>\n" +
            as_html(versions(runtime));
    return html + "<h2>The pipeline</h2>\n<pre>" + escaped(contents_of(command.subject)) + "</pre>\n</html>\n";
}

}  // namespace driver

// A piece is kept as its declarations and then its block, with a form feed after each but the last.

#include "jit/nvrtc/pieces.hpp"

#include <algorithm>
#include <boost/algorithm/string.hpp>
#include <map>

#include "expr/error.hpp"
#include "jit/compiler.hpp"

namespace kiln::jit {
namespace {

// Changes with the form in which pieces are kept.
constexpr int format_version = 1;

struct Directive {
    std::string name, text;
};

// The table's or the function's name. The module's first lines have none.
std::string name_declared_by(const std::string& directive) {
    if (directive.find(';') == std::string::npos) return "";
    std::vector<std::string> words;
    boost::split(words, directive.substr(0, directive.find('\n')), boost::is_any_of(" \t()[];"));
    return *std::ranges::find_if(words, [](const std::string& word) {
        return !word.empty() && word[0] != '.' && !std::isdigit(word[0]) && !word.starts_with("func_retval");
    });
}

// A module's outermost directives, each with all its lines.
std::vector<Directive> directives_of(const std::string& ptx) {
    std::vector<std::string> lines;
    std::vector<Directive> directives;
    boost::split(lines, ptx, boost::is_any_of(std::string_view("\n\0", 2)));
    int depth = 0;
    for (std::string& line : lines) {
        line = boost::trim_right_copy(line.substr(0, line.find("//")));
        const bool is_attribute = line.starts_with(".noreturn") || line.starts_with(".pragma");
        if (depth == 0 && line.starts_with('.') && !is_attribute) directives.emplace_back();
        depth += int(std::ranges::count(line, '{') - std::ranges::count(line, '}'));
        if (!line.empty() && !directives.empty()) directives.back().text += line + '\n';
    }
    for (Directive& directive : directives) directive.name = name_declared_by(directive.text);
    return directives;
}

// Makes one function of a module into a block that can stand among others.
std::string cut_out(const std::vector<Directive>& directives, const std::string& function) {
    std::string block =
        directives.at(std::ranges::find(directives, function, &Directive::name) - directives.begin()).text;
    block.erase(0, block.find('{'));
    boost::replace_all(block, function + "_param_", "kiln_param_");
    boost::replace_all(block, "\tret;", "\tbra kiln_end;");
    block.insert(block.rfind('}'), "kiln_end:\n");

    std::vector<bool> is_needed(directives.size());
    std::string reached = block, kept;
    // A function that the block uses may use others.
    for (bool has_grown = true; std::exchange(has_grown, false);)
        for (std::size_t at = 0; at < directives.size(); ++at) {
            if (is_needed[at] || reached.find(directives[at].name) == std::string::npos) continue;
            is_needed[at] = has_grown = true;
            reached += directives[at].text;
        }
    for (std::size_t at = 0; at < directives.size(); ++at)
        if (is_needed[at]) kept += directives[at].text + '\f';
    return kept + block;
}

Piece unpacked(const std::string& kept) {
    Piece piece;
    boost::split(piece.declarations, kept, boost::is_any_of("\f"));
    piece.block = std::move(piece.declarations.back());
    piece.declarations.pop_back();
    return piece;
}

}  // namespace

Pieces::Pieces(const std::string& identity, Translate translate)
    : identity_(fmt::format("piece {} of prelude {:x} by {}\n", format_version, prelude_digest(), identity)),
      translate_(std::move(translate)) {}

std::optional<std::string> Pieces::find(const std::string& key, const DiskCache& disk) const {
    std::optional<std::string> found = in_memory_.find(key);
    if (!found && (found = disk.find(key))) in_memory_.keep(key, found);
    return found;
}

std::vector<Piece> Pieces::of(const StraightKernel& kernel, const DiskCache& disk) const {
    const std::string context = identity_ + kernel.settings;
    std::map<std::string, std::optional<std::string>> kept;
    std::map<std::string, std::string> missing;
    std::string functions;
    for (const Statement& statement : kernel.statements) {
        const auto [entry, is_new] = kept.try_emplace(statement.piece);
        if (!is_new || (entry->second = find(context + statement.piece, disk))) continue;
        const std::string function = fmt::format("kiln_piece_{}", missing.size());
        missing[statement.piece] = function;
        functions += "extern \"C\" __global__ void " + function + statement.piece + '\n';
    }
    if (!missing.empty()) {
        const std::vector<Directive> directives = directives_of(
            translate_(kernel.head + with_prelude("}\n#include \"gpu_pieces.h\"\nnamespace kiln::prelude {\n") +
                       functions + "}\n"));
        for (const auto& [piece, function] : missing) {
            disk.keep(context + piece, kept[piece].emplace(cut_out(directives, function)));
            in_memory_.keep(context + piece, kept[piece]);
        }
    }
    std::vector<Piece> pieces;
    for (const Statement& statement : kernel.statements) pieces.push_back(unpacked(*kept[statement.piece]));
    return pieces;
}

}  // namespace kiln::jit

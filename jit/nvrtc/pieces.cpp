// A piece is kept as its declarations and then its block, with a form feed after each but the last.

#include "jit/nvrtc/pieces.hpp"

#include <algorithm>
#include <boost/algorithm/string.hpp>

#include "expr/error.hpp"
#include "jit/compiler.hpp"

namespace kiln::jit {
namespace {

// Changes with the form in which pieces are kept.
constexpr int format_version = 1;
constexpr std::size_t most_in_memory = 4096;

// A module's outermost directives, each with all its lines.
std::vector<std::string> directives_of(const std::string& ptx) {
    std::vector<std::string> lines, directives;
    boost::split(lines, ptx, boost::is_any_of(std::string_view("\n\0", 2)));
    int depth = 0;
    for (std::string& line : lines) {
        line = boost::trim_right_copy(line.substr(0, line.find("//")));
        const bool is_attribute = line.starts_with(".noreturn") || line.starts_with(".pragma");
        if (depth == 0 && line.starts_with('.') && !is_attribute) directives.emplace_back();
        depth += int(std::ranges::count(line, '{') - std::ranges::count(line, '}'));
        if (!line.empty() && !directives.empty()) directives.back() += line + '\n';
    }
    return directives;
}

// The table's or the function's name. The module's first lines have none.
std::string name_declared_by(const std::string& directive) {
    if (directive.find(';') == std::string::npos) return "";
    std::vector<std::string> words;
    boost::split(words, directive.substr(0, directive.find('\n')), boost::is_any_of(" \t()[];"));
    return *std::ranges::find_if(words, [](const std::string& word) {
        return !word.empty() && word[0] != '.' && !std::isdigit(word[0]) && !word.starts_with("func_retval");
    });
}

// Makes one function of a module into a block that can stand among others.
std::string cut_out(const std::vector<std::string>& directives, const std::string& function) {
    std::vector<std::string> names(directives.size());
    std::ranges::transform(directives, names.begin(), name_declared_by);
    std::string block = directives.at(std::ranges::find(names, function) - names.begin());
    block.erase(0, block.find('{'));
    boost::replace_all(block, function + "_param_", "kiln_param_");
    boost::replace_all(block, "\tret;", "\tbra kiln_end;");
    block.insert(block.rfind('}'), "kiln_end:\n");

    std::vector<bool> is_needed(directives.size());
    std::string reached = block, kept;
    for (std::size_t seen = 0; std::exchange(seen, reached.size()) < reached.size();)
        for (std::size_t at = 0; at < directives.size(); ++at)
            if (!is_needed[at] && (is_needed[at] = reached.find(names[at]) != std::string::npos))
                reached += directives[at];
    for (std::size_t at = 0; at < directives.size(); ++at)
        if (is_needed[at]) kept += directives[at] + '\f';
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
    const std::lock_guard lock(mutex_);
    const auto found = in_memory_.find(key);
    return found == in_memory_.end() ? disk.find(key) : found->second;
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
        const std::vector<std::string> directives = directives_of(
            translate_(kernel.head + with_prelude("}\n#include \"gpu_pieces.h\"\nnamespace kiln::prelude {\n") +
                       functions + "}\n"));
        for (const auto& [piece, function] : missing)
            disk.keep(context + piece, kept[piece].emplace(cut_out(directives, function)));
    }
    std::vector<Piece> pieces;
    for (const Statement& statement : kernel.statements) pieces.push_back(unpacked(*kept[statement.piece]));
    const std::lock_guard lock(mutex_);
    if (in_memory_.size() > most_in_memory) in_memory_.clear();
    for (auto& [piece, text] : kept) in_memory_.try_emplace(context + piece, std::move(*text));
    return pieces;
}

}  // namespace kiln::jit

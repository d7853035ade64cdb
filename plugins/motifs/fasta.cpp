// FASTA: each sequence is a line that starts with '>', and then lines of letters.

#include "sequences.hpp"

namespace motifs {
namespace {

constexpr std::int64_t lines_between_reports = 1 << 18;

[[noreturn]] void refuse_at(const std::string& path, std::int64_t line, std::size_t column, const std::string& cause) {
    throw kiln::Error(KILN_ERROR_FILE, kiln::text(path, ":", line, ":", column, ": ", cause), int(line), int(column));
}

std::string_view without_indent(std::string_view line) {
    return line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
}

}  // namespace

Value read_fasta(const Job& job) {
    const std::string path = job.input("path").as_string();
    const Value file = kiln::read_text(path);
    const std::string_view text = file.as_view();
    std::vector<std::uint8_t> bases;
    bases.reserve(text.size());
    std::vector<std::int64_t> starts;
    std::vector<std::string> names;
    std::string_view rest = text;
    for (std::int64_t number = 1; !rest.empty(); ++number) {
        if (number % lines_between_reports == 0) job.run.progress(1 - double(rest.size()) / double(text.size()));
        const std::string_view whole = kiln::take_line(rest), line = without_indent(whole);
        if (line.empty() || line[0] == ';' || line[0] == '#') continue;
        if (line[0] == '>') {
            const std::string_view header = without_indent(line.substr(1));
            names.emplace_back(header.substr(0, header.find_first_of(" \t")));
            starts.push_back(std::ssize(bases));
        } else if (names.empty()) {
            refuse_at(
                path, number, 1,
                kiln::text("FASTA starts with a header, such as >name", line[0] == '@' ? "; is this FASTQ?" : ""));
        } else if (const std::size_t at = append_bases(whole, bases); at != std::string_view::npos) {
            refuse_at(path, number, at + 1, fault_of(whole.substr(at)));
        }
    }
    if (names.empty()) throw kiln::Error(KILN_ERROR_FILE, "has no sequences");
    starts.push_back(std::ssize(bases));
    return kiln::record({{"bases", kiln::own(std::move(bases))},
                         {"starts", kiln::own(std::move(starts))},
                         {"names", kiln::texts(names)}});
}

}  // namespace motifs

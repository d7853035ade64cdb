#include "sequences.hpp"

namespace motifs {
namespace {

using kiln::require;

constexpr std::uint8_t unknown_base = 4, white_space = 5, no_base = 6;

constexpr auto codes = [] {
    std::array<std::uint8_t, 256> table{};
    table.fill(no_base);
    const auto set = [&](std::string_view capitals, std::uint8_t code) {
        for (const unsigned char capital : capitals) table[capital] = table[capital - 'A' + 'a'] = code;
    };
    set("A", 0), set("C", 1), set("G", 2), set("TU", 3), set("NXRYSWKMBDHV", unknown_base);
    for (const unsigned char space : std::string_view(" \t\r\n")) table[space] = white_space;
    return table;
}();

Sequences from_texts(const std::vector<Value>& texts) {
    std::vector<std::uint8_t> bases;
    std::vector<std::int64_t> starts{0};
    for (const Value& text : texts) {
        require(text.kind() == KILN_KIND_STRING, "sequence ", starts.size() - 1, " is not a text");
        const std::string_view letters = text.as_view();
        if (const std::size_t at = append_bases(letters, bases); at != std::string::npos)
            require(false, "sequence ", starts.size() - 1, ", letter ", at, ": ", fault_of(letters.substr(at)));
        starts.push_back(std::ssize(bases));
    }
    return {kiln::own(std::move(bases)), starts};
}

Tensor bases_of(const Job& job, const Value& given) {
    const Tensor bases = job.run.resident(given.tensor());
    require(bases.ndim() == 1 && bases.dtype() >= kiln::int8 && bases.dtype() <= kiln::uint64,
            "bases must be a vector of integers, not ", kiln_dtype_name(bases.dtype()), " of shape ", bases.shape());
    return bases;
}

}  // namespace

std::size_t append_bases(std::string_view letters, std::vector<std::uint8_t>& bases) {
    for (std::size_t at = 0; at < letters.size(); ++at) {
        const std::uint8_t code = codes[std::uint8_t(letters[at])];
        if (code == no_base) return at;
        if (code != white_space) bases.push_back(code);
    }
    return std::string_view::npos;
}

std::string fault_of(std::string_view rest) {
    const char first = rest[0];
    if (first < ' ' || first > '~') return "a character that is not printable ASCII is not a base";
    const auto is_among = [&](std::string_view some) { return some.find(first) != std::string_view::npos; };
    return kiln::text("'", first, "' is not a base",
                      is_among("-.")              ? "; take the gaps out of an alignment"
                      : is_among("EFILPQefilpq*") ? "; is this a protein?"
                      : is_among(">")             ? "; a header must start its line"
                                                  : "");
}

Sequences sequences_of(const Job& job) {
    const Value given = job.input("sequences");
    if (given.kind() == KILN_KIND_STRING) return from_texts({given});
    if (given.kind() == KILN_KIND_TEXTS || given.kind() == KILN_KIND_LIST) return from_texts(given.items());
    if (given.kind() == KILN_KIND_TENSOR) return {bases_of(job, given), {0, given.tensor().size()}};
    require(given.contains("bases") && given.contains("starts"),
            "sequences must be a FASTA file's record, a text, a column of texts, or a vector of bases");
    Sequences all{bases_of(job, given["bases"]), given["starts"].to_vector<std::int64_t>(), given.get("names")};
    require(!all.starts.empty() && all.starts[0] == 0 && all.starts.back() == all.bases.size() &&
                std::ranges::is_sorted(all.starts),
            "starts must rise from 0 to the number of bases, ", all.bases.size());
    require(all.names.is_none() || all.names.count() + 1 == all.starts.size(), "names must be a text for each of the ",
            all.starts.size() - 1, " sequences");
    return all;
}

}  // namespace motifs

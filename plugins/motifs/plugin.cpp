// Scans DNA with a scoring matrix. The maths is in scanning.kiln.

#include <cmath>
#include <limits>
#include <numeric>

#include "sequences.hpp"

namespace motifs {
namespace {

using kiln::require;

constexpr const char* scanning = "scanning.kiln";
constexpr std::int64_t batch_windows = 1 << 25, most_width = 1000;

struct Motif {
    Value tables;
    // The most that two ways to add up a window's entries can differ by.
    double rounding;
};

Motif motif_of(const Job& job) {
    require(job.input("matrix").kind() == KILN_KIND_TENSOR && job.input("matrix").tensor().dtype() < kiln::complex64,
            "matrix must be a dense array of real numbers");
    const Tensor matrix = job.input("matrix").tensor();
    const kiln::Shape shape = matrix.shape();
    require(shape.size() == 2 && shape[0] > 0 && shape[1] == 4,
            "matrix needs a row for each place and columns for A, C, G and T, but has shape ", shape,
            shape.size() == 2 && shape[0] == 4 ? "; its transpose would fit" : "");
    require(shape[0] <= most_width, "matrix has ", shape[0], " rows, and the limit is ", most_width);

    const auto entries = matrix.to_vector<double>();
    std::vector<double> largest(shape[0]);
    for (std::size_t i = 0; i < entries.size(); ++i) {
        require(entries[i] < INFINITY, "row ", i / 4, " of matrix has ", entries[i], "; a score is finite or -inf");
        if (std::isfinite(entries[i])) largest[i / 4] = std::max(largest[i / 4], std::abs(entries[i]));
    }
    const char* dtype = kiln_dtype_name(kiln::working_dtype(job.run.options.dtype, {matrix}));
    // Or a 16-bit dtype would round the tables at every call.
    job.run.options.dtype = KILN_NO_DTYPE;
    const double epsilon = dtype == std::string_view("float32") ? std::numeric_limits<float>::epsilon()
                                                                : std::numeric_limits<double>::epsilon();
    return {job(scanning, "motif_of", matrix, dtype, job.input("strands"), job.input("unknown")),
            epsilon * double(shape[0]) * std::reduce(largest.begin(), largest.end())};
}

// The word that starts at each base. Spelling them is what checks bases that came as numbers.
Tensor words_of(const Job& job, const Tensor& bases, const Motif& motif) {
    try {
        return job(scanning, "extended", bases, motif.tables).tensor();
    } catch (const kiln::Error& error) {
        if (error.kind != KILN_ERROR_VALUE) throw;
        const Value first = job(scanning, "first_other", bases);
        throw kiln::Error(KILN_ERROR_VALUE,
                          kiln::text("bases are 0 to 3 for A, C, G and T, and 4 for unknown, but number ",
                                     first[0].as_int(), " is ", first[1].to_string()));
    }
}

void limit_hits(const Job& job, std::int64_t count) {
    if (const std::int64_t most = job.input("max_hits").as_int(); count > most)
        throw kiln::Error(
            KILN_ERROR_LIMIT,
            kiln::text("more than ", most, " windows reach the threshold; raise it or max_hits, or use motifs.scan"));
}

Value spelled(const Tensor& sites) {
    const auto bases = sites.to_vector<std::uint8_t>();
    std::vector<std::string> words(sites.shape()[0], std::string(sites.shape()[1], ' '));
    auto base = bases.begin();
    for (std::string& word : words)
        for (char& letter : word) letter = base_letters[*base++];
    return kiln::texts(words);
}

struct Motifs : kiln::Plugin {
    using Plugin::Plugin;

    Value read(kiln::Context& run, const Value& inputs) const { return read_fasta({*this, run, inputs}); }

    Value scan(kiln::Context& run, const Value& inputs) const {
        const Job job{*this, run, inputs};
        const Motif motif = motif_of(job);
        const Sequences given = sequences_of(job);
        return job(scanning, "scan", words_of(job, given.bases, motif), job.array(given.starts), motif.tables);
    }

    Value hits(kiln::Context& run, const Value& inputs) const {
        const Job job{*this, run, inputs};
        const Motif motif = motif_of(job);
        const double threshold = inputs["threshold"].as_float() - motif.rounding;
        require(!std::isnan(threshold), "threshold is NaN");
        const Sequences given = sequences_of(job);
        const Tensor dna = words_of(job, given.bases, motif), starts = job.array(given.starts);
        const std::int64_t windows = given.bases.size(), reach = dna.size() - windows;

        const auto lies_in_one_sequence = [&, width = motif.tables["places"].tensor().size()](std::int64_t at) {
            return at + width <= *std::ranges::upper_bound(given.starts, at);
        };
        std::vector<std::int64_t> marked;
        for (std::int64_t first = 0; first < windows; first += batch_windows) {
            const std::int64_t last = std::min(first + batch_windows, windows);
            const Value marks = job(scanning, "marks", dna.rows(first, last + reach), motif.tables, threshold);
            std::ranges::copy_if(job(scanning, "marked_windows", marks, first).to_vector<std::int64_t>(),
                                 std::back_inserter(marked), lies_in_one_sequence);
            limit_hits(job, std::ssize(marked));
            run.progress(double(last) / double(windows));
        }
        const Value found = job(scanning, "hits", dna, starts, motif.tables, threshold, job.array(marked));
        limit_hits(job, found["score"].tensor().size());

        kiln::Fields table = found.with_fields({{"site", spelled(found["site"].tensor())}}).fields();
        if (!given.names.is_none()) {
            std::vector<Value> names;
            for (const std::int64_t number : found["sequence"].to_vector<std::int64_t>())
                names.push_back(given.names[number]);
            table.emplace(table.begin(), "name", kiln::list(names, KILN_KIND_TEXTS));
        }
        return kiln::record(table);
    }

    static constexpr kiln::Op<Motifs> ops[] = {
        {"read", &Motifs::read}, {"scan", &Motifs::scan}, {"hits", &Motifs::hits}};
};

}  // namespace
}  // namespace motifs

KILN_PLUGIN(motifs::Motifs)

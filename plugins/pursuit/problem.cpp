#include "problem.hpp"

#include <algorithm>

namespace pursuit {
namespace {

constexpr const char* problem_file = "problem.kiln";
// A batch's largest array. A CPU does best if that stays in its cache, and a GPU with few launches.
constexpr std::int64_t cpu_batch_elements = std::int64_t{1} << 21, gpu_batch_elements = std::int64_t{1} << 27;

}  // namespace

// Indices and counts keep their own dtypes, so the option is applied by hand.
Job::Job(const kiln::Plugin& plugin, kiln::Context& run, const Value& inputs, std::string op)
    : kiln::Job{plugin, run, inputs}, op_(std::move(op)), asked_(std::exchange(run.options.dtype, KILN_NO_DTYPE)) {
    // Ties, ranks and stopping rules are all judged against the dtype's own rounding.
    run.options.precision = kiln::accurate;
}

void Job::require(bool holds, const std::string& message) const {
    if (!holds) throw kiln::Error(KILN_ERROR_VALUE, "pursuit." + op_ + ": " + message);
}

Tensor Job::matrix(const Value& given, const std::string& name) {
    require(!kiln::is_complex(given.dtype()), name + " must be real, not complex");
    if (given.kind() == KILN_KIND_CSR) return (*this)(problem_file, "dense", given, dtype).tensor();
    Tensor tensor = given.tensor();
    require(tensor.ndim() == 1 || tensor.ndim() == 2,
            name + " must be a matrix or one row, but has shape " + kiln::text(tensor.shape()));
    return tensor.ndim() == 1 ? (*this)(problem_file, "as_row", tensor).tensor() : tensor;
}

void Job::choose_dtype(const std::vector<Value>& arrays) {
    for (const Value& array : arrays) require(array.is_none() || array.is_array(), "it takes arrays of numbers");
    dtype = kiln_dtype_name(kiln::working_dtype(asked_, arrays));
}

bool Job::splits_products(std::int64_t signals, std::int64_t atoms, std::int64_t length) const {
    // Tensor cores round their sums towards zero, which would show in longer ones.
    const bool is_short = length <= 1024 && atoms <= 4096;
    const bool is_large = std::min(atoms, length) >= 128 && signals * atoms >= (std::int64_t{1} << 29) / length;
    return run.is_on_gpu() && is_float32() && is_short && is_large;
}

Value Job::in_batches(std::int64_t rows, std::int64_t elements_per_row, const Work& work) {
    constexpr std::int64_t alignment = 4;
    const std::int64_t budget = run.is_on_gpu() ? gpu_batch_elements : cpu_batch_elements;
    const std::int64_t most_rows = std::max(budget / elements_per_row, 4 * alignment);
    const double from = progress_from, to = progress_to;
    const auto reached = [&](std::int64_t row) { return rows ? from + (to - from) * double(row) / double(rows) : to; };
    const Work by_halves = [&](std::int64_t first, std::int64_t last) {
        if (last - first <= most_rows) {
            progress_from = reached(first);
            progress_to = reached(last);
            Value found = work(first, last);
            progress(1);
            return found;
        }
        const std::int64_t middle = first + (last - first) / 2 / alignment * alignment;
        const Value first_half = by_halves(first, middle);
        return join(first_half, by_halves(middle, last));
    };
    Value all = by_halves(0, rows);
    progress_from = from;
    progress_to = to;
    return all;
}

Value Job::join(const Value& first, const Value& second) {
    kiln::Fields fields = first.fields();
    for (auto& [name, value] : fields)
        value = (*this)(problem_file, value.kind() == KILN_KIND_CSR ? "join_csr" : "join", value, second[name]);
    return kiln::record(fields);
}

Tensor Job::share_of(const Tensor& rows) {
    if (run.runtime.rank_count() == 1) return rows;
    const kiln::Share share = run.runtime.share_of(rows.shape()[0]);
    first_row = share.first;
    return rows.rows(share.first, share.last);
}

std::int64_t Job::total(std::int64_t own) const { return first_row ? run.runtime.all_reduce(own).as_int() : own; }

Value Job::gathered(const Value& own) {
    if (!first_row) return own;
    std::vector<Value> parts = run.runtime.gather(own);
    for (std::size_t gap = 1; gap < parts.size(); gap *= 2)
        for (std::size_t i = 0; i + gap < parts.size(); i += 2 * gap)
            parts[i] = join(parts[i], std::exchange(parts[i + gap], {}));
    return parts[0];
}

void Dictionary::normalise(Job& job) {
    if (normalised.is_none()) normalised = job(problem_file, "unit_atoms", matrix, has_gram() ? "with" : "without");
}

std::pair<Tensor, std::int64_t> checked_energy(Job& job, const Value& matrix, const std::string& name,
                                               std::int64_t first_row) {
    const Value measured = matrix.kind() == KILN_KIND_CSR ? job(problem_file, "csr_energies", matrix)
                                                          : job(problem_file, "energies", matrix, job.dtype);
    const std::vector<std::int64_t> faults = measured[1].to_vector<std::int64_t>();
    job.require(faults[0] < 0, "row " + std::to_string(first_row + faults[0]) + " of " + name +
                                   " has NaN, infinity, or values too large to square in " + job.dtype);
    return {measured[0].tensor(), faults[1]};
}

Signals read_signals(Job& job, const Value& given, Split split) {
    const Tensor all = job.matrix(given, "signals"), rows = split == Split::No ? all : job.share_of(all);
    job.require(all.shape()[1] > 0, "the signals have no values: their shape is " + kiln::text(all.shape()));
    const auto [energy, own_zeros] = checked_energy(job, rows, "signals", job.first_row.value_or(0));
    if (const std::int64_t zeros = job.total(own_zeros))
        job.run.warn("found " + counted(zeros, "zero signal") + ", with nothing to code");
    return {rows, energy, all.shape()[0]};
}

Dictionary read_dictionary(Job& job, const Value& given, const Signals& signals, Format wanted) {
    job.require(!kiln::is_complex(given.dtype()), "dictionary must be real, not complex");
    const Value matrix = wanted == Format::Csr && given.kind() == KILN_KIND_CSR
                             ? job(problem_file, "cast_csr", given, job.dtype)
                             : job(problem_file, "cast", job.matrix(given, "dictionary"), job.dtype);
    const kiln::Shape shape = matrix.shape();
    Dictionary dictionary{matrix, shape[0], shape[1]};
    if (dictionary.length != signals.length()) {
        const bool atoms_fit = dictionary.atoms == signals.length(),
                   count_fits = dictionary.length == signals.whole_count;
        const bool both_fit = dictionary.atoms == signals.whole_count;
        const std::string fitting = atoms_fit    ? "; the dictionary's transpose would fit"
                                    : count_fits ? "; the signals' transpose would fit"
                                    : both_fit   ? "; the transposes of both would fit"
                                                 : "";
        job.require(false, "dictionary has shape " + kiln::text(shape) + " and signals " +
                               kiln::text(kiln::Shape{signals.whole_count, signals.length()}) +
                               ", but their rows need the same length" + fitting);
    }
    job.require(dictionary.atoms > 0, "the dictionary has no atoms");
    if (const std::int64_t zeros = checked_energy(job, matrix, "dictionary").second)
        job.run.warn("the dictionary has " + counted(zeros, "zero atom"));
    if (dictionary.has_gram()) {
        dictionary.normalise(job);
        if (const std::int64_t duplicates =
                job(problem_file, "count_duplicates", dictionary.normalised["gram"]).as_int())
            job.run.warn("the dictionary has " + counted(duplicates, "duplicate atom") + ", so codes are not unique");
    }
    return dictionary;
}

Format format_of(const Value& inputs) { return inputs["format"].as_string() == "csr" ? Format::Csr : Format::Dense; }

std::string counted(std::int64_t count, const std::string& noun) {
    return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

kiln::Fields results(Job& job, const Value& found, const Value& given_signals, const std::vector<std::string>& names) {
    const bool is_single = given_signals.shape().size() == 1;
    kiln::Fields fields;
    for (const std::string& name : names) fields.emplace_back(name, found[name]);
    fields = job.gathered(kiln::record(fields)).fields();
    for (auto& [name, value] : fields)
        if (is_single && value.kind() != KILN_KIND_CSR) value = job(problem_file, "only_row", value);
    return fields;
}

}  // namespace pursuit

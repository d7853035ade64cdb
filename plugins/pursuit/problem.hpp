#pragma once

// What the ops share: checked inputs, batches, and the form of the results.

#include <kiln/plugin.hpp>

namespace pursuit {

using kiln::Tensor;
using kiln::Value;

class Job : public kiln::Job {
public:
    Job(const kiln::Plugin& plugin, kiln::Context& run, const Value& inputs, std::string op);

    kiln::Function formula(const std::string& file, const std::string& name) const {
        return plugin.formula(file, name);
    }
    template <class... Args>
    Value at_precision(kiln::Precision precision, const kiln::Function& function, const Args&... args) {
        kiln::Options options = run.options;
        options.precision = precision;
        return function.with(options)(args...);
    }

    void require(bool holds, const std::string& message) const;
    // A real matrix, or a vector as its one row.
    Tensor matrix(const Value& given, const std::string& name);
    // Settles `dtype` from the caller's option, or else from these arrays.
    void choose_dtype(const std::vector<Value>& arrays);
    bool is_float32() const { return std::string_view(dtype) == "float32"; }
    // Whether three TF32 products of parts are quicker than one in float32, and as accurate.
    bool splits_products(std::int64_t signals, std::int64_t atoms, std::int64_t length) const;

    // Gives `work(first, last)` a batch of rows at a time, and joins the fields of the records that it gives.
    using Work = std::function<Value(std::int64_t first, std::int64_t last)>;
    Value in_batches(std::int64_t rows, std::int64_t elements_per_row, const Work& work);
    Value join(const Value& first, const Value& second);
    // A share of the work in hand, which is the part of the op from `progress_from` to `progress_to`.
    void progress(double share) const { run.progress(progress_from + share * (progress_to - progress_from)); }

    // Leaves this rank its share of the rows, of signals or of what goes with them.
    Tensor share_of(const Tensor& rows);
    // The sum of the ranks' counts, and their rows in order. Unless rows were shared out, these change nothing.
    std::int64_t total(std::int64_t own) const;
    Value gathered(const Value& own);

    // Where the rows are shared out, the number of this rank's first.
    std::optional<std::int64_t> first_row;
    const char* dtype = "float64";
    double progress_from = 0, progress_to = 1;

private:
    std::string op_;
    kiln::DType asked_;
};

struct Signals {
    Tensor rows;
    // The squared norm of each.
    Tensor energy;
    // Of all the ranks.
    std::int64_t whole_count = count();

    std::int64_t count() const { return rows.shape()[0]; }
    std::int64_t length() const { return rows.shape()[1]; }
};

struct Dictionary {
    // Dense or CSR, in the job's dtype.
    Value matrix;
    std::int64_t atoms, length;
    // For a dense one, once it is needed: `unit` atoms, their `lengths`, and their `gram` matrix unless it is too
    // large.
    Value normalised = {};

    bool is_sparse() const { return matrix.kind() == KILN_KIND_CSR; }
    bool has_gram() const { return !is_sparse() && atoms <= 4096; }
    void normalise(Job& job);
};

enum class Format : std::uint8_t { Dense, Csr };

enum class Split : std::uint8_t { No, AmongRanks };

// These refuse what is not finite, and warn of what is degenerate.
Signals read_signals(Job& job, const Value& given, Split split);
Dictionary read_dictionary(Job& job, const Value& given, const Signals& signals, Format wanted);
// The energy of each row, and how many are zero.
std::pair<Tensor, std::int64_t> checked_energy(Job& job, const Value& matrix, const std::string& name,
                                               std::int64_t first_row = 0);

Format format_of(const Value& inputs);
// "1 atom" or "2 atoms".
std::string counted(std::int64_t count, const std::string& noun);
// Only the fields named. Those of a single signal that came as a vector lose their first axis.
kiln::Fields results(Job& job, const Value& found, const Value& given_signals, const std::vector<std::string>& names);

}  // namespace pursuit

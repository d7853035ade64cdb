// Matching pursuit and orthogonal matching pursuit.

#include <algorithm>

#include "coders.hpp"

namespace pursuit {
namespace {

constexpr const char* greedy_file = "greedy.kiln";
// A goal that no residual meets.
constexpr double never = -1;
// Room for this many steps comes first where a goal decides, and it doubles for a batch that needs more.
constexpr std::int64_t first_room = 16;
// Ordering a signal's atoms takes the square of its steps, so beyond this CSR is made from dense rows.
constexpr std::int64_t most_steps_to_order = 128;

struct Endings {
    std::int64_t out_of_steps, close_enough, stalled;
};

Endings count_endings(Job& job, const Value& found) {
    const auto counts = job(greedy_file, "count_endings", found["endings"]).to_vector<std::int64_t>();
    return {counts[0], counts[1], counts[2]};
}

bool has_goal(const Greedy& how) { return !how.tol.is_none() || !how.min_abs.is_none(); }
bool goal_decides(const Greedy& how) { return has_goal(how) && (how.is_orthogonal || how.k.is_none()); }

std::int64_t steps_asked(const Dictionary& dictionary, const Greedy& how) {
    if (goal_decides(how)) return 10 * dictionary.length;
    return how.k.is_none() ? std::max<std::int64_t>(dictionary.atoms / 10, 1) : how.k.as_int();
}

std::int64_t most_steps(const Dictionary& dictionary, const Greedy& how) {
    const std::int64_t asked = steps_asked(dictionary, how);
    if (how.is_orthogonal) return std::min({asked, dictionary.atoms, dictionary.length});
    return how.reselect ? asked : std::min(asked, dictionary.atoms);
}

std::int64_t padded_atoms(const Dictionary& dictionary) { return dictionary.normalised["unit"].shape()[0]; }

// OMP's kernel for a GPU keeps 6 rows of a signal's basis in registers and needs no last; plugin.yaml has its limits.
std::int64_t rows_in_memory(std::int64_t room) { return std::max<std::int64_t>(room - 7, 0); }
std::int64_t shared_elements_for_rows(const Job& job, std::int64_t room) {
    return 99 * 1024 / (job.is_float32() ? 4 : 8) - 12 * room - 272;
}

// Those that are not in a workspace.
std::int64_t near_rows(const Job& job, const Dictionary& dictionary, std::int64_t room) {
    const std::int64_t fit = shared_elements_for_rows(job, room) / padded_atoms(dictionary);
    return std::clamp<std::int64_t>(job.run.is_on_gpu() ? fit : room, 0, rows_in_memory(room));
}

// The largest array that one signal needs.
std::int64_t elements_per_signal(const Job& job, const Dictionary& dictionary, const Greedy& how, std::int64_t room) {
    const std::int64_t least = std::max({dictionary.atoms, dictionary.length, room}), atoms = padded_atoms(dictionary);
    if (!how.is_orthogonal) return least;
    const bool has_kernel =
        dictionary.has_gram() && (job.run.is_on_gpu() ? shared_elements_for_rows(job, room) >= 0
                                                      : room * atoms <= 131072 && dictionary.length <= 16384);
    const std::int64_t far_rows = rows_in_memory(room) - near_rows(job, dictionary, room);
    return std::max(least, has_kernel ? far_rows * atoms : room * dictionary.length);
}

Value correlations_of(Job& job, const Dictionary& dictionary, const Signals& batch) {
    if (!dictionary.has_gram()) return {};
    // The compiler gives tensor cores sums of at most 1,024 terms.
    const bool by_halves =
        job.splits_products(batch.count(), dictionary.atoms, dictionary.length) && dictionary.length <= 336;
    return job(greedy_file, by_halves ? "correlate_by_halves" : "correlate", batch.rows, batch.energy,
               dictionary.normalised["unit"]);
}

// Each signal's `support` and `weights`, by step.
Value take_steps(Job& job, const Dictionary& dictionary, const Signals& batch, const Greedy& how, std::int64_t room) {
    const Value &atoms = dictionary.normalised, correlations = correlations_of(job, dictionary, batch);
    const double tol = how.tol.is_none() ? never : how.tol.as_float();
    if (how.is_orthogonal)
        return job(greedy_file, "omp", batch.rows, batch.energy, atoms, correlations, room, tol,
                   near_rows(job, dictionary, room));
    return job(greedy_file, "mp", batch.rows, batch.energy, atoms, correlations, room, tol < 0 ? never : tol * tol,
               how.min_abs.is_none() ? never : how.min_abs.as_float(), how.reselect);
}

Value pursue(Job& job, const Dictionary& dictionary, const Signals& signals, const Greedy& how, std::int64_t room) {
    const std::int64_t most = most_steps(dictionary, how);
    const std::int64_t per_signal = elements_per_signal(job, dictionary, how, room);
    return job.in_batches(signals.count(), per_signal, [&](std::int64_t first, std::int64_t last) {
        const Signals batch{signals.rows.rows(first, last), signals.energy.rows(first, last)};
        Value found = take_steps(job, dictionary, batch, how, room);
        if (room < most && count_endings(job, found).out_of_steps > 0)
            return pursue(job, dictionary, batch, how, std::min(2 * room, most));
        return found;
    });
}

Value codes_of(Job& job, const Tensor& support, const Tensor& weights, std::int64_t atoms, Format format) {
    if (format == Format::Dense) return job(greedy_file, "dense_codes", support, weights, atoms);
    if (support.shape()[1] <= most_steps_to_order) {
        const Value ordered = job(greedy_file, "ordered_codes", support, weights);
        return job("problem.kiln", "compress", ordered[0], ordered[1], atoms);
    }
    job.progress_from = job.progress_to;
    return job.in_batches(support.shape()[0], atoms, [&](std::int64_t first, std::int64_t last) {
        const Value dense =
            job(greedy_file, "dense_codes", support.rows(first, last), weights.rows(first, last), atoms);
        return kiln::record({{"codes", job("problem.kiln", "compress", dense, Value(), atoms)}});
    })["codes"];
}

Value greedy_op(Job& job, const Value& inputs, const Greedy& how) {
    job.choose_dtype({inputs["dictionary"], inputs["signals"]});
    const Signals signals = read_signals(job, inputs["signals"], Split::AmongRanks);
    Dictionary dictionary = read_dictionary(job, inputs["dictionary"], signals, Format::Dense);
    const Value found = code_greedily(job, dictionary, signals, how, format_of(inputs));

    Endings endings = count_endings(job, found);
    endings.stalled = job.total(endings.stalled);
    endings.out_of_steps = job.total(endings.out_of_steps);
    const std::int64_t asked = steps_asked(dictionary, how), most = most_steps(dictionary, how);
    if (endings.stalled > 0)
        job.run.warn(counted(endings.stalled, "signal") +
                     " ended early: no atom that was left could reduce the residual by more than rounding");
    if (endings.out_of_steps > 0 && goal_decides(how))
        job.run.warn(counted(endings.out_of_steps, "signal") + " did not get close enough in " + counted(most, "step"));
    else if (endings.out_of_steps > 0 && asked > most)
        job.run.warn("k is " + std::to_string(asked) + ", but a dictionary of shape " +
                     kiln::text(kiln::Shape{dictionary.atoms, dictionary.length}) + " allows only " +
                     counted(most, "step"));
    return kiln::record(results(job, found, inputs["signals"], {"codes", "residual", "iterations"}));
}

}  // namespace

Value code_greedily(Job& job, Dictionary& dictionary, const Signals& signals, const Greedy& how, Format format) {
    dictionary.normalise(job);
    const std::int64_t most = most_steps(dictionary, how);
    job.require(std::in_range<std::int32_t>(most), "k must be less than 2^31, not " + std::to_string(most));
    const Value found = pursue(job, dictionary, signals, how, has_goal(how) ? std::min(first_room, most) : most);
    kiln::Fields fields = found.fields();
    fields.emplace_back("codes",
                        codes_of(job, found["support"].tensor(), found["weights"].tensor(), dictionary.atoms, format));
    return kiln::record(fields);
}

Value mp(Job& job, const Value& inputs) {
    return greedy_op(job, inputs, {false, inputs["k"], inputs["tol"], inputs["min_abs"], inputs["reselect"].as_bool()});
}

Value omp(Job& job, const Value& inputs) { return greedy_op(job, inputs, {true, inputs["k"], inputs["tol"]}); }

}  // namespace pursuit

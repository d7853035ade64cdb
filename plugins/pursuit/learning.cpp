// Mini-batch dictionary learning.

#include <algorithm>
#include <cmath>

#include "coders.hpp"

namespace pursuit {
namespace {

constexpr const char* learning_file = "learning.kiln";
constexpr std::int64_t model_version = 1;
// Batch t is weighted like t to this power, so that the codes of early, poor dictionaries are forgotten.
constexpr double forgetting = 10;
// An atom is dead once this many signals for each atom have passed it by, or all of them have.
constexpr std::int64_t patience_per_atom = 20;

Value code(Job& job, const Value& inputs, const Value& atoms, const Signals& signals, Format format) {
    Dictionary dictionary{atoms, atoms.shape()[0], signals.length()};
    const std::string coder = inputs["coder"].as_string();
    const Value tol = inputs["tol"];
    if (coder == "omp" || coder == "mp")
        return code_greedily(job, dictionary, signals, {coder == "omp", inputs["k"], tol}, format);
    job.require(inputs["k"].is_none(), "k is for omp and mp; " + coder + " takes a penalty");
    const Shrinkage how{inputs["prox"], inputs["penalty"].as_float(), tol.is_none() ? 1e-3 : tol.as_float(),
                        inputs["max_iter"].as_int()};
    return (coder == "fista" ? code_by_fista : code_by_lca)(job, dictionary, signals, how, format);
}

Value first_atoms(Job& job, const Value& inputs, const Signals& signals) {
    job.require(inputs["atoms"].is_none() != inputs["dictionary"].is_none(),
                "give either the number of atoms or a dictionary to start from");
    if (inputs["atoms"].is_none()) return read_dictionary(job, inputs["dictionary"], signals, Format::Dense).matrix;
    return job(learning_file, "picked_atoms", signals.rows, inputs["atoms"], job.dtype);
}

}  // namespace

Value learn(Job& job, const Value& inputs) {
    job.choose_dtype({inputs["dictionary"], inputs["signals"]});
    Signals signals = read_signals(job, inputs["signals"], Split::No);
    const std::int64_t count = signals.count(), epochs = inputs["epochs"].as_int();
    job.require(count > 0, "there are no signals to learn from");
    // Every batch picks from all of them, so they go to the device once.
    if (job.run.is_on_gpu() && signals.rows.device() == "cpu")
        signals.rows = job.run.runtime.copy(signals.rows, job.run.options.device);

    Value state = job(learning_file, "start", first_atoms(job, inputs, signals));
    const std::int64_t patience = std::min(patience_per_atom * state["dictionary"].shape()[0], count);
    const std::int64_t batches = (count - 1) / inputs["batch"].as_int() + 1;
    // The last coding of all the signals is about one more epoch of work.
    const double share = 1 / (double(batches) * double(epochs + 1));
    std::vector<double> history;
    if (const Value kept = job.run.resume(); !kept.is_none()) {
        state = job.run.resident(kept["state"]);
        history = kept["history"].to_vector<double>();
    }
    for (std::int64_t epoch = std::ssize(history), updates = epoch * batches; epoch < epochs; ++epoch) {
        const Tensor order = job(learning_file, "shuffled", count).tensor();
        Value squares = 0.0;
        for (std::int64_t i = 0; i < batches; ++i) {
            job.progress_from = share * double(updates);
            job.progress_to = share * double(++updates);
            const Tensor picks = order.rows(count * i / batches, count * (i + 1) / batches);
            const auto [y, energy] = job(learning_file, "mini_batch", signals.rows, signals.energy, picks).unpack<2>();
            const Value found = code(job, inputs, state["dictionary"], {y.tensor(), energy.tensor()}, Format::Dense);
            const double memory = std::pow(1 - 1 / double(updates), forgetting);
            state = job(learning_file, "update", state, y, found["codes"], memory, patience);
            squares = job(learning_file, "add_squares", squares, found["residual"]);
        }
        history.push_back(std::sqrt(squares.as_float() / double(count)));
        job.run.checkpoint(
            [&] { return kiln::record({{"state", state}, {"history", kiln::own(std::vector(history))}}); });
    }

    job.progress_from = std::exchange(job.progress_to, 1);
    const Value found = code(job, inputs, state["dictionary"], signals, format_of(inputs));
    kiln::Fields model{{"kind", "pursuit.dictionary"},
                       {"version", model_version},
                       {"dictionary", state["dictionary"]},
                       {"history", job.array(history)},
                       {"replaced", state["replaced"].as_int()}};
    std::ranges::move(results(job, found, inputs["signals"], {"codes", "residual", "iterations"}),
                      std::back_inserter(model));
    return kiln::record(model);
}

}  // namespace pursuit

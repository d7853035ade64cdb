// FISTA and the locally competitive algorithm.

#include <algorithm>
#include <cmath>

#include "coders.hpp"

namespace pursuit {
namespace {

constexpr const char* shrinkage_file = "shrinkage.kiln";
// Asking whether any signal is still going makes the host wait for the device.
constexpr std::int64_t iterations_between_checks = 20;

// |G|_2, or a little more. Each squaring halves the excess.
double gram_norm(Job& job, const Dictionary& dictionary, int squarings) {
    const char* form = dictionary.is_sparse() ? "csr" : "dense";
    Value norm;
    if (!dictionary.is_sparse() && std::min(dictionary.atoms, dictionary.length) <= 512) {
        norm = job(shrinkage_file, "gram_norm_by_squaring", dictionary.matrix, squarings);
    } else {
        // The same start every time, so that results do not depend on the seed.
        const kiln::Options fixed{.device = job.run.options.device, .seed = 0, .threads = job.run.options.threads};
        norm = job.formula(shrinkage_file, "gram_norm_by_iterating")
                   .with(fixed)(job(shrinkage_file, "operator", dictionary.matrix, form), form, dictionary.length,
                                job.dtype);
    }
    job.require(std::isfinite(norm.as_float()), std::string("the dictionary's values are too large for ") + job.dtype);
    return norm.as_float();
}

// Some signals, and the products that both methods take of them. `form` is that of those.
struct Batch {
    Value correlations() const {
        return job.at_precision(products, job.formula(shrinkage_file, "first_pull"), y, matrices, form, atoms);
    }
    Value pull_at(const Value& state) const {
        return job.at_precision(products, pull, y, state["point"], matrices, form);
    }

    Job& job;
    Value y, matrices;
    std::int64_t first, last, atoms;
    const char* form;
    kiln::Precision products;
    kiln::Function pull = job.formula(shrinkage_file, "pull");
};

// A method at work on one batch.
struct Descent {
    Value state;
    // Gives the state after some more iterations.
    std::function<Value(Value state, std::int64_t iterations)> advance;
    std::function<Value(const Value& state)> codes;
};

// What differs between the two methods.
struct Method {
    std::function<Descent(const Batch&)> start;
    std::vector<std::string> kept;
    std::string divergence;
};

// `step` takes the state, the pull, the movement at which each signal has settled, the form, and then `more`.
template <class... More>
Descent step_by_step(const Batch& batch, const Value& started, const char* step, const More&... more) {
    const auto advance = [&batch, enough = started[1], ... more = Value(more),
                          function = batch.job.formula(shrinkage_file, step)](Value state, std::int64_t iterations) {
        for (std::int64_t i = 0; i < iterations; ++i)
            state = batch.job.run(function, state, batch.pull_at(state), enough, batch.form, more...);
        return state;
    };
    return {started[0], advance, [&batch](const Value& state) {
                return state.contains("codes") ? state["codes"]
                                               : batch.job(shrinkage_file, "whole", state["point"], batch.atoms);
            }};
}

Value iterate(Job& job, const Dictionary& dictionary, const Signals& signals, const Shrinkage& how, Format format,
              const Method& method) {
    const bool splits =
        !dictionary.is_sparse() && job.splits_products(signals.count(), dictionary.atoms, dictionary.length);
    const char* form = dictionary.is_sparse() ? "csr" : splits ? "split" : "dense";
    const kiln::Precision products = splits ? kiln::fast : kiln::accurate;
    const Value matrices = job(shrinkage_file, "operator", dictionary.matrix, form);
    const kiln::Function count = job.formula(shrinkage_file, "count");
    // The state is several arrays of the size of the codes.
    const std::int64_t per_signal = 4 * std::max(dictionary.atoms, dictionary.length);

    return job.in_batches(signals.count(), per_signal, [&](std::int64_t first, std::int64_t last) {
        const Value y = job("problem.kiln", "cast", signals.rows.rows(first, last), job.dtype);
        const Batch batch{job, y, matrices, first, last, dictionary.atoms, form, products};
        auto [state, advance, codes_of] = method.start(batch);
        for (std::int64_t done = 0; done < how.max_iter;) {
            const std::int64_t iterations = std::min(iterations_between_checks, how.max_iter - done);
            state = advance(std::move(state), iterations);
            if ((done += iterations) == how.max_iter) break;
            job.progress(double(done) / double(how.max_iter));
            if (job.run(count, state["going"]).as_int() == 0) break;
        }
        const Value codes = codes_of(state);
        const Value residual =
            job.at_precision(products, job.formula(shrinkage_file, "residual_norms"), y, codes, matrices, form);
        job.require(
            job(shrinkage_file, "all_finite", residual).as_bool() && job(shrinkage_file, "all_finite", codes).as_bool(),
            "the codes became NaN or infinite: " + method.divergence);
        kiln::Fields fields{
            {"codes",
             format == Format::Csr ? job("problem.kiln", "compress", codes, Value(), dictionary.atoms) : codes},
            {"residual", residual}};
        for (const std::string& name : method.kept) fields.emplace_back(name, state[name]);
        return kiln::record(fields);
    });
}

// A prox may also work on whole rows, as that of a group penalty does, and then it may refuse a single number.
bool acts_on_elements(Job& job, const Value& prox, const Value& sample, double level) {
    try {
        return job(shrinkage_file, "acts_on_elements", prox, sample, level).as_bool();
    } catch (const kiln::Error& error) {
        if (!error.is_users_fault()) throw;
        return false;
    }
}

Value finish(Job& job, const Value& inputs, const Value& found, const std::vector<std::string>& arrays,
             const std::string& number) {
    // With no tolerance, the caller has asked for a fixed number of iterations.
    if (const std::int64_t going =
            inputs["tol"].as_float() > 0 ? job.total(job(shrinkage_file, "count", found["going"]).as_int()) : 0)
        job.run.warn(counted(going, "signal") + " had not settled after " +
                     counted(inputs["max_iter"].as_int(), "iteration") + "; raise max_iter or tol");
    const Value flagged = found.with_fields({{"converged", job(shrinkage_file, "settled", found["going"])}});
    return kiln::record(results(job, flagged, inputs["signals"], arrays)).with_fields({{number, found[number]}});
}

}  // namespace

Value code_by_fista(Job& job, const Dictionary& dictionary, const Signals& signals, const Shrinkage& how,
                    Format format) {
    const double norm = gram_norm(job, dictionary, 8), step_size = norm > 0 ? 1 / norm : 1;
    bool is_elementwise = false;
    const auto start = [&](const Batch& batch) -> Descent {
        const Value correlations = batch.correlations();
        if (batch.first == 0 && batch.form == std::string_view("split"))
            is_elementwise = acts_on_elements(job, how.shrink, correlations, how.level);
        const Value given = how.start.is_none() ? Value() : Value(how.start.tensor().rows(batch.first, batch.last));
        if (!is_elementwise || !job(shrinkage_file, "runs_in_rounds", batch.y).as_bool())
            return step_by_step(batch, job(shrinkage_file, "fista_start", correlations, given, how.tol, batch.form),
                                "fista_step", how.shrink, step_size, how.level, is_elementwise ? "elements" : "rows");
        const Value started =
            job(shrinkage_file, "fista_start_of_rounds", correlations, given, how.tol, batch.y, dictionary.matrix);
        return {started[0],
                [&, enough = started[1], fixed = started[2]](const Value& state, std::int64_t rounds) {
                    return job(shrinkage_file, "fista_rounds", state, fixed, dictionary.matrix, enough, how.shrink,
                               step_size, how.level, rounds);
                },
                [&](const Value& state) {
                    return job(shrinkage_file, "whole", kiln::list({state["moving"][0]}), dictionary.atoms);
                }};
    };
    const Method method{start, {"iterations", "going"}, "check that prox is a proximal map"};
    return iterate(job, dictionary, signals, how, format, method).with_fields({{"step", step_size}});
}

Value code_by_lca(Job& job, const Dictionary& dictionary, const Signals& signals, const Shrinkage& how, Format format) {
    const double rate = how.rate.is_none() ? 1 / std::max(1.0, gram_norm(job, dictionary, 20)) : how.rate.as_float();
    job.require(rate > 0, "rate must be more than 0");
    const Method method{
        [&](const Batch& batch) {
            return step_by_step(
                batch,
                job(shrinkage_file, "lca_start", batch.correlations(), how.shrink, how.level, how.tol, batch.form),
                "lca_step", how.shrink, rate, how.adapt, how.level);
        },
        {"iterations", "going", "u", "thresholds"},
        how.rate.is_none() ? "check the threshold function" : "lower the rate, or leave it out for a stable one"};
    return iterate(job, dictionary, signals, how, format, method).with_fields({{"rate", rate}});
}

Value fista(Job& job, const Value& inputs) {
    job.choose_dtype({inputs["dictionary"], inputs["signals"]});
    const Signals signals = read_signals(job, inputs["signals"], Split::AmongRanks);
    const Dictionary dictionary = read_dictionary(job, inputs["dictionary"], signals, Format::Csr);
    Shrinkage how{inputs["prox"], inputs["penalty"].as_float(), inputs["tol"].as_float(), inputs["max_iter"].as_int()};
    if (!inputs["start"].is_none()) {
        how.start = job.matrix(inputs["start"], "start");
        const kiln::Shape given = how.start.shape(), wanted{signals.whole_count, dictionary.atoms};
        job.require(given == wanted, "start has shape " + kiln::text(given) + ", but the codes " + kiln::text(wanted));
        how.start = job.share_of(how.start.tensor());
        checked_energy(job, how.start, "start", job.first_row.value_or(0));
    }
    const Value found = code_by_fista(job, dictionary, signals, how, format_of(inputs));
    return finish(job, inputs, found, {"codes", "residual", "iterations", "converged"}, "step");
}

Value lca(Job& job, const Value& inputs) {
    job.choose_dtype({inputs["dictionary"], inputs["signals"]});
    const Signals signals = read_signals(job, inputs["signals"], Split::AmongRanks);
    const Dictionary dictionary = read_dictionary(job, inputs["dictionary"], signals, Format::Csr);
    const Shrinkage how{.shrink = inputs["threshold"],
                        .level = inputs["min_threshold"].as_float(),
                        .tol = inputs["tol"].as_float(),
                        .max_iter = inputs["max_iter"].as_int(),
                        .adapt = inputs["adapt"].as_float(),
                        .rate = inputs["rate"]};
    const Value found = code_by_lca(job, dictionary, signals, how, format_of(inputs));
    return finish(job, inputs, found, {"codes", "residual", "iterations", "converged", "u", "thresholds"}, "rate");
}

}  // namespace pursuit

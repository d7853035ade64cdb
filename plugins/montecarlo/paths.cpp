#include <algorithm>
#include <future>

#include "job.hpp"
#include "ops.hpp"
#include "simulation.hpp"

namespace montecarlo {

Value paths(kiln::Context& run, const Formulas& formulas, const Value& inputs) {
    const Job job(run, formulas, inputs);
    Simulation simulation(run, formulas, inputs, {job.lengths, job.factors});
    std::optional<kiln::Rows> file;
    if (!inputs["file"].is_none()) file = kiln::Rows::create(inputs["file"].as_string());
    const std::int64_t count = inputs["paths"].as_int(), chunk = simulation.chunk(2 * (job.steps + 1) * job.assets);
    Value all;
    // While one chunk is computed, the one before it is copied and the one before that written.
    std::future<Value> copying;
    std::future<void> writing;
    const auto write_copied = [&] {
        if (!copying.valid()) return;
        const Value rows = copying.get();
        if (writing.valid()) writing.get();
        writing = std::async(std::launch::async, [&file, rows] { file->write(rows); });
    };
    for (std::int64_t first = 0; first < count; first += chunk) {
        const std::int64_t last = std::min(first + chunk, count);
        kiln::Arguments arguments{{job.record, simulation.draws(first, last - first)}};
        if (!all.is_none()) arguments.out = {all.tensor().rows(first, last)};
        const Value rows = formulas.at("prices").with(run.options).call(arguments);
        write_copied();
        if (file)
            copying = std::async(std::launch::async, [&run, rows] {
                return rows.tensor().device() == "cpu" ? rows : run.runtime.copy(rows, "cpu");
            });
        else if (first == 0)
            all = last == count ? rows : run(formulas.at("lengthened"), rows, count);
        run.progress(double(last) / double(count));
    }
    write_copied();
    const Value times = run(formulas.at("times"), job.record);
    if (!file) return kiln::record({{"t", times}, {"s", all}});
    writing.get();
    file->finish();
    return kiln::record({{"t", times}});
}

}  // namespace montecarlo

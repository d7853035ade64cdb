// Predictions, a batch at a time.

#include "ops.hpp"

namespace nn {

Value predict(const Job& job) {
    const Model model = read_model(job, Weights::Required);
    const Samples x = read_samples(job, "x");
    const std::int64_t count = x.count(), batch = std::min(job.input("batch").as_int(), count);
    const auto [layouts, is_tuple] =
        job("model.kiln", "layouts", model.design, model.weights, x.rows(0, batch), count).unpack<2>();
    // A call for each, since equal results of one call share their memory.
    Samples y;
    for (const Value& layout : layouts.items()) y.arrays.push_back(job("model.kiln", "room", layout).tensor());
    const kiln::Function forward = job.plugin.formula("model.kiln", "forward").with(job.run.options);
    for (std::int64_t first = 0; first < count; first += batch) {
        job.run.progress(double(first) / double(count));
        const std::int64_t last = std::min(first + batch, count);
        forward.call({.positional = {model.design, model.weights, x.rows(first, last), false},
                      .out = y.rows(first, last).items()});
    }
    return kiln::record({{"y", is_tuple.as_bool() ? y.rows(0, count) : Value(y.arrays[0])}});
}

}  // namespace nn

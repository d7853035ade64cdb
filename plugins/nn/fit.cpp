// Epochs of mini-batches.

#include <cmath>

#include "ops.hpp"

namespace nn {
namespace {

constexpr const char* training_file = "training.kiln";
// The host waits for the device once in a call, and can only be cancelled between calls.
constexpr std::int64_t steps_per_call = 32;

Value read_settings(const Job& job, std::int64_t steps) {
    const std::string optimizer = job.input("optimizer").as_string();
    const auto number = [&](const char* name, double for_adam, double for_sgd) {
        return job.has(name) ? job.input(name).as_float() : optimizer == "adam" ? for_adam : for_sgd;
    };
    const double momentum = number("momentum", 0.9, 0);
    require(momentum < 1 && job.input("beta2").as_float() < 1, "nn.fit: momentum and beta2 must be under 1");
    kiln::Fields how{{"forward", job.plugin.formula("model.kiln", "forward")},
                     {"update", job.plugin.formula(training_file, optimizer)},
                     {"learning_rate", number("learning_rate", 0.001, 0.01)},
                     {"momentum", momentum},
                     {"steps", steps}};
    for (const char* name : {"loss", "schedule", "beta2", "epsilon", "weight_decay", "clip_norm"})
        how.emplace_back(name, job.input(name));
    return kiln::record(how);
}

// The model's own goes on where it stopped, if it is of the same kind.
Value read_optimizer(const Job& job, const Model& model) {
    const Value name = job.input("optimizer"), kept = job.input("model").get("optimizer");
    if (!kept.is_none() && kept["name"].as_string() == name.as_string()) return kept;
    return kiln::record(
        {{"name", name}, {"steps", 0}, {"memory", job(training_file, "blank_memory", model.weights, name)}});
}

void require_finite(bool holds, std::int64_t epoch) {
    require(holds, "nn.fit: the loss or the weights became NaN or infinite in epoch ", epoch + 1,
            "; lower the learning_rate, scale the data, or set clip_norm");
}

}  // namespace

Value fit(const Job& job) {
    Model model = read_model(job, Weights::MayBeDrawn);
    require(model.weights.count() > 0, "nn.fit: the network has no weights to train");
    const Samples x = read_samples(job, "x"), y = read_samples(job, "y");
    require(x.count() == y.count(), "nn.fit: x has ", x.count(), " rows, but y has ", y.count());
    const std::int64_t count = x.count(), batch = std::min(job.input("batch").as_int(), count);
    const std::int64_t epochs = job.input("epochs").as_int(), batches = (count - 1) / batch + 1;
    require(epochs <= INT64_MAX / batches, "nn.fit: ", epochs, " epochs are too many to count their steps");
    const std::int64_t steps = epochs * batches;
    const Value how = read_settings(job, steps), optimizer = read_optimizer(job, model);
    const Value all_x = x.rows(0, count), all_y = y.rows(0, count);

    Value memory = optimizer["memory"];
    const std::int64_t before = optimizer["steps"].as_int();
    std::vector<double> history;
    if (const Value kept = job.run.resume(); !kept.is_none()) {
        model.weights = job.run.resident(kept["weights"]);
        memory = job.run.resident(kept["memory"]);
        history = kept["history"].to_vector<double>();
    }
    for (std::int64_t epoch = std::ssize(history), done = epoch * batches; epoch < epochs; ++epoch) {
        const Tensor order = job(training_file, "order_of", count, job.input("shuffle")).tensor();
        double total = 0;
        for (std::int64_t first = 0; first < count;) {
            job.run.progress(double(done) / double(steps));
            // The samples that are left over make one smaller batch.
            const std::int64_t size = std::min(batch, count - first);
            const std::int64_t taken = std::min(steps_per_call, (count - first) / size);
            const Value result = job(training_file, "descend", model.design, how, model.weights, memory, all_x, all_y,
                                     order.rows(first, first + taken * size), size, before + done, done);
            model.weights = result[0];
            memory = result[1];
            total += result[2].as_float() * double(size);
            require_finite(std::isfinite(total), epoch);
            first += taken * size;
            done += taken;
        }
        history.push_back(total / double(count));
        job.run.checkpoint([&] {
            return kiln::record(
                {{"weights", model.weights}, {"memory", memory}, {"history", kiln::own(std::vector(history))}});
        });
    }
    require_finite(job(training_file, "are_finite", model.weights).as_bool(), epochs - 1);
    return model.to_record({{"optimizer", optimizer.with_fields({{"steps", before + steps}, {"memory", memory}})},
                            {"history", job.array(history)},
                            {"iterations", steps}});
}

}  // namespace nn

#include <algorithm>
#include <cmath>

#include "ops.hpp"
#include "simulation.hpp"

namespace montecarlo {

Value integrate(kiln::Context& run, const Formulas& formulas, const Value& inputs) {
    Array lower(inputs["lower"]), upper(inputs["upper"]);
    const kiln::Function f = run.runtime.callable(inputs["f"]);
    const std::size_t takes = f.is_definition() ? f.parameters().size() - f.optional_parameters().size() : 1;
    const std::size_t given = std::max(lower.values.size(), upper.values.size());
    const bool is_box = !lower.shape.empty() || !upper.shape.empty(),
               is_spread = takes > 1 && (!is_box || takes == given);
    const std::size_t dimensions = is_spread ? takes : given;
    require(dimensions <= 256, dimensions, " dimensions are past the limit of 256");
    for (Array* corner : {&lower, &upper}) {
        require(corner->shape.empty() || (corner->shape == Shape{std::int64_t(dimensions)} && dimensions > 0),
                "lower and upper must be numbers, or vectors of one length");
        require(std::ranges::all_of(corner->values, [](double number) { return std::isfinite(number); }),
                "the box must be finite");
        corner->values.resize(dimensions, corner->values[0]);
        if (is_box || is_spread) corner->shape = {std::int64_t(dimensions)};
    }
    const auto on_device = [&](const Array& corner) {
        return run.runtime.copy(kiln::wrap(corner.values.data(), corner.shape), run.options.device);
    };
    const Value from = on_device(lower), to = on_device(upper);
    Simulation simulation(run, formulas, inputs, {{1}, std::int64_t(dimensions), true});
    const Estimate found = simulation.estimate(
        [&](const Value& draws) { return run(formulas.at("integral"), inputs["f"], from, to, is_spread, draws); },
        paths_asked(inputs, "points"), "f", inputs["tolerance"],
        [](const Estimates& so_far) { return largest_error(so_far[0]); })[0];
    return kiln::record({{"value", found.mean.on(run.runtime, "cpu")},
                         {"stderr", found.error().on(run.runtime, "cpu")},
                         {"points", simulation.paths_used()}});
}

}  // namespace montecarlo

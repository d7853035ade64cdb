#include <kiln/plugin.hpp>

namespace {

struct FixedPoints : kiln::Plugin {
    using Plugin::Plugin;

    // The inputs have been checked against plugin.yaml, and their defaults filled in.
    kiln::Value settle(kiln::Context& run, const kiln::Value& inputs) const {
        const kiln::Function advance = formula("maths.kiln", "advance");
        const std::int64_t most = inputs["max_iter"].as_int();
        kiln::Value x = inputs["x"];
        for (std::int64_t round = 1; round <= most; ++round) {
            const auto [after, change] = run(advance, x, inputs["step"]).unpack<2>();
            x = after;
            if (change.as_float() <= inputs["tol"].as_float())
                return kiln::record({{"x", x}, {"iterations", round}, {"converged", true}});
            run.progress(double(round) / double(most));
        }
        run.warn("x is still changing");
        return kiln::record({{"x", x}, {"iterations", most}, {"converged", false}});
    }

    static constexpr kiln::Op<FixedPoints> ops[] = {{"settle", &FixedPoints::settle}};
};

}  // namespace

KILN_PLUGIN(FixedPoints)

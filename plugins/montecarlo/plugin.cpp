// Prices, paths and integrals. The maths is in the .kiln files.

#include "ops.hpp"

namespace montecarlo {
namespace {

class MonteCarlo : public kiln::Plugin {
    template <auto op>
    Value call(kiln::Context& run, const Value& inputs) const {
        // Sixteen bits are too few for a path.
        if (run.options.dtype == kiln::float16 || run.options.dtype == kiln::bfloat16)
            run.options.dtype = kiln::float32;
        return op(run, formulas_, inputs);
    }

    Formulas formulas_;

public:
    MonteCarlo(kiln::Runtime host, std::filesystem::path own) : Plugin(std::move(host), std::move(own)) {
        const auto load = [this](const char* file, std::initializer_list<const char*> names) {
            for (const char* name : names) formulas_.emplace(name, formula(file, name));
        };
        load("models.kiln", {"gbm", "heston", "merton", "custom", "least_eigenvalue"});
        load("paths.kiln", {"price", "is_smooth", "differences", "prices", "times", "lengthened", "size_of_prices",
                            "train", "integral"});
        load("tables.kiln", {"room", "from_sequence", "from_sobol"});
    }

    static constexpr kiln::Op<MonteCarlo> ops[] = {{"price", &MonteCarlo::call<price>},
                                                   {"paths", &MonteCarlo::call<paths>},
                                                   {"integrate", &MonteCarlo::call<integrate>}};
};

}  // namespace
}  // namespace montecarlo

KILN_PLUGIN(montecarlo::MonteCarlo)

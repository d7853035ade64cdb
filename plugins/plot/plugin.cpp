#include "ops.hpp"

namespace plot {
namespace {

struct Plot : kiln::Plugin {
    using Plugin::Plugin;

    template <auto op>
    Value draw(kiln::Context& run, const Value& inputs) const {
        return op({*this, run, inputs});
    }

    static constexpr kiln::Op<Plot> ops[] = {{"line", &Plot::draw<line>},
                                             {"scatter", &Plot::draw<scatter>},
                                             {"histogram", &Plot::draw<histogram>},
                                             {"heatmap", &Plot::draw<heatmap>},
                                             {"images", &Plot::draw<images>}};
};

}  // namespace
}  // namespace plot

KILN_PLUGIN(plot::Plot)

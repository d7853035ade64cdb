// Frequent itemsets and their rules. The host proposes itemsets, and the device counts them.

#include "ops.hpp"

namespace itemsets {
namespace {

struct Itemsets : kiln::Plugin {
    using Plugin::Plugin;

    template <auto op>
    Value call(kiln::Context& run, const Value& inputs) const {
        return op({*this, run, inputs});
    }

    static constexpr kiln::Op<Itemsets> ops[] = {{"read", &Itemsets::call<read_transactions>},
                                                 {"apriori", &Itemsets::call<apriori>},
                                                 {"rules", &Itemsets::call<rules>}};
};

}  // namespace
}  // namespace itemsets

KILN_PLUGIN(itemsets::Itemsets)

// Sparse coding. The maths is in the .kiln files; the C++ beside each checks, batches and stops.

#include "coders.hpp"

namespace {

using kiln::Context;
using kiln::Value;

class Pursuit : public kiln::Plugin {
    Value call(Value (*op)(pursuit::Job&, const Value&), const char* name, Context& run, const Value& inputs) const {
        pursuit::Job job(*this, run, inputs, name);
        return op(job, inputs);
    }

    Value mp(Context& run, const Value& inputs) const { return call(pursuit::mp, "mp", run, inputs); }
    Value omp(Context& run, const Value& inputs) const { return call(pursuit::omp, "omp", run, inputs); }
    Value fista(Context& run, const Value& inputs) const { return call(pursuit::fista, "fista", run, inputs); }
    Value lca(Context& run, const Value& inputs) const { return call(pursuit::lca, "lca", run, inputs); }
    Value learn(Context& run, const Value& inputs) const { return call(pursuit::learn, "learn", run, inputs); }
    Value sparse_pca(Context& run, const Value& inputs) const {
        return call(pursuit::sparse_pca, "sparse_pca", run, inputs);
    }

public:
    using Plugin::Plugin;
    static constexpr kiln::Op<Pursuit> ops[] = {{"mp", &Pursuit::mp},       {"omp", &Pursuit::omp},
                                                {"fista", &Pursuit::fista}, {"lca", &Pursuit::lca},
                                                {"learn", &Pursuit::learn}, {"sparse_pca", &Pursuit::sparse_pca}};
};

}  // namespace

KILN_PLUGIN(Pursuit)

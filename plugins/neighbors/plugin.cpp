// Distances and what is built on them. The maths is in the .kiln files; the C++ beside each checks, batches and stops.

#include "ops.hpp"

namespace {

using kiln::Context;
using kiln::Value;

class Neighbors : public kiln::Plugin {
    Value call(Value (*op)(neighbors::Job&), const char* name, Context& run, const Value& inputs) const {
        neighbors::Job job(*this, run, inputs, name);
        return op(job);
    }

    Value distances(Context& run, const Value& in) const { return call(neighbors::distances, "distances", run, in); }
    Value knn(Context& run, const Value& in) const { return call(neighbors::knn, "knn", run, in); }
    Value load(Context& run, const Value& in) const { return call(neighbors::load_vectors, "load_vectors", run, in); }
    Value similar(Context& run, const Value& in) const {
        return call(neighbors::most_similar, "most_similar", run, in);
    }
    Value kmeans(Context& run, const Value& in) const { return call(neighbors::kmeans, "kmeans", run, in); }
    Value predict(Context& run, const Value& in) const { return call(neighbors::predict, "predict", run, in); }

public:
    using Plugin::Plugin;
    static constexpr kiln::Op<Neighbors> ops[] = {
        {"distances", &Neighbors::distances},  {"knn", &Neighbors::knn},       {"load_vectors", &Neighbors::load},
        {"most_similar", &Neighbors::similar}, {"kmeans", &Neighbors::kmeans}, {"predict", &Neighbors::predict}};
};

}  // namespace

KILN_PLUGIN(Neighbors)

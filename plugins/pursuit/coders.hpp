#pragma once

// The four coders. Each gives a record with `codes`, `residual` and `iterations`, and leaves warnings to its op.

#include "problem.hpp"

namespace pursuit {

struct Greedy {
    bool is_orthogonal;
    // Each may be none.
    Value k = {}, tol = {}, min_abs = {};
    bool reselect = true;
};

struct Shrinkage {
    // FISTA's prox and penalty, or LCA's threshold and its least level.
    Value shrink;
    double level;
    double tol;
    std::int64_t max_iter;
    // FISTA's; it may be none.
    Value start = {};
    // LCA's; the rate may be none.
    double adapt = 0.9;
    Value rate = {};
};

Value code_greedily(Job& job, Dictionary& dictionary, const Signals& signals, const Greedy& how, Format format);
Value code_by_fista(Job& job, const Dictionary& dictionary, const Signals& signals, const Shrinkage& how,
                    Format format);
Value code_by_lca(Job& job, const Dictionary& dictionary, const Signals& signals, const Shrinkage& how, Format format);

// The ops.
Value mp(Job& job, const Value& inputs);
Value omp(Job& job, const Value& inputs);
Value fista(Job& job, const Value& inputs);
Value lca(Job& job, const Value& inputs);
Value learn(Job& job, const Value& inputs);
Value sparse_pca(Job& job, const Value& inputs);

}  // namespace pursuit

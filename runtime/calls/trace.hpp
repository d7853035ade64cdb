#pragma once

#include <map>

#include "expr/trace/tracer.hpp"
#include "runtime/calls/names.hpp"
#include "runtime/calls/request.hpp"

namespace kiln::runtime {

// The values of scalars that a device computed and that shapes or branches depend on, by node id.
using Answers = std::map<std::uint32_t, expr::Scalar>;

// A request as a typed graph.
struct Trace {
    std::unique_ptr<expr::Graph> graph = std::make_unique<expr::Graph>();
    expr::Term result;
    // If set, typing stopped here: this scalar must be computed, and the request traced again with the answer.
    NodeRef question = nullptr;
    // The graph holds for any call in which these have the values that they had in this one.
    expr::Nodes assumptions;
    // Numbers and tensors that registered functions have captured. They follow the request's leaves.
    Values extra_leaves;
    std::vector<jit::InputLayout> layouts;
};

Trace trace(const Request& request, const Options& options, const Answers& answers, const Vocabulary& vocabulary,
            const std::function<expr::Machine()>& machine);

}  // namespace kiln::runtime

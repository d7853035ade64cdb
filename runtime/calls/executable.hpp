#pragma once

#include <boost/container/small_vector.hpp>

#include "runtime/calls/duration.hpp"
#include "runtime/calls/kernels.hpp"
#include "runtime/calls/trace.hpp"

namespace kiln::runtime {

// A traced request, planned and compiled for one device. It serves every call with the same signature for which its
// assumptions hold, from any thread.
class Executable {
public:
    using Scalars = boost::container::small_vector<expr::Scalar, 16>;

    Executable(Trace trace, const jit::Target& target);
    // Compiles the plan's kernels.
    void load(Device& device, KernelCache& cache, Counters& counters);

    // Computes the scalars that the host provides, and draws a seed if one is missing. False if an assumption fails.
    bool bind(const Leaves& leaves, Options& options, Scalars& scalars) const {
        return host_program_.empty() || bind_scalars(leaves, options, scalars);
    }
    Value run(const Leaves& leaves, const Scalars& scalars, std::span<kiln_value* const> outputs, int workers,
              Counters& counters) const;

    const Trace& traced() const { return trace_; }
    const jit::Plan& plan() const { return plan_; }

private:
    class Run;

    // What goes into each of a launch's slots.
    struct SingleLaunch {
        struct Array {
            std::size_t slot;
            // Among the leaves, or among the results.
            std::int64_t position;
            std::int64_t bytes = 0;
        };

        const jit::Launch* launch;
        std::vector<Array> inputs = {}, results = {};
        std::vector<std::size_t> numbers = {};
    };

    bool bind_scalars(const Leaves& leaves, Options& options, Scalars& scalars) const;
    std::optional<SingleLaunch> as_single_launch() const;
    Value run_steps(const Leaves& leaves, const Scalars& scalars, std::span<kiln_value* const> outputs, int workers,
                    Counters& counters) const;
    // For any argument but a buffer or a loop's counter.
    void fill(Slot& slot, const jit::Argument& argument, const Scalars& scalars) const {
        using Kind = jit::Argument::Kind;
        if (argument.kind == Kind::Scalar)
            return expr::store(computed_as(argument.scalar->dtype), scalar(argument.scalar, scalars), &slot);
        slot.words[0] = argument.kind == Kind::Integer ? argument.number
                        : argument.kind == Kind::Stamp ? device_->next_stamp()
                                                       : device_->next_direction();
    }
    void add_outputs(const expr::Term& term);
    const kiln_value& leaf(const Leaves& leaves, std::int64_t position) const {
        const auto at = std::size_t(position - first_leaf_position);
        return at < leaves.size() ? *leaves[at] : *trace_.extra_leaves[at - leaves.size()];
    }
    expr::Scalar scalar(NodeRef node, const Scalars& scalars) const {
        return node->origin == expr::Origin::Call ? scalars[slots_[node->id]] : node->value;
    }
    Value texts_of(const Tensor& fingerprints, const Leaves& leaves) const;
    Value assemble(const expr::Term& term, const Leaves& leaves, const Scalars& scalars, Value*& next_array) const;
    Values interpret(const Leaves& leaves, const Scalars& scalars, int workers) const;

    Trace trace_;
    jit::Target target_;
    expr::Nodes outputs_;
    std::vector<std::shared_ptr<const Geometry>> geometries_;
    Duration duration_;
    jit::Plan plan_;
    // The scalars that change from call to call, inputs first, and each one's position by node id.
    expr::Nodes host_program_;
    std::vector<std::uint32_t> slots_;
    bool draws_ = false;

    Device* device_ = nullptr;
    bool interpreted_ = false;
    std::vector<Kernel> kernels_;
    std::map<int, Tensor> tables_;
    std::optional<SingleLaunch> single_;
};

std::string describe(const jit::LibraryCall& call);
// Refuses `out` tensors that cannot take these results.
void check_outputs(const expr::Nodes& results, std::span<kiln_value* const> outputs, const Device& device);

}  // namespace kiln::runtime

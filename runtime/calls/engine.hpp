#pragma once

#include "runtime/calls/executable.hpp"

namespace kiln::runtime {

// Parses and calls formulas, with a cache at each stage: a repeated call is a lookup and its launches.
class Engine {
public:
    // A scope's engine shares the kernels of its host's.
    explicit Engine(Vocabulary vocabulary, const Engine* host = nullptr)
        : vocabulary_(std::move(vocabulary)), kernels_(host ? host->kernels_ : std::make_shared<KernelCache>()) {}

    // With no `entry`, an expression stands for itself and a file of defs for its last.
    Value function(expr::Source source, const std::string& entry = {});
    // `options` name a device. They are given a seed if they need one.
    Value call(const Request& request, Options& options);
    // The plans that the call would run on `target`. Only shapes that depend on data are computed, on `options.device`.
    std::vector<std::unique_ptr<Executable>> plan(const Request& request, Options options, jit::Target target);
    // Types the call, as far as no data is needed. Only a raw kernel asks for the `device`.
    void rehearse(const Request& request, const Options& options, const std::function<Device&()>& device) const;
    const Vocabulary& vocabulary() const { return vocabulary_; }
    void settle() { kernels_->settle(); }
    Counters counters;

private:
    // One signature's plans differ in their assumptions. The newest is first.
    using Variants = std::vector<std::shared_ptr<const Executable>>;

    // For a call that has no plan yet, or whose plan depends on its data.
    Value plan_and_call(const Request& request, Options options, PlanKey& key, const Leaves& leaves);
    std::shared_ptr<const Executable> build(const Request& request, const Options& options, const Answers& answers);

    Vocabulary vocabulary_;
    jit::BoundedMap<std::shared_ptr<const Formula>> formulas_{256};
    jit::BoundedMap<std::shared_ptr<const Variants>> plans_{512};
    std::shared_ptr<KernelCache> kernels_;
};

std::shared_ptr<const Formula> make_formula(std::shared_ptr<const expr::Program> program);
std::shared_ptr<const Formula> parse_formula(expr::Source source);
Value function_of(std::shared_ptr<const Formula> formula, const std::string& entry = {});

}  // namespace kiln::runtime

#pragma once

#include "runtime/pipeline/pipeline.hpp"

namespace kiln::runtime {

using NamedValues = std::map<std::string, Value>;

// Gives a pipeline's names their values.
class StepRunner {
public:
    StepRunner(kiln_runtime& runtime, const Pipeline& pipeline, const Options& options, NamedValues& values)
        : runtime_(runtime), pipeline_(pipeline), options_(options), values_(values) {}

    // Runs the entries that are `due`. Each piece of work goes through `observe`, with its names.
    void run(const std::function<bool(const Entry&)>& due,
             const std::function<void(const std::string&, const std::function<void()>&)>& observe);
    // Types the formulas that need no file and no op, and computes nothing.
    void rehearse(Faults& faults);

private:
    using Batch = std::span<const std::size_t>;

    bool can_fuse(const Entry& entry) const;
    const std::string* alias_of(const Value& formula) const;
    Value bound(const Value& function) const;
    Options options_for(const std::string& label) const;
    Value evaluate(const Value& formula, const std::string& label);
    Value loaded(const Entry& entry);
    Value value_of(const Entry& entry);
    void assign(const Entry& entry, const Value& value);
    Value fused(Batch batch, bool has_results) const;

    kiln_runtime& runtime_;
    const Pipeline& pipeline_;
    const Options& options_;
    NamedValues& values_;
};

}  // namespace kiln::runtime

// All that can be known about a pipeline without running it.

#include <algorithm>

#include "runtime/pipeline/steps.hpp"

namespace kiln::runtime {
namespace {

Pipeline checked_at(kiln_runtime& runtime, const PipelineRun& run, const Shape& point, Faults& faults) {
    Pipeline pipeline(runtime, run, point, faults);
    Options options = run.options;
    if (!options.dtype) options.dtype = pipeline.options.dtype;
    NamedValues values;
    StepRunner(runtime, pipeline, options, values).rehearse(faults);
    for (const auto& [file, entry] : pipeline.saved)
        faults.attempt([&, file = run.output_folder / file, entry = entry] {
            try {
                check_saveable(file, &runtime, true);
            } catch (const expr::Error& error) {
                fail_at(pipeline.entries[entry].place, error.kind, "{}", error.what());
            }
        });
    return pipeline;
}

}  // namespace

bool Faults::attempt(const std::function<void()>& work) {
    try {
        work();
        return true;
    } catch (const expr::Error& error) {
        if (error.kind >= ErrorKind::Limit) throw;
        const auto is_same = [&](const expr::Error& known) { return std::string_view(known.what()) == error.what(); };
        if (std::ranges::none_of(errors_, is_same)) errors_.push_back(error);
        if (errors_.size() == most_reported) raise_any();
        return false;
    }
}

void Faults::raise_any() {
    if (errors_.empty()) return;
    std::ranges::stable_sort(errors_, {}, [](const expr::Error& error) { return std::pair(error.line, error.column); });
    std::vector<std::string> messages(errors_.size());
    std::ranges::transform(errors_, messages.begin(), &expr::Error::what);
    const expr::Error& first = errors_[0];
    throw expr::Error::already_placed(errors_.size() == most_reported ? ErrorKind::Limit : first.kind,
                                      expr::join(messages, "\n"), first.line, first.column);
}

Pipeline check_pipeline(kiln_runtime& runtime, const PipelineRun& run) {
    runtime.require_trust("a pipeline");
    Faults faults;
    Pipeline first = checked_at(runtime, run, {}, faults);
    // Each swept value, beside the first of the others.
    for (std::size_t axis = 0; axis < first.grid.size(); ++axis)
        for (Shape point(axis + 1); ++point[axis] < first.grid[axis];) checked_at(runtime, run, point, faults);
    faults.raise_any();
    return first;
}

}  // namespace kiln::runtime

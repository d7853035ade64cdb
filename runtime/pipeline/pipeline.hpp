#pragma once

#include "runtime/files/yaml.hpp"
#include "runtime/runtime.hpp"

namespace kiln::runtime {

// A bit for each swept param, and one for the sweep's table.
using Axes = std::uint32_t;
inline constexpr Axes whole_sweep = 1U << 31;

// Something in a pipeline that gives names their values: a param, a function or a step.
struct Entry {
    enum class Kind : std::uint8_t { Given, Formula, Function, Load, Op, Faulty };

    // An input of an op: each function in its value is a formula to evaluate or, if a function is wanted, to bind.
    struct Input {
        const Port* port;
        expr::Span place;
        Value value;
    };

    Kind kind;
    // Several if it unpacks a tuple.
    std::vector<std::string> names;
    expr::Span place;
    // The value that is given, the parsed formula, or the options of a load.
    Value value = {};
    // The file to load, or the op.
    std::string target = {};
    std::vector<Input> inputs = {};
    // The entries whose names it reads, and what of the sweep it depends on through them or by itself.
    std::set<std::size_t> needs = {};
    Axes axes = 0;
    // How many entries need it.
    std::size_t readers = 0;
};

// The errors of a pipeline, gathered so that they are reported together.
class Faults {
public:
    static constexpr std::size_t most_reported = 50;

    // False if `work` failed through the user's fault.
    bool attempt(const std::function<void()>& work);
    void raise_any();

private:
    std::vector<expr::Error> errors_;
};

struct PipelineRun {
    fs::path path;
    Value overrides;
    fs::path output_folder;
    // Those that are set win over the pipeline's.
    Options options;
    bool times_steps = false;
    // The file, which is read once for all the points of its sweep.
    mutable std::optional<Yaml> document = {};
};

struct Pipeline {
    // A formula to print or to save, with its label or its file.
    struct Result {
        std::string label;
        std::size_t entry;
    };

    // `point` has a position in the values of each swept param; those that it lacks are 0.
    Pipeline(kiln_runtime& runtime, const PipelineRun& run, const Shape& point, Faults& faults);

    Options options;
    std::string device;
    std::vector<Entry> entries;
    std::map<std::string, std::size_t> owners;
    // Positions in `entries`: each after those that it needs, and otherwise as written.
    std::vector<std::size_t> order;
    std::vector<Result> printed, saved;
    // The files that ops write as they run.
    std::vector<fs::path> written;
    // How many values each swept param has, and its value at this point.
    Shape grid;
    Fields swept;
};

// Gives the pipeline at the first point of its sweep, or else one error with all its faults.
Pipeline check_pipeline(kiln_runtime& runtime, const PipelineRun& run);
// Gives the record of kiln_run_in_detail.
Value run_pipeline(kiln_runtime& runtime, const PipelineRun& run);

// The names in `owners` that a function reads.
std::set<std::string> names_read(const Value& function, const std::map<std::string, std::size_t>& owners);

}  // namespace kiln::runtime

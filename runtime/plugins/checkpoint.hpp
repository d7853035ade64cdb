#pragma once

#include "runtime/calls/limits.hpp"
#include "runtime/calls/request.hpp"
#include "runtime/plugins/manifest.hpp"
#include "runtime/ranks/ranks.hpp"

namespace kiln::runtime {

// The file in which a long op keeps its state, and at last its outputs. docs/files.md has the format.
class Checkpoint {
public:
    static constexpr std::string_view path_input = "checkpoint", interval_input = "checkpoint_every";
    static void add_inputs(Signature& op);

    // `inputs` are those `given`, with the defaults.
    // Refuses a file that is not of this very call. If the caller gave no seed, it gets the file's.
    Checkpoint(const Signature& op, const Value& given, const Value& inputs, Options& options, Ranks& ranks);

    // What the file had; either may be none.
    const Value& state() const { return state_; }
    const Value& outputs() const { return outputs_; }

    // Every rank must call these.
    bool is_due();
    void keep(const Value& state);
    void finish(const Value& outputs);

private:
    void take_up(const Value& found, const Value& given, Options& options);
    void write(const char* field, const Value& value);

    Ranks& ranks_;
    fs::path path_;
    std::chrono::duration<double> interval_;
    Clock::time_point kept_at_;
    // What says which call it is of.
    Fields call_;
    Value state_, outputs_;
};

}  // namespace kiln::runtime

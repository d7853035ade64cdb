#pragma once

#include <kiln/kiln.hpp>

namespace driver {

// A command line, parsed.
struct Command {
    // The formula, op, pipeline or plugin.
    std::string subject;
    // NAME=VALUE
    std::vector<std::string> assignments;
    std::vector<std::string> outputs;
    std::string output_folder;
    std::string device;
    std::string stats_file;
    std::string report_file;
    kiln::Options options;
    bool json = false;
    bool quiet = false;
    bool source = false;
    bool profiles = false;
    bool is_alone = false;
};

// What a command prints to standard output, and the files that it writes.
struct Outcome {
    std::string text = {};
    kiln::Fields files = {};
    // Of a pipeline, as kiln_run_in_detail gives them.
    kiln::Value details = {};
};

using Action = Outcome (*)(const kiln::Runtime&, const Command&);

// work.cpp
Outcome evaluate(const kiln::Runtime& runtime, const Command& command);
Outcome call(const kiln::Runtime& runtime, const Command& command);
Outcome run(const kiln::Runtime& runtime, const Command& command);
Outcome check(const kiln::Runtime& runtime, const Command& command);
Outcome explain(const kiln::Runtime& runtime, const Command& command);

// new_plugin.cpp
Outcome new_plugin(const kiln::Runtime& runtime, const Command& command);
// reports.cpp
Outcome list_plugins(const kiln::Runtime& runtime, const Command& command);
Outcome doctor(const kiln::Runtime& runtime, const Command& command);
Outcome cache(const kiln::Runtime& runtime, const Command& command);
// page.cpp
std::string report_page(const kiln::Runtime& runtime, const Command& command, const kiln::Value& details);

}  // namespace driver

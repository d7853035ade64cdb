// The kiln command: its arguments, its output and its exit status.

#include <fmt/core.h>
#include <unistd.h>

#include <sys/time.h>
#include <CLI/CLI.hpp>
#include <csignal>
#include <cstring>
#include <kiln/plugin.hpp>

#include "command.hpp"
#include "progress.hpp"
#include "tables.hpp"
#include "text_file.hpp"

namespace driver {
namespace {

constexpr int failed = 1, wrong_input = 2, interrupted = 130;

volatile std::sig_atomic_t is_interrupted = 0;
// Every rank has the same error, and one tells it.
bool tells_errors = true;

// The work unwinds, which removes its drafts. A library call cannot, so a second later the process ends at once.
void on_interrupt(int) {
    is_interrupted = 1;
    std::signal(SIGALRM, [](int) { _exit(interrupted); });
    const itimerval soon{.it_value = {.tv_usec = 800'000}};
    setitimer(ITIMER_REAL, &soon, nullptr);
}

void add_common_options(CLI::App& app, Command& command) {
    kiln::Options& options = command.options;
    app.add_option("--device", command.device, "auto, cpu, cuda or cuda:N (default: KILN_DEVICE, or auto)");
    app.add_option_function<std::string>(
           "--dtype", [&](const std::string& name) { options.dtype = kiln_dtype_named(name.c_str()); },
           "Floating inputs are cast to it, and generators give it")
        ->check(CLI::IsMember({"float16", "bfloat16", "float32", "float64"}));
    app.add_option_function<std::string>(
           "--precision",
           [&](const std::string& name) { options.precision = name == "fast" ? kiln::fast : kiln::accurate; },
           "fast allows approximate maths and TF32 on a GPU")
        ->check(CLI::IsMember({"accurate", "fast"}));
    app.add_option_function<std::uint64_t>(
           "--seed", [&](std::uint64_t seed) { options.seed = seed; }, "For random numbers (default: a fresh one)")
        ->check(CLI::NonNegativeNumber.description(""));
    app.add_option("--threads", options.threads, "The block size on a GPU, the workers on a CPU")
        ->check(CLI::Range(1, 1024));
    app.add_option_function<double>(
           "--timeout", [&](double seconds) { options.timeout = std::chrono::duration<double>(seconds); },
           "Fail after this many seconds")
        ->check(CLI::PositiveNumber.description(""));
    app.add_flag("--alone", command.is_alone, "Under an MPI launcher, share no work with the other ranks");
    app.add_option("--stats", command.stats_file, "Write counts and times to this file, as JSON");
    app.add_flag("--profile", command.profiles, "Wait for each step and kernel, and print their times");
    app.add_flag("--json", command.json, "Print JSON");
    app.add_flag("--quiet", command.quiet, "Print nothing but results and errors");
}

void describe_commands(CLI::App& app, Command& command, Action& chosen) {
    const auto add = [&](const char* name, const char* summary, Action action) -> CLI::App& {
        CLI::App& sub = *app.add_subcommand(name, summary);
        sub.callback([&chosen, action] { chosen = action; });
        add_common_options(sub, command);
        return sub;
    };
    const auto takes_values = [&](CLI::App& sub, const char* subject, const char* help) -> CLI::App& {
        sub.add_option(subject, command.subject, help)->required();
        sub.add_option("values", command.assignments, "NAME=VALUE, where VALUE is a data file or a formula");
        return sub;
    };
    const char* formula_help = "Text, or a .kiln file";
    takes_values(add("eval", "Evaluate a formula", evaluate), "formula", formula_help)
        .add_option("-o,--output", command.outputs, "A file for each result, or one .npz")
        ->allow_extra_args(false);
    takes_values(add("call", "Call an op of a plugin", call), "op", "PLUGIN.OP")
        .add_option("-o,--output", command.outputs, "A .npz for the result, or another file that suits it")
        ->allow_extra_args(false);
    const auto takes_pipeline = [&](CLI::App& sub) -> CLI::App& {
        sub.add_option("pipeline", command.subject, "A YAML file")->required();
        sub.add_option("--set", command.assignments, "NAME=VALUE, for one of its params")->allow_extra_args(false);
        sub.add_option("--out", command.output_folder, "The folder for what it saves (default: the working directory)");
        return sub;
    };
    takes_pipeline(add("run", "Run a pipeline", run))
        .add_option("--report", command.report_file, "Write an HTML page about the run to this file");
    takes_pipeline(add("check", "List all that is wrong with a pipeline, without running it", check));
    takes_values(add("explain", "Show a formula's kernels, without running them", explain), "formula", formula_help)
        .add_flag("--source", command.source, "Print the generated code too");
    add("plugins", "List the plugins, or describe one", list_plugins)
        .add_option("name", command.subject, "PLUGIN or PLUGIN.OP");
    add("new-plugin", "Write a small plugin to start from", new_plugin)
        .add_option("name", command.subject, "Of the plugin, and of its new folder")
        ->required();
    add("cache", "Show the compiled kernels' cache, or empty it", cache)
        .add_option("action", command.subject)
        ->required()
        ->check(CLI::IsMember({"info", "clear"}));
    add("doctor", "Show the devices and libraries, and what is missing", doctor);
    app.require_subcommand(1);
    app.set_version_flag("--version", kiln_version());
}

// A formula such as "-x + 1" would be taken for an option. A leading space changes only that.
std::vector<std::string> arguments_for_parser(int count, char** given) {
    std::vector<std::string> arguments(given + 1, given + count);
    const bool takes_formula = count > 2 && (arguments[0] == "eval" || arguments[0] == "explain");
    if (takes_formula && arguments[1].starts_with('-') && !arguments[1].starts_with("--") && arguments[1] != "-h" &&
        arguments[1] != "-o")
        arguments[1].insert(0, " ");
    return {arguments.rbegin(), arguments.rend()};
}

void perform(Action action, const Command& command) {
    const bool computes = action == evaluate || action == call || action == run;
    ProgressBar bar(!command.quiet && isatty(STDERR_FILENO));
    const kiln::Runtime runtime({.device = command.device,
                                 .on_warning =
                                     [&](std::string_view text) {
                                         bar.clear();
                                         if (!command.quiet) fmt::print(stderr, "kiln: warning: {}\n", text);
                                     },
                                 .on_progress =
                                     [&](std::string_view task, double fraction) {
                                         bar.show(task, fraction);
                                         return true;
                                     },
                                 .profiles = command.profiles,
                                 .joins_ranks = computes && !command.is_alone,
                                 .is_cancelled = [] { return is_interrupted != 0; }});
    tells_errors = runtime.rank() == 0;
    std::optional<TextFile> stats_file, report_file;
    Outcome outcome;
    kiln::check(kiln_agree(runtime.handle(), kiln::without_exceptions([&] {
                               stats_file.emplace(tells_errors ? command.stats_file : "");
                               report_file.emplace(tells_errors ? command.report_file : "");
                               outcome = action(runtime, command);
                           })));
    if (runtime.rank() != 0) return;
    const TextFile &stats = *stats_file, &report = *report_file;
    bar.clear();
    if (is_interrupted) return;
    // From here an interrupt is too late, so that it leaves no file half written.
    if (!outcome.files.empty() || stats || report) std::signal(SIGINT, SIG_IGN);
    kiln::save(outcome.files, runtime.handle());
    if (stats) stats.write(runtime.stats().to_json() + "\n");
    if (command.profiles) {
        if (!outcome.details.is_none()) fmt::print(stderr, "{}\n", aligned(table_of_steps(outcome.details["steps"])));
        fmt::print(stderr, "{}\n", aligned(table_of_kernels(runtime.stats()["kernels"])));
    }
    if (report) report.write(report_page(runtime, command, outcome.details));

    const char* from_environment = std::getenv("KILN_DEVICE");
    const std::string asked = command.device.empty() && from_environment ? from_environment : command.device;
    if (!command.quiet && (asked.empty() || asked == "auto") && computes)
        fmt::print(stderr, "kiln: ran on {}\n", runtime.device());
    if (std::fwrite(outcome.text.data(), 1, outcome.text.size(), stdout) != outcome.text.size() ||
        std::fflush(stdout) != 0)
        throw kiln::Error(KILN_ERROR_IO, fmt::format("the result cannot be written: {}", std::strerror(errno)));
}

int main(int count, char** given) {
    CLI::App app("Formulas typed at run time, as fast as hand-written kernels", "kiln");
    Command command;
    Action action = nullptr;
    describe_commands(app, command, action);
    try {
        app.parse(arguments_for_parser(count, given));
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : wrong_input;
    }
    std::signal(SIGINT, on_interrupt);
    perform(action, command);
    return is_interrupted ? interrupted : 0;
}

}  // namespace
}  // namespace driver

int main(int count, char** given) try { return driver::main(count, given); } catch (const std::exception& error) {
    if (driver::is_interrupted) return driver::interrupted;
    if (driver::tells_errors) std::fprintf(stderr, "%s\n", error.what());
    const auto* own = dynamic_cast<const kiln::Error*>(&error);
    return own && own->is_users_fault() ? driver::wrong_input : driver::failed;
}

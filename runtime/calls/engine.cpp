#include "runtime/calls/engine.hpp"

#include <algorithm>

#include "expr/syntax/parser.hpp"
#include "runtime/calls/limits.hpp"
#include "runtime/cpu/device.hpp"
#include "runtime/devices.hpp"

namespace kiln::runtime {
namespace {

constexpr std::size_t most_variants = 16;
// Each answer starts the trace again, so their cost grows with the square.
constexpr int most_questions = 200;

inline jit::Target with_options(jit::Target target, const Options& options) {
    if (options.threads < 0 || options.threads > 1024)
        fail(ErrorKind::Value, "threads must be between 1 and 1024, not {}", options.threads);
    target.block = target.gpu ? options.threads : 0;
    target.fast_maths = options.fast.value_or(false);
    target.is_stoppable = CurrentCall::deadline() != Clock::time_point::max();
    return target;
}

expr::Machine machine_of(Device& device) {
    if (device.target.gpu) return {expr::Dialect::Cuda, device.target.facts};
    return {device.compiler() ? expr::Dialect::Cpu : expr::Dialect::None};
}

// A later answer was given to a graph that did not know this one, so its id means nothing now.
void add_answer(Answers& answers, NodeRef question, const Value& answer) {
    answers.erase(answers.upper_bound(question->id), answers.end());
    answers[question->id] = answer->tensor.on(host_device()).element(0);
}

[[noreturn]] void refuse_more_questions() {
    fail(ErrorKind::Limit, "the formula is past the limit of 200 shapes or branches that depend on data");
}

}  // namespace

std::shared_ptr<const Formula> make_formula(std::shared_ptr<const expr::Program> program) {
    static std::atomic<std::uint64_t> identities = 0;
    return std::make_shared<const Formula>(Formula{std::move(program), ++identities});
}

std::shared_ptr<const Formula> parse_formula(expr::Source source) {
    return make_formula(expr::parse(std::move(source), cpp_front_end));
}

Value function_of(std::shared_ptr<const Formula> formula, const std::string& entry) {
    const expr::Program& program = *formula->program;
    if (!entry.empty() && std::ranges::count(program.functions, entry) == 0)
        fail(ErrorKind::Name, "{} defines no function '{}'{}", program.source->name, entry,
             expr::suggest_or_list(entry, program.functions));
    const bool is_expression = program.result.kind != expr::Expression::Kind::Missing || program.functions.empty();
    return make_function(std::move(formula), !entry.empty() || is_expression ? entry : program.functions.back());
}

Value Engine::function(expr::Source source, const std::string& entry) {
    const std::string key =
        fmt::format("{}:{}:{}:{}\n{}", source.name.size(), source.name, source.line, source.column, source.text);
    std::shared_ptr<const Formula> formula = formulas_.find(key);
    if (!formula) formulas_.keep(key, formula = parse_formula(std::move(source)));
    return function_of(std::move(formula), entry);
}

Value Engine::call(const Request& request, Options& options) {
    const jit::Target target = with_options(options.device->target, options);
    PlanKey key;
    Leaves leaves;
    const int dtype = options.dtype ? int(*options.dtype) + 1 : 0;
    key.add(vocabulary_.version());
    key.add(reinterpret_cast<std::uintptr_t>(options.device));
    key.add(target.block << 10 | dtype << 2 | int(target.fast_maths) << 1 | int(target.is_stoppable));
    sign(request, key, leaves);
    Executable::Scalars scalars;
    if (const std::shared_ptr<const Variants> variants = plans_.find(key.bytes()))
        for (const auto& executable : *variants)
            if (!executable->traced().question && executable->bind(leaves, options, scalars))
                return executable->run(leaves, scalars, request.outputs, options.threads, counters);
    return plan_and_call(request, options, key, leaves);
}

Value Engine::plan_and_call(const Request& request, Options options, PlanKey& key, const Leaves& leaves) {
    const std::size_t without_answers = key.size();
    Answers answers;
    Executable::Scalars scalars;
    const auto serves = [&](const std::shared_ptr<const Executable>& executable) {
        return executable->bind(leaves, options, scalars);
    };
    for (int questions = 0; questions < most_questions; ++questions) {
        std::shared_ptr<const Variants> variants = plans_.find(key.bytes());
        auto found = variants ? std::ranges::find_if(*variants, serves) : Variants::const_iterator();
        if (!variants || found == variants->end()) {
            Variants kept{build(request, options, answers)};
            if (!serves(kept[0])) fail(ErrorKind::Internal, "a plan does not fit the call that it was made for");
            if (variants)
                std::copy_n(variants->begin(), std::min(variants->size(), most_variants - 1), std::back_inserter(kept));
            plans_.keep(key.bytes(), variants = std::make_shared<const Variants>(std::move(kept)));
            found = variants->begin();
        }
        const Executable& executable = **found;
        const NodeRef question = executable.traced().question;
        if (!question) return executable.run(leaves, scalars, request.outputs, options.threads, counters);
        add_answer(answers, question, executable.run(leaves, scalars, {}, options.threads, counters));
        key.shorten(without_answers);
        for (const auto& [id, answer] : answers) {
            key.add(id);
            key.add({reinterpret_cast<const char*>(&answer), sizeof answer});
        }
    }
    refuse_more_questions();
}

std::shared_ptr<const Executable> Engine::build(const Request& request, const Options& options,
                                                const Answers& answers) {
    Device& device = *options.device;
    auto fresh = std::make_shared<Executable>(
        trace(request, options, answers, vocabulary_, [&device] { return machine_of(device); }),
        with_options(device.target, options));
    fresh->load(device, *kernels_, counters);
    return fresh;
}

void Engine::rehearse(const Request& request, const Options& options, const std::function<Device&()>& device) const {
    trace(request, options, {}, vocabulary_, [&device] { return machine_of(device()); });
}

std::vector<std::unique_ptr<Executable>> Engine::plan(const Request& request, Options options, jit::Target target) {
    PlanKey key;
    Leaves leaves;
    sign(request, key, leaves);
    if (!options.seed) options.seed = fresh_seed();
    std::vector<std::unique_ptr<Executable>> plans;
    const auto machine = [&] {
        return target.gpu ? expr::Machine{expr::Dialect::Cuda, target.facts} : machine_of(*options.device);
    };
    for (Answers answers; plans.size() < most_questions;) {
        plans.push_back(std::make_unique<Executable>(trace(request, options, answers, vocabulary_, machine),
                                                     with_options(target, options)));
        if (!plans.back()->traced().question) return plans;
        Executable asking(trace(request, options, answers, vocabulary_, [&] { return machine_of(*options.device); }),
                          with_options(options.device->target, options));
        if (!asking.traced().question || asking.traced().question->id != plans.back()->traced().question->id)
            fail(ErrorKind::Device,
                 "this formula has both a raw kernel and a shape that depends on data, so explaining it needs its "
                 "device");
        asking.load(*options.device, *kernels_, counters);
        Executable::Scalars scalars;
        asking.bind(leaves, options, scalars);
        add_answer(answers, asking.traced().question, asking.run(leaves, scalars, {}, options.threads, counters));
    }
    refuse_more_questions();
}

}  // namespace kiln::runtime

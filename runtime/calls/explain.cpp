#include "runtime/calls/explain.hpp"

namespace kiln::runtime {
namespace {

using Lines = std::vector<std::string>;

std::string spell_bytes(std::int64_t bytes) {
    static constexpr std::array units{"B", "kB", "MB", "GB", "TB"};
    auto amount = double(bytes);
    std::size_t unit = 0;
    for (; amount >= 999.5 && unit + 1 < units.size(); ++unit) amount /= 1000;
    return fmt::format("{:.3g} {}", amount, units.at(unit));
}

void describe_steps(const jit::Steps& steps, std::size_t first_kernel, const std::string& indent, Lines& lines) {
    for (const jit::Step& step : steps) {
        if (const auto* launch = std::get_if<jit::Launch>(&step.work)) {
            lines.push_back(fmt::format("{}kernel {}: {}; moves {}", indent, first_kernel + launch->kernel + 1,
                                        launch->description, spell_bytes(launch->bytes_moved)));
        } else if (const auto* call = std::get_if<jit::LibraryCall>(&step.work)) {
            lines.push_back(indent + "library: " + describe(*call));
        } else {
            lines.push_back(indent + "loop, replayed by the host:");
            describe_steps(std::get<jit::Replay>(step.work).body, first_kernel, indent + "    ", lines);
        }
    }
}

void note_widening(const Trace& trace, Lines& notes) {
    expr::Nodes roots;
    const std::function<void(const expr::Term&)> collect = [&](const expr::Term& term) {
        if (term.node) roots.push_back(term.node);
        for (const expr::Term& item : term.items()) collect(item);
    };
    collect(trace.result);
    for (const NodeRef node : expr::needed_by(roots))
        if (node->op == expr::Op::Cast && node->dtype == DType::F64 && node->inputs[0]->dtype == DType::F32 &&
            node->rank() > 0)
            notes.push_back(
                fmt::format("float32 data of shape {} is widened to float64; the dtype option makes generators and "
                            "lists float32 too",
                            expr::describe(node->shape)));
}

}  // namespace

Value explain(const std::vector<std::unique_ptr<Executable>>& plans, std::string device) {
    Lines steps, stored, notes, kernels;
    for (const auto& executable : plans) {
        const jit::Plan& plan = executable->plan();
        describe_steps(plan.steps, kernels.size(), "", steps);
        if (executable->traced().question)
            steps.emplace_back("the host reads a value, on which a shape or a branch depends");
        kernels.insert(kernels.end(), plan.sources.begin(), plan.sources.end());
        for (const jit::Buffer& buffer : plan.buffers)
            if (buffer.kind == jit::Buffer::Kind::Temporary)
                stored.push_back(spell_bytes(buffer.bytes) + ", " + buffer.purpose);
        note_widening(executable->traced(), notes);
    }
    return make_record({{"device", make_string(std::move(device))},
                        {"steps", make_strings(steps)},
                        {"stored", make_strings(stored)},
                        {"notes", make_strings(notes)},
                        {"kernels", make_strings(kernels)}});
}

}  // namespace kiln::runtime

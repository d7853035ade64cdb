// The text round a raw kernel: the names that it was promised, its slots, and a check of its signature.

#include "jit/kernel/lowering.hpp"
#include "jit/kernel/spelling.hpp"

namespace kiln::jit {
namespace {

std::string qualified(const std::string& type) { return type == "bool" ? type : "kiln::prelude::" + type; }
std::string in_memory(DType dtype) { return qualified(dtype == DType::Bool ? "bool" : stored_type_of(dtype)); }

// A user's function is lowered like a kernel of one element.
std::string slot_function(const expr::RawLaunch::Slot& slot, const Storage& outer) {
    Plan plan;
    const std::vector<InputLayout> no_inputs;
    const Nodes nodes = expr::needed_by({slot.result}, &expr::Node::on_host);
    Target target = outer.target;
    target.is_stoppable = false;
    const Survey survey(outer.graph, nodes, no_inputs, target);
    for (const NodeRef node : nodes)
        if (survey[node].always_stored)
            expr::fail(expr::ErrorKind::Limit, "'{}' has a loop that is too long for a slot", slot.name);
    Storage storage{outer.graph, survey, target, plan};
    const Group group{.roots = {{Root::Kind::Return, slot.result, {}}}};
    const Schedule schedule;
    std::map<NodeRef, int> workspaces;
    std::vector<std::string> parameters, reads(slot.parameters.size(), "false");
    for (const DType dtype : slot.parameters)
        parameters.push_back(fmt::format("{} a{}", type_of(dtype), parameters.size()));
    for (const NodeRef node : nodes)
        if (node->op == expr::Op::Lane) reads.at(node->attrs.at(1)) = "true";
    return fmt::format(
        "namespace kiln::prelude {{\nKILN_FN {0} slot_{1}({2}) {{\n    {0} result;\n{3}    return result;\n}}\n}}\n"
        "template <class... A>\nKILN_FN auto {1}(A... a) {{ return kiln::prelude::slot_{1}(a...); }}\n"
        "constexpr bool {1}_reads[] = {{{4}}};\n",
        type_of(slot.result->dtype), slot.name, expr::join(parameters),
        emit_statements(Lowering(group, schedule, storage, workspaces).ir, target),
        reads.empty() ? "false" : expr::join(reads));
}

}  // namespace

Launch build_raw_kernel(NodeRef node, const std::vector<Place>& arrays, Storage& storage) {
    const expr::RawLaunch& raw = storage.graph.kernels[node->attrs[0]];
    Launch launch{.count = raw.grid[0],
                  .size = raw.block[0],
                  .description = "the raw kernel " + raw.name,
                  .more_blocks = {raw.grid[1], raw.grid[2]},
                  .more_threads = {raw.block[1], raw.block[2]},
                  .shared_bytes = raw.shared_bytes,
                  .starts_early = raw.starts_early && storage.target.can_start_early(),
                  .tilings = raw.tilings};
    std::vector<std::string> types;
    auto place = arrays.begin();
    const auto pass = [&](NodeRef value, bool by_value, const char* access) {
        types.push_back(by_value ? qualified(type_of(value->dtype)) : access + in_memory(value->dtype) + "*");
        if (!by_value) launch.bytes_moved += value->size() * size_of(value->dtype);
        launch.arguments.push_back(by_value ? Argument{Argument::Kind::Scalar, 0, value}
                                            : Argument{Argument::Kind::Buffer, (place++)->buffer});
    };
    for (std::size_t i = 0; i < raw.by_value.size(); ++i) pass(node->inputs[i], raw.by_value[i], "const ");
    for (const NodeRef result : node->results) pass(result, false, "");
    for (std::size_t i = raw.by_value.size(); i < node->inputs.size(); ++i) pass(node->inputs[i], true, "");
    types.insert(types.end(), raw.tilings.size(), "const __grid_constant__ TensorMaps");

    std::string names;
    if (raw.starts_early) names += "using kiln::prelude::await_earlier_work;\n";
    if (!raw.tilings.empty()) names += "struct alignas(64) TensorMaps { unsigned long long of_rows[4][16]; };\n";
    for (const auto& [name, dtype] : raw.types) names += fmt::format("using {} = {};\n", name, in_memory(dtype));
    for (const auto& [name, value] : raw.constants) names += fmt::format("constexpr long long {} = {};\n", name, value);
    for (const expr::RawLaunch::Slot& slot : raw.slots) names += slot_function(slot, storage);
    std::string text =
        "#define KILN_RAW_KERNEL\n" + preamble({}, false, storage.target, names + expr::join(types) + "exp(") + names;
    const std::string signature = expr::join(types),
                      source = fmt::format("#line 1 \"{}\"\n{}\n#line 1 \"the declaration of {}\"\n", raw.name,
                                           raw.source, raw.name);
    if (storage.target.gpu) {
        text += fmt::format(
            "#define {0} kernel\nextern \"C\" __global__ void kernel({1});\n{2}"
            "using ItsParametersMustBeAsDeclared = decltype(&kernel);\n",
            raw.entry, signature, source);
    } else {
        for (const char* name : {"exp", "log", "sqrt", "pow", "sin", "cos", "tanh", "erf", "fabs", "floor"})
            text += fmt::format("using kiln::prelude::{};\n", name);
        std::string arguments;
        for (std::size_t i = 0; i < types.size(); ++i)
            arguments += fmt::format("kiln::prelude::argument<{}>(slots, {}), ", types[i], i);
        text += fmt::format(
            "#define {0} raw_kernel\n{1}#undef {0}\nextern \"C\" void kernel(const kiln::prelude::Slot* slots, long "
            "long first, long long last) {{\n"
            "    static_cast<void (*)({2}, long long, long long)>(raw_kernel)({3}first, last);\n}}\n",
            raw.entry, source, signature, arguments);
        launch.size = std::max<std::int64_t>(launch.size, 1);
    }
    launch.kernel = storage.add_source(std::move(text));
    return launch;
}

}  // namespace kiln::jit

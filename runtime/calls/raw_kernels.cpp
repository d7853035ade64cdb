#include "runtime/calls/raw_kernels.hpp"

#include <algorithm>

#include "expr/raw/kernel.hpp"
#include "expr/syntax/lexer.hpp"
#include "expr/syntax/parser.hpp"
#include "runtime/calls/engine.hpp"

namespace kiln::runtime {
namespace {

using expr::Expression;
using expr::KernelDeclaration;

Expression expression(const Yaml& node) { return node ? expr::parse(node.formula())->result : Expression{}; }

std::vector<KernelDeclaration::Port> ports(const Yaml& node) {
    std::vector<KernelDeclaration::Port> all;
    for (const auto& [key, type] : node.entries()) {
        if (!type) key.refuse(ErrorKind::Value, "'{}' needs a type", key.text());
        all.push_back({key.identifier(), expression(type)});
    }
    return all;
}

std::optional<KernelDeclaration::Code> code(const std::string& name, const Yaml& node, bool is_cuda,
                                            const fs::path& folder) {
    if (!node) return std::nullopt;
    is_cuda ? node.allow({"source", "file", "entry", "when", "grid", "block", "shared", "early", "tiles"})
            : node.allow({"source", "file", "entry", "when", "units", "grain"});
    if (bool(node["source"]) == bool(node["file"])) node.refuse(ErrorKind::Value, "give either a 'source' or a 'file'");
    return KernelDeclaration::Code{
        node["entry"] ? node["entry"].identifier() : name,
        node["file"] ? read_source(folder / node["file"].text()).text : node["source"].text(),
        expression(node.required(is_cuda ? "grid" : "units")),
        expression(is_cuda ? node.required("block") : node["grain"]),
        expression(node["shared"]),
        expression(node["when"]),
        node["early"] && node["early"].flag(),
        ports(node["tiles"])};
}

Expression function_for(const std::string& name, const Yaml& node, const fs::path& folder, Expression definition) {
    node.allow({"arguments", "results", "zeroed", "constants", "cuda", "cpu", "definition"});
    KernelDeclaration kernel{name,
                             node.span(),
                             ports(node["arguments"]),
                             ports(node.required("results")),
                             {},
                             code(name, node["cuda"], true, folder),
                             code(name, node["cpu"], false, folder)};
    if (!expr::is_identifier(name))
        node.refuse(ErrorKind::Name, "'{}' is not a name: use letters, digits and underscores", name);
    if (kernel.results.empty() || (!kernel.cuda && !kernel.cpu))
        node.refuse(ErrorKind::Value, "a kernel needs results, and 'cuda' or 'cpu'");
    for (const Yaml& size : node["constants"].items()) kernel.constants.push_back(size.text());
    for (const Yaml& result : node["zeroed"].items()) {
        const auto found = std::ranges::find(kernel.results, result.text(), &KernelDeclaration::Port::name);
        if (found == kernel.results.end()) result.refuse(ErrorKind::Name, "there is no result '{}'", result.text());
        found->zeroed = true;
    }
    return kernel_function(std::move(kernel), std::move(definition));
}

void rebind(expr::Program& program, const std::string& name, Expression function) {
    const expr::Span span = function.span;
    program.statements.push_back(
        {expr::Statement::Kind::Assign, span, {{Expression::Kind::Name, span, name}}, std::move(function)});
}

}  // namespace

void tune(expr::Program& program, const std::string& name, const Yaml& declaration, const fs::path& folder) {
    rebind(program, name, function_for(name, declaration, folder, {Expression::Kind::Name, declaration.span(), name}));
}

// The function keeps its definition's text and entry, so that is what a saved copy loads as.
Value read_kernel(const std::string& name, const Yaml& declaration, const fs::path& folder) {
    const Yaml definition = declaration["definition"];
    auto program = std::make_shared<expr::Program>();
    if (!definition) {
        program->source = std::make_shared<const expr::Source>(expr::Source{name});
        rebind(*program, program->functions.emplace_back(name), function_for(name, declaration, folder, {}));
        return function_of(make_formula(std::move(program)));
    }
    const Value plain = function_of(parse_formula(definition.formula()));
    *program = *plain->formula->program;
    if (plain->text.empty())
        program->result = function_for(name, declaration, folder, program->result);
    else
        rebind(*program, plain->text,
               function_for(name, declaration, folder, {Expression::Kind::Name, definition.span(), plain->text}));
    return function_of(make_formula(std::move(program)), plain->text);
}

}  // namespace kiln::runtime

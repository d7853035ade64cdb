#include "expr/raw/kernel.hpp"

#include <algorithm>
#include <set>

#include "expr/syntax/names.hpp"
#include "expr/trace/tracer.hpp"
#include "expr/trace/vocabulary.hpp"

namespace kiln::expr {
namespace {

using Form = Expression::Kind;
using Is = Term::Kind;
using Port = KernelDeclaration::Port;

const Expression& element_type(const Expression& type) { return type.kind == Form::Name ? type : type.children.at(0); }

std::vector<Expression> extents_of(const Expression& type) {
    if (type.kind != Form::Subscript) return {};
    return type.children[1].kind == Form::Tuple ? type.children[1].children : std::vector{type.children[1]};
}

void check(const KernelDeclaration& kernel) {
    std::set<std::string> types, sizes, names;
    for (const Port& port : kernel.arguments) {
        const Expression& type = port.type;
        if ((type.kind != Form::Name && type.kind != Form::Subscript && type.kind != Form::Call) ||
            element_type(type).kind != Form::Name)
            fail_at(type.span, ErrorKind::Syntax, "a type looks like float32, T[n, 3] or, for a function, T(T)");
        if (type.kind != Form::Call) types.insert(element_type(type).text);
        if (type.kind == Form::Name) names.insert(port.name);
        for (const Expression& extent : extents_of(type)) {
            if (extent.kind != Form::Name && (extent.kind != Form::Number || extent.dtype != DType::I64))
                fail_at(extent.span, ErrorKind::Syntax, "an argument's size is a name or a whole number");
            sizes.insert(extent.text);
        }
    }
    const auto check_type = [&](const Expression& name) {
        if (name.kind != Form::Name || (!dtype_named(name.text) && !types.contains(name.text)))
            fail_at(name.span, ErrorKind::Name, "expected a dtype, or the name of an argument's type");
    };
    const auto check_names = [&](const Expression& formula) {
        for (const FreeName& name : free_names({.result = formula}))
            if (!sizes.contains(name.path[0]) && !names.contains(name.path[0]) && !types.contains(name.path[0]) &&
                !is_built_in(name.path[0]))
                fail_at(name.span, ErrorKind::Name, "unknown size '{}'{}", name.path[0],
                        suggest(name.path[0], {sizes.begin(), sizes.end()}));
    };
    for (const Port& port : kernel.arguments) {
        if (port.type.kind == Form::Call) std::ranges::for_each(port.type.children, check_type);
        const std::string& name = element_type(port.type).text;
        if (name.size() > 2 && !dtype_named(name))
            fail_at(port.type.span, ErrorKind::Name, "unknown dtype '{}'; a name for any type has one or two letters",
                    name);
    }
    for (const Port& port : kernel.results) {
        check_type(port.type.kind == Form::Subscript ? port.type.children[0] : port.type);
        check_names(port.type);
    }
    for (const auto& code : {kernel.cuda, kernel.cpu})
        if (code) std::ranges::for_each(std::array{code->grid, code->block, code->shared, code->when}, check_names);
    for (const Port& tiled : kernel.cuda ? kernel.cuda->tiles : std::vector<Port>{}) {
        const auto port = std::ranges::find(kernel.arguments, tiled.name, &Port::name);
        if (port == kernel.arguments.end() || extents_of(port->type).size() != 2)
            fail_at(tiled.type.span, ErrorKind::Name, "'{}' has tiles, so it must be an argument with two axes",
                    tiled.name);
        check_names(tiled.type);
    }
    for (const std::string& name : kernel.constants)
        if (!sizes.contains(name))
            fail_at(kernel.span, ErrorKind::Name, "the constant '{}' is the size of no argument", name);
}

// Thrown for a call that the kernel cannot serve, and that its definition can.
struct Misfit {
    std::string reason;
};

class Match {
public:
    Match(Tracer& tracer, const KernelDeclaration& kernel, const KernelDeclaration::Code& code)
        : tracer_(tracer),
          graph_(tracer.graph()),
          kernel_(kernel),
          code_(code),
          launch_{kernel.name, code.entry, code.source} {}

    Term call(const Terms& given) {
        const std::vector<Port>& ports = kernel_.arguments;
        Nodes inputs(ports.size());
        // Arrays settle the types, and plain numbers follow them.
        for (const Form form : {Form::Subscript, Form::Name})
            for (std::size_t i = 0; i < ports.size(); ++i)
                if (ports[i].type.kind == form) inputs[i] = bind(ports[i], given[i]);
        if (code_.when.kind != Form::Missing && tracer_.as_integer(evaluate(code_.when)) == 0)
            throw Misfit{"its `when` does not hold"};
        for (std::size_t i = 0; i < ports.size(); ++i)
            inputs[i] ? launch_.by_value.push_back(ports[i].type.kind == Form::Name) : fill_slot(ports[i], given[i]);
        for (const Port& tiled : code_.tiles)
            add_tiling(tiled,
                       std::span(inputs).first(std::ranges::find(ports, tiled.name, &Port::name) - ports.begin() + 1));
        std::erase(inputs, nullptr);
        for (const std::string& name : sizes_) {
            if (std::ranges::count(kernel_.constants, name) > 0)
                launch_.constants.emplace_back(name, names_.at(name).node->value.integer);
            else
                inputs.push_back(names_.at(name).node);
        }
        std::vector<Node> types;
        for (const Port& port : kernel_.results) {
            Node& type = types.emplace_back(Node{Op::Result, dtype_of(element_type(port.type))});
            for (const Expression& extent : extents_of(port.type))
                type.shape.push_back(tracer_.as_integer(evaluate(extent)));
            launch_.zeroed.push_back(port.zeroed);
        }
        launch_.grid = dimensions(code_.grid);
        launch_.block = dimensions(code_.block);
        launch_.shared_bytes = code_.shared.kind == Form::Missing ? 0 : dimensions(code_.shared)[0];
        launch_.starts_early = code_.starts_early;
        graph_.kernels.push_back(std::move(launch_));
        const Nodes results = graph_.add_with_results(
            {Op::Kernel, DType::Bool, {}, std::move(inputs), {std::ssize(graph_.kernels) - 1}}, std::move(types));
        return results.size() == 1 ? Term(results[0]) : Term(Is::Tuple, Terms(results.begin(), results.end()));
    }

private:
    Term evaluate(const Expression& formula) {
        return tracer_.instantiate({.source = formula.span.source, .result = formula}, "", names_);
    }
    DType dtype_of(const Expression& name) const {
        return names_.contains(name.text) ? names_.at(name.text).dtype : *dtype_named(name.text);
    }

    std::array<std::int64_t, 3> dimensions(const Expression& formula) {
        Shape values = formula.kind == Form::Missing ? Shape{} : tracer_.as_integers(evaluate(formula));
        if (values.size() > 3 || std::ranges::any_of(values, [](std::int64_t value) { return value < 0; }))
            fail_at(formula.span, ErrorKind::Value, "expected up to three sizes, but got {}", describe(values));
        values.resize(3, 1);
        return {values[0], values[1], values[2]};
    }

    // The matrix is the last of `inputs`, where slots are null.
    void add_tiling(const Port& tiled, std::span<const NodeRef> inputs) {
        const NodeRef matrix = inputs.back();
        if (tracer_.machine().gpu.capability < 90) throw Misfit{"tiles need compute capability 9.0"};
        if (size_of(matrix->dtype) != 4 || matrix->shape[0] < 4 || matrix->shape[1] == 0 ||
            std::ranges::max(matrix->shape) >= 1 << 30)
            throw Misfit{
                fmt::format("'{}' has tiles, so it needs elements of 4 bytes, 4 rows or more, and sides from 1 to 2^30",
                            tiled.name)};
        const auto [rows, columns, depth] = dimensions(tiled.type);
        if (depth != 1 || rows < 1 || rows > 256 || columns < 4 || columns > 256 || columns % 4 != 0)
            fail_at(tiled.type.span, ErrorKind::Value,
                    "a tile has 1 to 256 rows, and 4, 8, ... or 256 columns, not {} and {}", rows, columns);
        launch_.tilings.push_back({inputs.size() - 1 - std::ranges::count(inputs, nullptr), matrix->shape[0],
                                   matrix->shape[1], rows, columns});
    }

    NodeRef bind(const Port& port, const Term& given) {
        if (!given.is(Is::Array) && !given.is(Is::List))
            throw Misfit{fmt::format("'{}' is {}", port.name, describe(given))};
        NodeRef node = tracer_.as_array(given);
        require_whole(graph_, node, "give a raw kernel");
        const Expression& type = element_type(port.type);
        if (!dtype_named(type.text) && !names_.contains(type.text) && !is_half(node->dtype)) {
            names_[type.text] = Term::of(node->dtype);
            launch_.types.emplace_back(type.text, node->dtype);
        }
        const bool is_named = dtype_named(type.text) || names_.contains(type.text);
        if (!is_named || (node->weak ? promote_weak(dtype_of(type), node->dtype) : node->dtype) != dtype_of(type))
            throw Misfit{fmt::format("'{}' is {}, not {}", port.name, name_of(node->dtype),
                                     is_named ? name_of(dtype_of(type)) : "32 bits or wider")};
        const std::vector<Expression> extents = extents_of(port.type);
        if (extents.size() != node->rank())
            throw Misfit{fmt::format("'{}' has shape {}, and needs {} ax{}s", port.name, describe(node->shape),
                                     extents.size(), extents.size() == 1 ? 'i' : 'e')};
        for (std::size_t axis = 0; axis < extents.size(); ++axis) {
            const std::string& name = extents[axis].text;
            if (!name.empty() && names_.emplace(name, tracer_.shape_of(node).items()[axis]).second)
                sizes_.push_back(name);
            const std::int64_t wanted =
                name.empty() ? extents[axis].number.integer : tracer_.as_integer(names_.at(name));
            if (node->shape[axis] != wanted)
                throw Misfit{fmt::format("'{}' has shape {}, and its axis {} needs size {}", port.name,
                                         describe(node->shape), axis, wanted)};
        }
        if (extents.empty() && !node->on_host()) node = constant(graph_, tracer_.known(node), node->dtype);
        if (extents.empty()) names_[port.name] = node;
        return coerce(graph_, node, dtype_of(type));
    }

    void fill_slot(const Port& port, const Term& function) {
        RawLaunch::Slot slot{port.name};
        const std::int64_t identity = tracer_.fresh_identity();
        Terms parameters;
        for (const Expression& type : std::span(port.type.children).subspan(1)) {
            slot.parameters.push_back(dtype_of(type));
            parameters.emplace_back(graph_.add({Op::Lane, dtype_of(type), {}, {}, {identity, std::ssize(parameters)}}));
        }
        slot.result = cast(graph_, tracer_.as_array(tracer_.call(function, {std::move(parameters)})),
                           dtype_of(port.type.children[0]));
        for (const NodeRef node : needed_by({slot.result}, &Node::on_host)) {
            const bool is_scalar_work =
                (is_elementwise(node->op) && node->op != Op::Checked) || node->op >= Op::Loop || node->op == Op::Lane;
            // Numbers that it closes over are compiled in.
            if (node->on_host())
                tracer_.known(node);
            else if (node->rank() > 0 || !is_scalar_work || slot.result->loops != 0)
                throw Misfit{
                    fmt::format("'{}' must work on numbers alone, and it uses '{}'", port.name, name_of(node->op))};
        }
        launch_.slots.push_back(std::move(slot));
    }

    Tracer& tracer_;
    Graph& graph_;
    const KernelDeclaration& kernel_;
    const KernelDeclaration::Code& code_;
    RawLaunch launch_;
    Variables names_;
    std::vector<std::string> sizes_;
};

class RawKernel final : public NativeBody {
public:
    explicit RawKernel(KernelDeclaration kernel) : kernel_(std::move(kernel)) {}

    Term call(Tracer& tracer, const Definition&, const Terms& given) const override {
        try {
            if (tracer.is_transforming()) throw Misfit{"a raw kernel has no derivative and cannot be mapped"};
            const Dialect dialect = tracer.machine().dialect;
            const auto& code = dialect == Dialect::Cuda ? kernel_.cuda : kernel_.cpu;
            if (dialect == Dialect::None) throw Misfit{"the CPU has no compiler in this build"};
            if (!code)
                throw Misfit{fmt::format("it has no source for {}", dialect == Dialect::Cuda ? "a GPU" : "the CPU")};
            return Match(tracer, kernel_, *code).call(given);
        } catch (const Misfit& misfit) {
            if (given.size() == kernel_.arguments.size())
                fail(ErrorKind::Type, "{}() has no definition to fall back on, and {}", kernel_.name, misfit.reason);
        }
        return tracer.call(given.back(), {{given.begin(), given.end() - 1}});
    }

private:
    KernelDeclaration kernel_;
};

}  // namespace

Expression kernel_function(KernelDeclaration declaration, Expression definition) {
    check(declaration);
    Definition function{declaration.name, declaration.span};
    for (const Port& port : declaration.arguments) function.parameters.push_back({port.name});
    // As a default, the definition is found and captured like any other name.
    if (definition.kind != Form::Missing)
        function.parameters.push_back({.name = "$definition", .fallback = std::move(definition), .keyword_only = true});
    function.native = std::make_shared<const RawKernel>(std::move(declaration));
    return {.kind = Form::Lambda, .span = function.span, .definition = std::make_shared<const Definition>(function)};
}

}  // namespace kiln::expr

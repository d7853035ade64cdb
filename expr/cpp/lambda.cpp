// Calling a C++ lambda: it is lowered once for each list of argument types, and applied to each element.

#include <mutex>

#include "expr/cpp/front_end.hpp"
#include "expr/trace/tracer.hpp"

namespace kiln::expr {
namespace {

// As everywhere in the language, a plain number takes the type of the arrays beside it if it is of their kind.
std::vector<DType> argument_types(const Nodes& arguments) {
    std::vector<DType> types;
    for (const NodeRef argument : arguments) {
        if (kind_of(argument->dtype) == Complex) fail(ErrorKind::Type, "a C++ lambda does not take complex numbers");
        Nodes alike{argument};
        for (const NodeRef other : arguments)
            if (argument->weak && kind_of(other->dtype) == kind_of(argument->dtype) &&
                (is_inexact(other->dtype) || other->dtype == DType::I32))
                alike.push_back(other);
        types.push_back(computed_as(common_dtype(alike)));
    }
    return types;
}

class CppLambda final : public NativeBody {
public:
    explicit CppLambda(const CppFrontEnd& front_end) : front_end_(front_end) {}

    Term call(Tracer& tracer, const Definition& definition, const std::vector<Term>& given) const override {
        Graph& graph = tracer.graph();
        Nodes nodes;
        Shape shape;
        for (const Term& argument : given)
            shape = broadcast(shape, nodes.emplace_back(tracer.as_array(argument))->shape);
        const std::vector<DType> types = argument_types(nodes);
        Terms arguments;
        for (const NodeRef node : nodes) arguments.emplace_back(coerce(graph, node, types[arguments.size()]));
        Term function(Term::Kind::Function, definition.name);
        function.closure = std::make_shared<const Closure>(
            Closure{instance(definition, types), nullptr, {Term::Kind::Tuple, Terms(nodes.size())}});
        return map_arrays(tracer.call(function, {std::move(arguments)}),
                          [&](const Term& result) { return broadcast_to(graph, result.node, shape); });
    }

private:
    std::shared_ptr<const Definition> instance(const Definition& definition, const std::vector<DType>& types) const {
        const std::lock_guard lock(mutex_);
        std::shared_ptr<const Definition>& found = instances_[types];
        if (!found)
            found = std::make_shared<const Definition>(Definition{
                definition.name, definition.span, definition.parameters, front_end_.lower(definition.span, types)});
        return found;
    }

    const CppFrontEnd& front_end_;
    mutable std::mutex mutex_;
    mutable std::map<std::vector<DType>, std::shared_ptr<const Definition>> instances_;
};

}  // namespace

Definition define_cpp_lambda(const Span& lambda, const CppFrontEnd& front_end) {
    return {.name = "lambda",
            .span = lambda,
            .parameters = front_end.parameters(lambda),
            .native = std::make_shared<const CppLambda>(front_end)};
}

}  // namespace kiln::expr

#include "runtime/calls/trace.hpp"

#include <algorithm>
#include <set>

#include "expr/trace/tracer.hpp"
#include "runtime/calls/limits.hpp"

namespace kiln::runtime {
namespace {

using expr::Op;
using expr::Term;
using Is = Term::Kind;

// Turns values into terms. It meets leaves in the order that `sign` does.
class Binder {
public:
    Binder(Trace& trace, const Options& options, const Answers& answers, const Vocabulary& vocabulary,
           const std::function<expr::Machine()>& machine)
        : trace_(trace),
          graph_(*trace.graph),
          options_(options),
          vocabulary_(vocabulary),
          tracer_(graph_, {.float_dtype = options.dtype.value_or(DType::F64),
                           .seed = word(seed_position, options.seed.value_or(0)),
                           .stream = word(stream_position, options.stream),
                           .registered = [this](const std::string& name) { return registered(name); },
                           .answers = answers,
                           .machine = machine}) {
        graph_.poll = CurrentCall::check;
        trace.layouts.resize(first_leaf_position);
    }

    void run(const Request& request) {
        // All the request's leaves get their positions before any function runs and names a registered one.
        number_leaves(request.function);
        for (kiln_value* value : request.values) number_leaves(value);
        try {
            trace_.result = tracer_.as_result(call(request));
        } catch (const expr::NeedsValue& need) {
            trace_.question = need.node;
            trace_.result = need.node;
        }
        trace_.assumptions = tracer_.assumptions();
    }

private:
    NodeRef word(std::int64_t position, std::uint64_t value) {
        return graph_.add(
            {.op = Op::Argument, .dtype = DType::U64, .attrs = {position}, .value = {.integer = std::int64_t(value)}});
    }

    void number_leaves(kiln_value* value, Values* kept = nullptr) {
        if (!value) return;
        const bool is_tensor = value->kind == KILN_KIND_TENSOR || value->kind == KILN_KIND_TEXTS;
        if (!is_tensor)
            for (const Value& item : value->items) number_leaves(item.get(), kept);
        if (!is_tensor && !is_number(value)) return;
        trace_.layouts.push_back(is_tensor ? jit::InputLayout{value->tensor.strides(), is_aligned(value->tensor)}
                                           : jit::InputLayout{});
        if (kept) kept->emplace_back(value);
    }

    Term call(const Request& request) {
        const kiln_value& function = *request.function;
        std::int64_t position = first_leaf_position;
        expr::Variables variables = captures(function, position);
        expr::Arguments arguments;
        for (std::size_t i = 0; i < request.values.size(); ++i) {
            Term argument = term(request.values[i], position);
            if (request.names && request.names[i])
                arguments.named.emplace_back(request.names[i], std::move(argument));
            else
                arguments.positional.push_back(std::move(argument));
        }
        const expr::Program& program = *function.formula->program;
        std::vector<std::string> given;
        if (function.text.empty()) {
            // An expression takes the names that it reads as its arguments.
            for (const expr::FreeName& name : expr::free_names(program)) {
                const auto found =
                    std::ranges::find(arguments.named, name.path[0], &std::pair<std::string, Term>::first);
                if (found == arguments.named.end()) continue;
                variables[found->first] = found->second;
                given.push_back(found->first);
                arguments.named.erase(found);
            }
        }
        std::vector<std::string> offered = given;
        for (const auto& [name, unused] : arguments.named)
            if (function.text.empty()) offered.push_back(name);
        check_names(function, vocabulary_, offered);
        return expr::placing_errors(program.source->name, [&] {
            Term value = tracer_.instantiate(program, function.text, std::move(variables));
            if (value.is(Is::Function) || (value.is(Is::DType) && !arguments.positional.empty()))
                return tracer_.call(value, std::move(arguments));
            if (!arguments.positional.empty()) fail(ErrorKind::Type, "an expression takes its arguments by name");
            if (!arguments.named.empty())
                fail(ErrorKind::Name, "the formula does not use '{}'", arguments.named[0].first);
            return value;
        });
    }

    expr::Variables captures(const kiln_value& function, std::int64_t& position) {
        expr::Variables variables;
        for (std::size_t i = 0; i < function.items.size(); ++i)
            variables[function.names[i]] = term(function.items[i].get(), position);
        return variables;
    }

    Term term(kiln_value* value, std::int64_t& position) {
        switch (kiln_kind_of(value)) {
        case KILN_KIND_NONE: return {};
        case KILN_KIND_BOOL:
        case KILN_KIND_INT:
        case KILN_KIND_FLOAT:
            return graph_.add({.op = Op::Argument,
                               .dtype = dtype_of_number(value),
                               .attrs = {position++},
                               .weak = true,
                               .value = value->number});
        case KILN_KIND_STRING: return {Is::Text, value->text};
        case KILN_KIND_TENSOR: return array(value->tensor, position++);
        case KILN_KIND_TEXTS: return Term::texts(array(value->tensor, position++));
        case KILN_KIND_FUNCTION: {
            check_names(*value, vocabulary_);
            return tracer_.instantiate(*value->formula->program, value->text, captures(*value, position));
        }
        case KILN_KIND_LIST:
        case KILN_KIND_RECORD:
        case KILN_KIND_CSR: break;
        default: return {Is::Unusable, "is " + describe(value) + ", which a formula cannot use"};
        }
        expr::Terms items;
        for (const Value& item : value->items) items.push_back(term(item.get(), position));
        if (value->kind == KILN_KIND_CSR)
            items[3] = tracer_.shape_of(broadcast_to(graph_, truth(graph_, false), tracer_.as_integers(items[3])));
        const auto is_array_like = [](const Term& item) {
            return item.is(Is::List) || (item.is(Is::Array) && item.node->weak);
        };
        const Is kind = value->kind == KILN_KIND_RECORD             ? Is::Record
                        : value->kind == KILN_KIND_CSR              ? Is::Sparse
                        : std::ranges::all_of(items, is_array_like) ? Is::List
                                                                    : Is::Tuple;
        return {kind, std::move(items), value->names};
    }

    NodeRef array(const Tensor& tensor, std::int64_t position) {
        const NodeRef input =
            graph_.add({.op = Op::Input, .dtype = tensor.dtype, .shape = tensor.shape(), .attrs = {position}});
        if (tensor.size() == 0)
            return broadcast_to(graph_, constant(graph_, {}, cast_dtype(tensor.dtype)), tensor.shape());
        return cast(graph_, input, cast_dtype(tensor.dtype));
    }

    DType cast_dtype(DType dtype) const {
        if (!options_.dtype || !is_inexact(dtype)) return dtype;
        return kind_of(dtype) == expr::Complex ? complex_of(*options_.dtype) : *options_.dtype;
    }

    std::optional<Term> registered(const std::string& name) {
        const Value function = vocabulary_.find(name);
        if (!function) return std::nullopt;
        std::int64_t position = std::ssize(trace_.layouts);
        number_leaves(function.get(), &trace_.extra_leaves);
        return term(function.get(), position);
    }

    Trace& trace_;
    expr::Graph& graph_;
    const Options& options_;
    const Vocabulary& vocabulary_;
    expr::Tracer tracer_;
};

}  // namespace

Trace trace(const Request& request, const Options& options, const Answers& answers, const Vocabulary& vocabulary,
            const std::function<expr::Machine()>& machine) {
    Trace traced;
    Binder(traced, options, answers, vocabulary, machine).run(request);
    return traced;
}

}  // namespace kiln::runtime

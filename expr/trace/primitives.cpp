// The functions that the standard library is built on. They take positional arguments, and trust their number.

#include <algorithm>
#include <bit>

#include "expr/graph/routines.hpp"
#include "expr/limits.hpp"
#include "expr/trace/einsum.hpp"
#include "expr/trace/tracer.hpp"

namespace kiln::expr {
namespace {

using Is = Term::Kind;

// One call of a primitive.
struct Call {
    Tracer& tracer;
    Graph& graph;
    const Terms& terms;

    NodeRef array(std::size_t i) const { return tracer.as_array(terms.at(i)); }
    NodeRef whole(std::size_t i, std::string_view doing) const {
        const NodeRef node = array(i);
        require_whole(graph, node, doing);
        return cast(graph, node, node->dtype);
    }
    Nodes arrays(const Terms& list) const {
        Nodes nodes;
        for (const Term& term : list) nodes.push_back(tracer.as_array(term));
        return nodes;
    }
    std::int64_t integer(std::size_t i) const { return tracer.as_integer(terms.at(i)); }
    Shape integers(std::size_t i) const { return tracer.as_integers(terms.at(i)); }
    const std::string& text(std::size_t i) const { return terms.at(i).text; }

    DType dtype(std::size_t i) const {
        const Term& term = terms.at(i);
        if (term.is(Is::DType)) return term.dtype;
        if (const auto named = dtype_named(term.text); named && term.is(Is::Text)) return *named;
        fail(ErrorKind::Type, "expected a dtype such as float32, but got {}", describe(term));
    }

    Reduction reduction(std::size_t i) const {
        auto found = Reduction::Sum;
        while (name_of(found) != text(i)) found = static_cast<Reduction>(static_cast<int>(found) + 1);
        return found;
    }

    ErrorKind error_kind(std::size_t i) const {
        return text(i) == "type" ? ErrorKind::Type : text(i) == "index" ? ErrorKind::Index : ErrorKind::Value;
    }
};

Term tuple_of(Graph& graph, const Shape& values) {
    Terms items;
    for (const std::int64_t value : values) items.emplace_back(literal(graph, value));
    return {Is::Tuple, std::move(items)};
}

// _fail(kind, message, values...): each {} takes a value.
Term refuse(const Call& call) {
    std::string message = call.text(1);
    std::size_t at = 0;
    for (const Term& value : std::span(call.terms).subspan(2)) {
        at = message.find("{}", at);
        message.replace(at, 2, spell(value));
        at += spell(value).size();
    }
    throw Error(call.error_kind(0), message);
}

// With each number as a literal, so that the trace depends on its value.
Term pinned(const Call& call, const Term& term) {
    if (term.is(Is::Array) && term.node->rank() == 0)
        return constant(call.graph, call.tracer.known(term.node), term.node->dtype, term.node->weak);
    if (!term.is_sequence()) return term;
    Terms items;
    for (const Term& item : term.items()) items.push_back(pinned(call, item));
    return {term.kind, std::move(items)};
}

Term spelled(const Call& call) {
    call.graph.spend(call.terms[0].whole_weight());
    std::string text = spell(pinned(call, call.terms[0]));
    if (text.size() > std::max(max_text_bytes, call.text(0).size()))
        fail(ErrorKind::Limit, "text that is joined can have at most {} bytes", max_text_bytes);
    return {Is::Text, std::move(text)};
}

// _form(x): what a term is, in a word.
Term form(const Call& call) {
    const Term& term = call.terms[0];
    if (term.is(Is::Array)) return {Is::Text, term.node->weak ? "number" : "array"};
    return {Is::Text, term.is_sequence()      ? "sequence"
                      : term.is(Is::Text)     ? "text"
                      : term.is(Is::Sparse)   ? "csr"
                      : term.is(Is::Record)   ? "record"
                      : term.is(Is::Function) ? "function"
                                              : "other"};
}

// _kind(dtype): NumPy's letter for it.
Term kind_letter(const Call& call) {
    const DType dtype = call.dtype(0);
    const Kind kind = kind_of(dtype);
    return {Is::Text, kind == Boolean      ? "b"
                      : kind == Floating   ? "f"
                      : kind == Complex    ? "c"
                      : is_unsigned(dtype) ? "u"
                                           : "i"};
}

Term length(const Call& call) {
    const Term& term = call.terms[0];
    if (term.is_sequence() || term.is(Is::Record)) return literal(call.graph, std::int64_t{std::ssize(term.items())});
    if (term.is(Is::Sparse)) return term.field("shape")->items()[0];
    if (term.is(Is::Texts) && term.node->rank() > 0) return call.tracer.shape_of(term.node).items()[0];
    if (call.array(0)->rank() == 0) fail(ErrorKind::Type, "a number has no length");
    return call.tracer.shape_of(call.array(0)).items()[0];
}

// _strided(x, shape, rows): a view. There is a row for each axis of x: its start, then its step along each new axis.
Term strided(const Call& call) {
    const NodeRef source = call.whole(0, "slice");
    Shape shape = call.integers(1);
    IndexMap map(source->rank(), shape.size());
    map.attrs.clear();
    for (const Term& row : call.terms[2].items())
        std::ranges::copy(call.tracer.as_integers(row), std::back_inserter(map.attrs));
    return view(call.graph, source, std::move(shape), std::move(map));
}

Term routine(const Call& call) {
    const Nodes results = call_routine(call.graph, routine_named(call.text(0)).value(),
                                       call.arrays(call.terms[1].items()), call.integers(2));
    return {Is::Tuple, Terms(results.begin(), results.end())};
}

Term random(const Call& call) {
    const auto shape = call.terms[1].is(Is::None) ? std::nullopt : std::optional(call.integers(1));
    return call.tracer.draw(call.dtype(0), shape, call.terms[2], call.terms[3]);
}

// _check(value, fault, kind, message, numbers...)
Term check(const Call& call) {
    return call.tracer.check(call.array(0), call.array(1), call.error_kind(2), call.text(3),
                             call.arrays(Terms(call.terms.begin() + 4, call.terms.end())));
}

Term broadcast_shapes(const Call& call) {
    Shape shape;
    for (std::size_t i = 0; i < call.terms.size(); ++i) shape = broadcast(shape, call.integers(i));
    return tuple_of(call.graph, shape);
}

Term result_type(const Call& call) {
    Nodes nodes;
    for (const Term& term : call.terms)
        nodes.push_back(term.is(Is::DType) ? constant(call.graph, {}, term.dtype) : call.tracer.as_array(term));
    return Term::of(common_dtype(nodes));
}

// _padded_gather(x, indices, axis, before): a gather that moves x along by `before`, and whose other elements are never
// used.
Term padded_gather(const Call& call) {
    const NodeRef node = gather(call.graph, call.whole(0, "index"), call.arrays(call.terms[1].items()));
    if (node->op != Op::Gather) return node;
    return call.graph.add({node->op, node->dtype, node->shape, node->inputs, {call.integer(2), call.integer(3)}});
}

// _outlasts(arrays, x): whether x changes with a loop that leaves the arrays as they are.
Term outlasts(const Call& call) {
    const auto depth = [](NodeRef node) { return std::bit_width(node->loops); };
    const auto is_steadier = [&](NodeRef node) { return depth(node) < depth(call.array(1)); };
    return truth(call.graph, std::ranges::all_of(call.arrays(call.terms[0].items()), is_steadier));
}

Term gpu_facts(const Call& call) {
    const GpuFacts gpu = call.tracer.machine().gpu;
    return {Is::Record,
            tuple_of(call.graph, {gpu.capability, gpu.multiprocessors, gpu.shared_bytes, gpu.cache_bytes}).items(),
            {"capability", "multiprocessors", "shared_bytes", "cache_bytes"}};
}

using Primitive = Term (*)(const Call&);

const std::map<std::string_view, Primitive>& primitives() {
    static const std::map<std::string_view, Primitive> table{
        {"_fail", refuse},
        {"_check", check},
        {"_form", form},
        {"_kind", kind_letter},
        {"_len", length},
        {"_strided", strided},
        {"_padded_gather", padded_gather},
        {"_outlasts", outlasts},
        {"_spell", spelled},
        {"_gpu_facts", gpu_facts},
        {"_routine", routine},
        {"_random", random},
        {"_einsum_labels", [](const Call& c) { return einsum_labels(c.graph, c.text(0), c.integers(1)); }},
        {"_is_reached", [](const Call& c) -> Term { return c.tracer.holds_anywhere(c.array(0)); }},
        {"_transformed", [](const Call& c) { return Term(Is::Function, transform_word).with_items(c.terms); }},
        {"_stop_gradient", [](const Call& c) { return c.tracer.stop_gradient(c.terms[0]); }},
        {"_broadcast_shapes", broadcast_shapes},
        {"_result_type", result_type},
        {"_array", [](const Call& c) -> Term { return c.array(0); }},
        {"_dtype", [](const Call& c) { return Term::of(c.dtype(0)); }},
        {"_python_type", [](const Call& c) { return Term::of(c.dtype(0), true); }},
        {"_call_dtype", [](const Call& c) { return Term::of(c.tracer.float_dtype()); }},
        {"_real_dtype", [](const Call& c) { return Term::of(real_of(c.dtype(0))); }},
        {"_inexact_dtype", [](const Call& c) { return Term::of(inexact_of(c.dtype(0))); }},
        {"_cast", [](const Call& c) -> Term { return coerce(c.graph, c.array(0), c.dtype(1)); }},
        {"_where", [](const Call& c) -> Term { return c.tracer.where(c.array(0), c.array(1), c.array(2)); }},
        {"_integer", [](const Call& c) -> Term { return literal(c.graph, c.integer(0)); }},
        {"_integers", [](const Call& c) { return tuple_of(c.graph, c.integers(0)); }},
        {"_axis",
         [](const Call& c) -> Term {
             return literal(c.graph, std::int64_t{checked_axis(c.integer(0), c.integer(1))});
         }},
        {"_range", [](const Call& c) { return Term(Is::Range, c.terms); }},
        {"_slice", [](const Call& c) { return Term(Is::Slice, c.terms); }},
        {"_csr", [](const Call& c) { return Term(Is::Sparse, c.terms, {"data", "indices", "indptr", "shape"}); }},
        {"_iota", [](const Call& c) -> Term { return iota(c.graph, c.integer(0)); }},
        {"_broadcast_to", [](const Call& c) -> Term { return broadcast_to(c.graph, c.array(0), c.integers(1)); }},
        {"_reshape", [](const Call& c) -> Term { return reshape(c.graph, c.whole(0, "reshape"), c.integers(1)); }},
        {"_transpose",
         [](const Call& c) -> Term { return transpose(c.graph, c.whole(0, "transpose"), c.integers(1)); }},
        {"_gather",
         [](const Call& c) -> Term { return gather(c.graph, c.whole(0, "index"), c.arrays(c.terms[1].items())); }},
        {"_scatter_add",
         [](const Call& c) -> Term { return c.tracer.put(c.whole(0, "index"), c.terms[1], c.array(2), true); }},
        {"_place",
         [](const Call& c) -> Term {
             return scatter(c.graph, c.array(0), c.array(1), c.array(2), Collision::Impossible);
         }},
        {"_reduce",
         [](const Call& c) -> Term {
             return reduce(c.graph, c.reduction(0), c.whole(1, "reduce"), c.integers(2), c.integer(3));
         }},
        {"_scan",
         [](const Call& c) -> Term { return scan(c.graph, c.reduction(0), c.whole(1, "reduce"), c.integer(2)); }},
        {"_concatenate",
         [](const Call& c) -> Term { return concatenate(c.graph, c.arrays(c.terms[0].items()), c.integer(1)); }},
    };
    return table;
}

}  // namespace

bool is_primitive(std::string_view name) { return primitives().contains(name); }

Term call_primitive(Tracer& tracer, std::string_view name, const Terms& arguments) {
    return primitives().at(name)({tracer, tracer.graph(), arguments});
}

}  // namespace kiln::expr

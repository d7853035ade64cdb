// Subscripts, for reading and for assignment.

#include <algorithm>

#include "expr/graph/bounds.hpp"
#include "expr/trace/tracer.hpp"

namespace kiln::expr {
namespace {

using Is = Term::Kind;

bool is_mask(const Term& item) { return item.is(Is::Array) && item.node->dtype == DType::Bool; }

// An integer that the plan knows, so that picking it is a view.
bool is_fixed(const Term& item) { return item.is(Is::Array) && item.node->origin <= Origin::Plan; }

std::int64_t wrapped(std::int64_t index, std::int64_t length, std::string_view what) {
    if (index < -length || index >= length)
        fail(ErrorKind::Index, "index {} is out of range for {} of size {}", index, what, length);
    return index < 0 ? index + length : index;
}

// Of a number, or of lists of them that make an array.
std::optional<Shape> shape_of_numbers(const Term& term) {
    if (term.is(Term::Kind::Array) && term.node->rank() == 0) return Shape{};
    if (!term.is(Term::Kind::List)) return std::nullopt;
    std::optional<Shape> shape = term.items().empty() ? Shape{} : shape_of_numbers(term.items()[0]);
    for (std::size_t i = 1; shape && i < term.items().size(); ++i)
        if (shape_of_numbers(term.items()[i]) != shape) shape.reset();
    if (shape) shape->insert(shape->begin(), std::ssize(term.items()));
    return shape;
}

}  // namespace

// A subscript, as a view followed by index arrays on some of the view's axes.
struct Tracer::Selection {
    struct Picked {
        std::size_t view_axis;
        std::size_t source_axis;
        NodeRef indices;
    };

    Shape shape;
    IndexMap map;
    std::vector<Picked> picked = {};
    // Where, among the other axes, the picked ones go in the result.
    std::size_t position = 0;
};

// The start, the step and the number of items.
std::array<std::int64_t, 3> Tracer::slice_bounds(const Term& slice, std::int64_t length) {
    const Terms& parts = slice.items();
    const std::int64_t step = parts[2].is(Is::None) ? 1 : std::clamp(as_integer(parts[2]), -length - 1, length + 1);
    if (step == 0) fail(ErrorKind::Value, "a slice's step cannot be zero");
    const std::int64_t lowest = step > 0 ? 0 : -1, highest = length + lowest;
    const auto bound = [&](const Term& part, std::int64_t omitted) {
        if (part.is(Is::None)) return omitted;
        const std::int64_t value = as_integer(part);
        return std::clamp(value < 0 ? value + length : value, lowest, highest);
    };
    const std::int64_t start = bound(parts[0], step > 0 ? lowest : highest);
    const std::int64_t stop = bound(parts[1], step > 0 ? highest : lowest);
    return {start, step, ceil_div(std::max<std::int64_t>(step > 0 ? stop - start : start - stop, 0), std::abs(step))};
}

// The key with one item for each axis, besides its Nones; masks become index arrays.
Terms Tracer::index_items(NodeRef array, const Term& key) {
    Terms given = key.is(Is::Tuple) ? unpack(key) : Terms{key};
    std::size_t named_axes = 0;
    for (Term& item : given) {
        if (item.is_sequence() && item.items().empty()) item = table(graph_, {}, DType::I64, {0});
        if (!item.is(Is::None) && !item.is(Is::Slice) && !item.is(Is::Ellipsis)) item = as_array(item);
        if (item.is(Is::Array) && is_inexact(item.node->dtype))
            fail(ErrorKind::Type, "an index must be an integer or a mask, not {}", name_of(item.node->dtype));
        if (is_mask(item) && item.node->rank() == 0) fail(ErrorKind::Type, "a single bool cannot be an index");
        named_axes += is_mask(item) ? item.node->rank() : item.is(Is::Array) || item.is(Is::Slice);
    }
    if (named_axes > array->rank())
        fail(ErrorKind::Index, "{} indices are too many for shape {}", named_axes, describe(array->shape));
    const auto ellipses = std::ranges::count(given, Is::Ellipsis, &Term::kind);
    if (ellipses > 1) fail(ErrorKind::Index, "a subscript can hold only one '...'");
    if (ellipses == 0) given.emplace_back(Is::Ellipsis, "");

    Terms items;
    for (const Term& item : given) {
        if (item.is(Is::Ellipsis)) {
            items.insert(items.end(), array->rank() - named_axes, Term(Is::Slice, Terms(3)));
        } else if (is_mask(item)) {
            const auto first =
                array->shape.begin() + std::ssize(items) - std::ranges::count(items, Is::None, &Term::kind);
            if (!std::equal(item.node->shape.begin(), item.node->shape.end(), first))
                fail(ErrorKind::Index, "a mask of shape {} does not match shape {}", describe(item.node->shape),
                     describe(array->shape));
            std::ranges::move(unpack(call_built_in("nonzero", {item})), std::back_inserter(items));
        } else {
            items.push_back(item);
        }
    }
    return items;
}

Tracer::Selection Tracer::select_part(NodeRef array, const Term& key) {
    const Terms items = index_items(array, key);
    Selection selection{{}, IndexMap(array->rank(), items.size() - std::ranges::count_if(items, is_fixed))};
    std::size_t axis = 0, groups = 0;
    for (const Term& item : items) {
        const std::size_t r = selection.shape.size();
        // As in NumPy, index arrays stay in place if they are neighbours, and otherwise go first.
        if (item.is(Is::Array) && (&item == items.data() || !(&item - 1)->is(Is::Array)))
            selection.position = groups++ == 0 ? r : 0;
        if (item.is(Is::None)) {
            selection.shape.push_back(1);
            continue;
        }
        const std::int64_t length = array->shape[axis];
        if (is_fixed(item)) {
            selection.map.start(axis) = wrapped(as_integer(item), length, fmt::format("axis {}", axis));
        } else {
            const auto [start, step, count] =
                item.is(Is::Slice) ? slice_bounds(item, length) : std::array<std::int64_t, 3>{0, 1, length};
            selection.map.start(axis) = start;
            selection.map.step(axis, r) = step;
            selection.shape.push_back(count);
            if (item.is(Is::Array)) selection.picked.push_back({r, axis, item.node});
        }
        ++axis;
    }
    return selection;
}

NodeRef Tracer::pick(NodeRef array, const Selection& selection) {
    const NodeRef part = view(graph_, array, selection.shape, selection.map);
    if (selection.picked.empty()) return part;
    Shape common;
    for (const auto& picked : selection.picked) common = broadcast(common, picked.indices->shape);
    const std::size_t others = part->rank() - selection.picked.size();

    Nodes indices(part->rank());
    std::vector<std::tuple<NodeRef, Nodes, std::size_t>> faults;
    for (const auto& picked : selection.picked) {
        Shape shape = picked.indices->shape;
        if (!shape.empty()) shape.resize(shape.size() + others - selection.position, 1);
        const NodeRef given = reshape(graph_, cast(graph_, picked.indices, DType::I64), std::move(shape));
        indices[picked.view_axis] = given;
        if (is_surely_below(given, part->shape[picked.view_axis])) continue;
        const Term length = shape_of(part).items()[picked.view_axis];
        const Terms outcome = call_built_in("_wrap_index", {given, length}).items();
        indices[picked.view_axis] = outcome[0].node;
        faults.push_back({outcome[1].node, {given, length.node}, picked.source_axis});
    }
    for (std::size_t axis = 0, other = 0; axis < part->rank(); ++axis) {
        if (indices[axis]) continue;
        indices[axis] = iota_along(graph_, part->shape[axis], other + (other < selection.position ? 0 : common.size()),
                                   others + common.size());
        ++other;
    }
    NodeRef result = gather(graph_, part, std::move(indices));
    for (const auto& [fault, numbers, axis] : faults)
        result = check(result, fault, ErrorKind::Index,
                       fmt::format("index {{}} is out of range for axis {} of size {{}}", axis), numbers);
    return result;
}

Term Tracer::subscript(const Term& term, const Term& key) {
    if (key.is(Is::Text) && (term.is(Is::Record) || term.is(Is::Sparse))) return attribute(term, key.text);
    if (term.is(Is::Texts)) return Term::texts(subscript(term.node, key).node);
    const bool one_integer = key.is(Is::Array) && key.node->rank() == 0 && kind_of(key.node->dtype) == Integer;
    // The items of a tuple or of a list of arrays need not have one shape.
    if (term.is_sequence() && one_integer && (!shape_of_numbers(term) || is_fixed(key)))
        return term
            .items()[wrapped(as_integer(key), std::ssize(term.items()), term.is(Is::List) ? "a list" : "a tuple")];
    if (term.is_sequence() && key.is(Is::Slice)) {
        const auto [start, step, count] = slice_bounds(key, std::ssize(term.items()));
        Terms items;
        for (std::int64_t i = 0; i < count; ++i)
            graph_.spend(items.emplace_back(term.items()[start + i * step]).weight());
        return term.with_items(std::move(items));
    }
    if (!term.is(Is::Array) && !term.is(Is::List))
        fail(ErrorKind::Type, "{} cannot be indexed by {}", describe(term), describe(key));
    const NodeRef array = as_array(term);
    require_whole(graph_, array, "slice");
    return pick(array, select_part(array, key));
}

Term Tracer::with_subscript(const Term& term, const Term& key, const Term& value) {
    if (term.is(Is::Record) && key.is(Is::Text)) {
        graph_.spend(term.whole_weight());
        Terms items = term.items();
        std::vector<std::string> names = term.names();
        if (const Term* field = term.field(key.text)) {
            items[field - term.items().data()] = value;
        } else {
            items.push_back(value);
            names.push_back(key.text);
        }
        return {Is::Record, std::move(items), std::move(names)};
    }
    if (!term.is(Is::Array) && !term.is(Is::List)) fail(ErrorKind::Type, "cannot assign into {}", describe(term));
    const NodeRef array = as_array(term);
    if (graph_.open_region != 0 && region_ != callers_region_)
        fail(ErrorKind::Value,
             "cannot assign into part of an array under a per-element condition; "
             "wrap the condition in any(...) or all(...) to decide once for the whole array");
    return put(array, key, as_array(value), false);
}

NodeRef Tracer::put(NodeRef array, const Term& key, NodeRef values, bool adds) {
    if (kind_of(values->dtype) == Complex && kind_of(array->dtype) != Complex)
        fail(ErrorKind::Type, "cannot put complex values into an array of {}", name_of(array->dtype));
    values = coerce(graph_, values, array->dtype);
    if (!adds && is_mask(key) && key.node->shape == array->shape && values->rank() == 0)
        return select(graph_, key.node, values, array);
    const auto fitted = [&](const Shape& shape) {
        Shape trimmed = values->shape;
        while (trimmed.size() > shape.size() && trimmed.front() == 1) trimmed.erase(trimmed.begin());
        return broadcast_to(graph_, reshape(graph_, values, std::move(trimmed)), shape);
    };

    const Selection selection = select_part(array, key);
    if (selection.picked.empty()) {
        const NodeRef old = view(graph_, array, selection.shape, selection.map);
        values = adds ? apply(graph_, Op::Add, {old, fitted(old->shape)}) : fitted(old->shape);
        return update(graph_, array, values, selection.map);
    }
    const NodeRef places = pick(reshape(graph_, iota(graph_, array->size()), array->shape), selection);
    values = fitted(places->shape);
    if (places->size() == 0) return array;
    const bool distinct = std::ranges::all_of(selection.picked, [](const auto& p) { return p.indices->size() == 1; });
    const Collision collision = adds ? Collision::Add : distinct ? Collision::Impossible : Collision::KeepLast;
    const NodeRef flat = scatter(graph_, reshape(graph_, array, {-1}), reshape(graph_, places, {-1}),
                                 reshape(graph_, values, {-1}), collision);
    return reshape(graph_, flat, array->shape);
}

}  // namespace kiln::expr

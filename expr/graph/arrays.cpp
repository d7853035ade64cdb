#include <algorithm>
#include <utility>

#include "expr/graph/build.hpp"

namespace kiln::expr {
namespace {

IndexMap identity_map(const Shape& shape) {
    IndexMap map(shape.size(), shape.size());
    for (std::size_t axis = 0; axis < shape.size(); ++axis) map.step(axis, axis) = shape[axis] != 1;
    return map;
}

IndexMap compose(const IndexMap& inner, const IndexMap& outer) {
    IndexMap map(inner.source_rank(), outer.result_rank());
    for (std::size_t axis = 0; axis < map.source_rank(); ++axis) {
        Shape steps(inner.result_rank());
        for (std::size_t r = 0; r < steps.size(); ++r) steps[r] = inner.step(axis, r);
        map.start(axis) = inner.start(axis);
        steps = outer.apply(steps, map.start(axis));
        for (std::size_t r = 0; r < steps.size(); ++r) map.step(axis, r) = steps[r];
    }
    return map;
}

std::vector<std::size_t> long_axes(const Shape& shape) {
    std::vector<std::size_t> axes;
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        if (shape[axis] != 1) axes.push_back(axis);
    return axes;
}

Shape resolve_free_extent(Shape shape, const Shape& source) {
    const Shape asked = shape;
    const auto free = std::ranges::find(shape, -1);
    if (free != shape.end()) *free = 1;
    if (std::ranges::count(shape, -1) > 0) fail(ErrorKind::Value, "reshape takes at most one size of -1");
    check_shape(shape);
    const std::int64_t known = element_count(shape), total = element_count(source);
    if (free != shape.end() && known != 0) *free = total / known;
    if (element_count(shape) != total || (free != shape.end() && known == 0))
        fail(ErrorKind::Value, "cannot reshape {} into {}", describe(source), describe(asked));
    return shape;
}

NodeRef filled(Graph& graph, Scalar value, DType dtype, const Shape& shape) {
    return broadcast_to(graph, constant(graph, value, dtype), shape);
}

void require_order(Reduction reduction, DType dtype) {
    if (reduction > Reduction::Product && kind_of(dtype) == Complex)
        fail(ErrorKind::Type, "{} does not take {}", name_of(reduction), name_of(dtype));
}

}  // namespace

NodeRef table(Graph& graph, std::vector<Scalar> values, DType dtype, Shape shape) {
    if (values.size() <= 1) return filled(graph, values.empty() ? Scalar{} : values[0], dtype, shape);
    graph.tables.push_back(std::move(values));
    const auto position = static_cast<std::int64_t>(graph.tables.size()) - 1;
    return graph.add({.op = Op::Table, .dtype = dtype, .shape = std::move(shape), .attrs = {position}});
}

NodeRef iota(Graph& graph, std::int64_t count) {
    return graph.add({.op = Op::Iota, .dtype = DType::I64, .shape = {count}});
}

NodeRef iota_along(Graph& graph, std::int64_t count, std::size_t axis, std::size_t rank) {
    Shape shape(rank, 1);
    shape[axis] = count;
    return reshape(graph, iota(graph, count), std::move(shape));
}

NodeRef view(Graph& graph, NodeRef source, Shape shape, IndexMap map) {
    check_shape(shape);
    // Nothing reads an empty array, so it needs no source.
    if (element_count(shape) == 0) {
        source = constant(graph, {}, source->dtype);
        map = IndexMap(0, shape.size());
    }
    if (source->op == Op::View) {
        map = compose(IndexMap(*source), map);
        source = source->inputs[0];
    }
    for (std::size_t axis = 0; axis < map.source_rank(); ++axis)
        for (std::size_t r = 0; r < shape.size(); ++r)
            if (shape[r] == 1) map.step(axis, r) = 0;
    if (shape == source->shape && map.attrs == identity_map(shape).attrs) return source;
    return graph.add({.op = Op::View,
                      .dtype = source->dtype,
                      .shape = std::move(shape),
                      .inputs = {source},
                      .attrs = std::move(map.attrs)});
}

NodeRef slice(Graph& graph, NodeRef source, int axis, std::int64_t first, std::int64_t count) {
    IndexMap map = identity_map(source->shape);
    map.start(axis) = first;
    Shape shape = source->shape;
    shape[axis] = count;
    return view(graph, source, std::move(shape), std::move(map));
}

NodeRef broadcast_to(Graph& graph, NodeRef source, const Shape& shape) {
    if (source->shape == shape) return source;
    if (try_broadcast(source->shape, shape) != shape)
        fail(ErrorKind::Value, "shape {} does not broadcast to {}", describe(source->shape), describe(shape));
    IndexMap map(source->rank(), shape.size());
    for (const std::size_t axis : long_axes(source->shape)) map.step(axis, axis + shape.size() - source->rank()) = 1;
    return view(graph, source, shape, std::move(map));
}

NodeRef transpose(Graph& graph, NodeRef source, const std::vector<std::int64_t>& axes) {
    if (axes.size() != source->rank())
        fail(ErrorKind::Value, "axes {} do not match an array of shape {}", describe(axes), describe(source->shape));
    IndexMap map(axes.size(), axes.size());
    Shape shape;
    std::vector<bool> taken(axes.size());
    for (const std::int64_t given : axes) {
        const int axis = checked_axis(given, axes.size());
        if (taken[axis]) fail(ErrorKind::Value, "axis {} is repeated in {}", axis, describe(axes));
        taken[axis] = true;
        map.step(axis, shape.size()) = 1;
        shape.push_back(source->shape[axis]);
    }
    return view(graph, source, std::move(shape), std::move(map));
}

NodeRef reshape(Graph& graph, NodeRef source, Shape shape) {
    shape = resolve_free_extent(std::move(shape), source->shape);
    if (source->size() == 0) return filled(graph, {}, source->dtype, shape);
    if (source->op == Op::Reshape) source = source->inputs[0];
    const auto from = long_axes(source->shape), to = long_axes(shape);
    const auto same_extent = [&](std::size_t a, std::size_t b) { return source->shape[a] == shape[b]; };
    if (!std::ranges::equal(from, to, same_extent))
        return graph.add({.op = Op::Reshape, .dtype = source->dtype, .shape = std::move(shape), .inputs = {source}});
    IndexMap map(source->rank(), shape.size());
    for (std::size_t i = 0; i < from.size(); ++i) map.step(from[i], to[i]) = 1;
    return view(graph, source, std::move(shape), std::move(map));
}

NodeRef gather(Graph& graph, NodeRef source, Nodes indices) {
    Shape shape;
    for (const NodeRef index : indices) shape = broadcast(shape, index->shape);
    if (element_count(shape) == 0) return filled(graph, {}, source->dtype, shape);
    if (source->size() == 0) fail(ErrorKind::Index, "cannot index an array of shape {}", describe(source->shape));
    indices.insert(indices.begin(), source);
    return graph.add({.op = Op::Gather, .dtype = source->dtype, .shape = shape, .inputs = std::move(indices)});
}

NodeRef reduce(Graph& graph, Reduction reduction, NodeRef source, std::vector<std::int64_t> axes,
               bool keep_dimensions) {
    require_order(reduction, source->dtype);
    for (std::int64_t& axis : axes) axis = checked_axis(axis, source->rank());
    std::ranges::sort(axes);
    if (const auto twice = std::ranges::adjacent_find(axes); twice != axes.end())
        fail(ErrorKind::Value, "axis {} is repeated", *twice);

    Shape shape, kept = source->shape;
    std::int64_t length = 1;
    for (const std::int64_t axis : axes) length *= std::exchange(kept[axis], 1);
    for (std::size_t axis = 0; axis < source->rank(); ++axis)
        if (!std::ranges::binary_search(axes, static_cast<std::int64_t>(axis))) shape.push_back(source->shape[axis]);
    const Shape& result_shape = keep_dimensions ? kept : shape;

    const DType dtype = finds_position(reduction) ? DType::I64 : source->dtype;
    if (length == 0 && reduction > Reduction::Product)
        fail(ErrorKind::Value, "{} of an empty axis has no value; the array's shape is {}", name_of(reduction),
             describe(source->shape));
    if (source->size() == 0) return filled(graph, identity_of(reduction, dtype), dtype, result_shape);
    if (length == 1 && finds_position(reduction)) return filled(graph, {}, dtype, result_shape);
    if (length == 1) return reshape(graph, cast(graph, source, dtype), result_shape);

    Node node{.op = Op::Reduce, .dtype = dtype, .shape = shape, .inputs = {source}, .attrs = axes};
    node.attrs.insert(node.attrs.begin(), static_cast<std::int64_t>(reduction));
    return reshape(graph, graph.add(std::move(node)), result_shape);
}

NodeRef scan(Graph& graph, Reduction reduction, NodeRef source, std::int64_t axis) {
    axis = checked_axis(axis, source->rank());
    if (source->size() == 0 || source->shape[axis] == 1) return source;
    return graph.add({.op = Op::Scan,
                      .dtype = source->dtype,
                      .shape = source->shape,
                      .inputs = {source},
                      .attrs = {static_cast<std::int64_t>(reduction), axis}});
}

NodeRef update(Graph& graph, NodeRef array, NodeRef values, IndexMap map) {
    if (values->size() == 0) return array;
    if (view(graph, array, values->shape, map) == array) return values;
    return graph.add({Op::Update, array->dtype, array->shape, {array, values}, std::move(map.attrs)});
}

NodeRef scatter(Graph& graph, NodeRef array, NodeRef indices, NodeRef values, Collision collision) {
    if (array->size() == 0 || indices->size() == 0) return array;
    return graph.add({.op = Op::Scatter,
                      .dtype = array->dtype,
                      .shape = array->shape,
                      .inputs = {array, indices, values},
                      .attrs = {static_cast<std::int64_t>(collision)}});
}

NodeRef concatenate(Graph& graph, Nodes parts, std::int64_t axis) {
    if (parts.empty()) fail(ErrorKind::Value, "there are no arrays to join");
    axis = checked_axis(axis, parts[0]->rank());
    const DType dtype = common_dtype(parts);
    Shape shape = parts[0]->shape;
    shape[axis] = 0;
    for (const NodeRef part : parts) {
        if (part->rank() == shape.size()) shape[axis] += part->shape[axis];
        check_shape(shape);
        Shape expected = shape;
        if (part->rank() == shape.size()) expected[axis] = part->shape[axis];
        if (part->shape != expected)
            fail(ErrorKind::Value, "cannot join shapes {} and {} along axis {}", describe(parts[0]->shape),
                 describe(part->shape), axis);
    }
    std::erase_if(parts, [](NodeRef part) { return part->size() == 0; });
    if (parts.empty()) return filled(graph, {}, dtype, shape);
    for (NodeRef& part : parts) part = cast(graph, part, dtype);
    if (parts.size() == 1) return parts[0];
    return graph.add(
        {.op = Op::Concatenate, .dtype = dtype, .shape = shape, .inputs = std::move(parts), .attrs = {axis}});
}

void require_whole(const Graph& graph, NodeRef node, std::string_view doing) {
    if (graph.open_region != 0 && node->region >= graph.open_region)
        fail(ErrorKind::Value,
             "cannot {} a value that is changed under a per-element condition; "
             "wrap the condition in any(...) or all(...) to decide once for the whole array",
             doing);
}

}  // namespace kiln::expr

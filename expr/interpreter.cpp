#include "expr/interpreter.hpp"

#include <algorithm>
#include <cmath>

#include "expr/prelude.hpp"

namespace kiln::expr {
namespace {

using Elements = Interpreter::Elements;

// Calls `visit(position, index)` for each element of `shape`.
template <class Visitor>
void for_each_index(const Shape& shape, Visitor visit) {
    Shape index(shape.size());
    for (std::int64_t position = 0, count = element_count(shape); position < count; ++position) {
        visit(position, index);
        advance(index, shape);
    }
}

Shape broadcast_strides(const Shape& from, const Shape& to) {
    Shape strides = dense_strides(from);
    for (std::size_t axis = 0; axis < from.size(); ++axis)
        if (from[axis] == 1) strides[axis] = 0;
    strides.insert(strides.begin(), to.size() - from.size(), 0);
    return strides;
}

// Calls `visit(position in the view, position in the array)` for a View or an Update.
template <class Visitor>
void for_each_viewed(NodeRef node, const Shape& shape, Visitor visit) {
    std::int64_t offset = 0;
    const Shape strides = IndexMap(*node).apply(dense_strides(node->inputs[0]->shape), offset);
    for_each_index(shape, [&](std::int64_t at, const Shape& index) { visit(at, offset + offset_of(index, strides)); });
}

// Inexact sums and products are accumulated at full width.
DType widened(DType dtype) { return is_inexact(dtype) ? promote(dtype, DType::F64) : dtype; }

bool replaces_best(Reduction reduction, DType dtype, Scalar candidate, Scalar best) {
    if (std::isnan(best.real)) return false;
    const Op beats = reduction == Reduction::ArgMax ? Op::Greater : Op::Less;
    return std::isnan(candidate.real) || evaluate(beats, dtype, candidate, best).integer;
}

}  // namespace

const Elements& Interpreter::evaluate(NodeRef root) {
    const auto known = [this](NodeRef node) { return values_.contains(node); };
    for (const NodeRef node : needed_by({root}, [&](NodeRef node) { return known(node) || node->op == Op::Loop; }))
        if (!known(node)) bind(node, compute(node));
    return values_.at(root);
}

Elements Interpreter::compute(NodeRef node) {
    graph_.poll();
    if (is_elementwise(node->op)) return map(node);
    Elements result;
    switch (node->op) {
    case Op::Constant:
    case Op::Extent:
    case Op::Argument: return {node->value};
    case Op::Table: return graph_.tables[node->attrs[0]];
    case Op::Iota:
        for (std::int64_t i = 0; i < node->size(); ++i) result.push_back(Scalar::of(i));
        return result;
    case Op::Random: return random(node);
    case Op::View:
        for_each_viewed(node, node->shape,
                        [&](std::int64_t, std::int64_t at) { result.push_back(input(node, 0)[at]); });
        return result;
    case Op::Reshape: return input(node, 0);
    case Op::Gather: return gather(node);
    case Op::Reduce: return reduce(node);
    case Op::Scan: return scan(node);
    case Op::Concatenate: return concatenate(node);
    case Op::Update:
        result = input(node, 0);
        for_each_viewed(node, node->inputs[1]->shape,
                        [&](std::int64_t from, std::int64_t to) { result[to] = input(node, 1)[from]; });
        return result;
    case Op::Scatter: return scatter(node);
    case Op::Routine: {
        std::vector<const Elements*> operands;
        for (const NodeRef operand : node->inputs) operands.push_back(&values_.at(operand));
        std::vector<Elements> results = library_(node, operands);
        for (std::size_t i = 0; i < results.size(); ++i) bind(node->results[i], std::move(results[i]));
        return result;
    }
    case Op::Loop: run_loop(node); return result;
    default: fail(ErrorKind::Internal, "the interpreter was given no value for a node '{}'", name_of(node->op));
    }
}

Elements Interpreter::map(NodeRef node) const {
    std::vector<Shape> strides;
    std::vector<const Elements*> sources;
    for (const NodeRef operand : node->inputs) {
        strides.push_back(broadcast_strides(operand->shape, node->shape));
        sources.push_back(&values_.at(operand));
    }
    Elements result(node->size()), operands(sources.size());
    for_each_index(node->shape, [&](std::int64_t at, const Shape& index) {
        for (std::size_t i = 0; i < operands.size(); ++i) operands[i] = (*sources[i])[offset_of(index, strides[i])];
        result[at] = graph_.evaluate_element(*node, operands);
    });
    return result;
}

Elements Interpreter::gather(NodeRef node) const {
    const Shape source_strides = dense_strides(node->inputs[0]->shape);
    Shape positions(node->size());
    for (std::size_t axis = 0; axis < source_strides.size(); ++axis) {
        const Shape strides = broadcast_strides(node->inputs[axis + 1]->shape, node->shape);
        for_each_index(node->shape, [&](std::int64_t at, const Shape& index) {
            positions[at] += input(node, axis + 1)[offset_of(index, strides)].integer * source_strides[axis];
        });
    }
    Elements result;
    for (const std::int64_t position : positions) result.push_back(input(node, 0).at(position));
    return result;
}

Elements Interpreter::reduce(NodeRef node) const {
    const NodeRef source = node->inputs[0];
    const Reduction reduction = reduction_of(node);
    Shape kept = source->shape;
    for (const std::int64_t axis : reduced_axes(node)) kept[axis] = 1;
    const Shape strides = broadcast_strides(kept, source->shape);
    const DType dtype = widened(source->dtype);
    const Elements& values = input(node, 0);

    Elements totals(node->size(), identity_of(reduction, dtype)), positions(node->size());
    Shape seen(node->size());
    for_each_index(source->shape, [&](std::int64_t at, const Shape& index) {
        const std::int64_t to = offset_of(index, strides);
        if (!finds_position(reduction)) {
            totals[to] = expr::evaluate(combiner_of(reduction), dtype, totals[to], values[at]);
        } else if (replaces_best(reduction, dtype, values[at], totals[to])) {
            totals[to] = values[at];
            positions[to] = Scalar::of(seen[to]);
        }
        ++seen[to];
    });
    if (finds_position(reduction)) return positions;
    for (Scalar& total : totals) total = convert(total, dtype, computed_as(node->dtype));
    return totals;
}

Elements Interpreter::scan(NodeRef node) const {
    const std::int64_t axis = node->attrs[1], stride = dense_strides(node->shape)[axis];
    const DType dtype = widened(node->dtype);
    Elements result = input(node, 0);
    for_each_index(node->shape, [&](std::int64_t at, const Shape& index) {
        if (index[axis] > 0)
            result[at] = expr::evaluate(combiner_of(reduction_of(node)), dtype, result[at - stride], result[at]);
    });
    for (Scalar& total : result) total = convert(total, dtype, computed_as(node->dtype));
    return result;
}

Elements Interpreter::concatenate(NodeRef node) const {
    const Shape strides = dense_strides(node->shape);
    const std::int64_t axis = node->attrs[0];
    Elements result(node->size());
    std::int64_t offset = 0;
    for (const NodeRef part : node->inputs) {
        const Elements& values = values_.at(part);
        for_each_index(part->shape, [&](std::int64_t at, const Shape& index) {
            result[offset + offset_of(index, strides)] = values[at];
        });
        offset += part->shape[axis] * strides[axis];
    }
    return result;
}

Elements Interpreter::scatter(NodeRef node) const {
    Elements result = input(node, 0);
    const Elements &indices = input(node, 1), &values = input(node, 2);
    const bool adds = static_cast<Collision>(node->attrs[0]) == Collision::Add;
    for (std::size_t i = 0; i < indices.size(); ++i) {
        if (indices[i].integer < 0) continue;
        Scalar& target = result.at(indices[i].integer);
        target = adds ? expr::evaluate(Op::Add, node->dtype, target, values[i]) : values[i];
    }
    return result;
}

Elements Interpreter::random(NodeRef node) const {
    const prelude::u64 seed = input(node, 0)[0].integer;
    const std::int64_t run = element_count({node->shape.begin() + node->attrs[0], node->shape.end()});
    Elements result(node->size());
    const Shape stream_strides = broadcast_strides(node->inputs[1]->shape, node->shape),
                offset_strides = broadcast_strides(node->inputs[2]->shape, node->shape);
    for_each_index(node->shape, [&](std::int64_t at, const Shape& index) {
        const prelude::u64 stream = input(node, 1)[offset_of(index, stream_strides)].integer;
        const prelude::u64 position = prelude::u64(input(node, 2)[offset_of(index, offset_strides)].integer) + at % run;
        const auto next = [&]<class T>(T) {
            const T drawn = prelude::draw<T>(seed, stream, position);
            return load(node->dtype, &drawn);
        };
        result[at] = node->dtype == DType::U32   ? next(prelude::u32{})
                     : node->dtype == DType::U64 ? next(prelude::u64{})
                     : node->dtype == DType::F32 ? next(prelude::f32{})
                                                 : next(prelude::f64{});
    });
    return result;
}

void Interpreter::run_loop(NodeRef node) {
    const LoopParts loop(node);
    const Nodes body = loop.body();
    std::vector<Elements> state;
    for (const NodeRef start : loop.starts) state.push_back(evaluate(start));
    const std::int64_t count = evaluate(loop.count)[0].integer;
    for (std::int64_t iteration = 0; iteration < count && std::ranges::any_of(state[0], &Scalar::integer);
         ++iteration) {
        graph_.poll();
        for (const NodeRef step : body) {
            if (loop.is_own_leaf(step))
                bind(step, step->op == Op::Counter ? Elements{Scalar::of(iteration)} : state[step->attrs[2]]);
            else if (loop.varies(step))
                values_.erase(step);
        }
        for (std::size_t slot = 0; slot < state.size(); ++slot) state[slot] = evaluate(loop.nexts[slot]);
    }
    for (std::size_t slot = 0; slot < state.size(); ++slot) bind(node->results[slot], std::move(state[slot]));
}

}  // namespace kiln::expr

// vmap: what was traced for one lane, for all of them along a new first axis.

#include <algorithm>
#include <limits>

#include "expr/graph/routines.hpp"
#include "expr/limits.hpp"
#include "expr/transforms/transforms.hpp"

namespace kiln::expr {
namespace {

class Batcher final : public Walk {
public:
    Batcher(Tracer& tracer, std::int64_t count) : Walk(tracer), count_(count) {}

private:
    Shape with_lanes(Shape shape, std::size_t rank = 0) const {
        shape.insert(shape.begin(), std::max(rank, shape.size()) - shape.size(), 1);
        shape.insert(shape.begin(), count_);
        return shape;
    }
    static Shape lane_shape(const Image& image) {
        return {image.node->shape.begin() + image.batched, image.node->shape.end()};
    }

    // Ready to broadcast against lanes that have `rank` axes each.
    NodeRef aligned(const Image& image, std::size_t rank) {
        return image.batched ? reshape(graph_, image.node, with_lanes(lane_shape(image), rank)) : image.node;
    }
    NodeRef spread(const Image& image) {
        return image.batched ? image.node : broadcast_to(graph_, image.node, with_lanes(image.node->shape));
    }
    Nodes spread(const Images& images) {
        Nodes nodes;
        for (const Image& image : images) nodes.push_back(spread(image));
        return nodes;
    }
    NodeRef lane_numbers(std::size_t rank) { return iota_along(graph_, count_, 0, rank + 1); }

    static IndexMap with_lanes(const IndexMap& inner) {
        IndexMap map(inner.source_rank() + 1, inner.result_rank() + 1);
        map.step(0, 0) = 1;
        for (std::size_t axis = 0; axis < inner.source_rank(); ++axis) {
            map.start(axis + 1) = inner.start(axis);
            for (std::size_t r = 0; r < inner.result_rank(); ++r) map.step(axis + 1, r + 1) = inner.step(axis, r);
        }
        return map;
    }

    Image visit(NodeRef node, const Images& operands) override {
        if (std::ranges::any_of(operands, &Image::batched)) return {batched(node, operands), {}, true};
        Nodes values;
        for (const Image& operand : operands) values.push_back(operand.node);
        return {with_operands(graph_, node, std::move(values))};
    }

    NodeRef batched(NodeRef node, const Images& operands) {
        const Shape shape = with_lanes(node->shape);
        Nodes inputs;
        if (is_elementwise(node->op) || node->op == Op::Gather)
            for (const Image& operand : operands)
                inputs.push_back(aligned(operand, inputs.empty() && node->op == Op::Gather ? 0 : node->rank()));
        switch (node->op) {
        case Op::Random: return draw(node, operands);
        case Op::View: return view(graph_, operands[0].node, shape, with_lanes(IndexMap(*node)));
        case Op::Reshape: return reshape(graph_, operands[0].node, shape);
        case Op::Gather:
            if (operands[0].batched) inputs.insert(inputs.begin() + 1, lane_numbers(node->rank()));
            return gather(graph_, inputs[0], {inputs.begin() + 1, inputs.end()});
        case Op::Reduce: return reduction(node, operands[0].node);
        case Op::Scan: return scan(graph_, reduction_of(node), operands[0].node, node->attrs[1] + 1);
        case Op::Concatenate: return concatenate(graph_, spread(operands), node->attrs[0] + 1);
        case Op::Update:
            if (node->size() <= short_axis) return small_update(node, spread(operands));
            return update(graph_, spread(operands[0]), spread(operands[1]), with_lanes(IndexMap(*node)));
        case Op::Scatter: return scattering(node, spread(operands));
        case Op::Result: return routine(node, operands);
        default: return graph_.add({node->op, node->dtype, shape, std::move(inputs), node->attrs});
        }
    }

    // Lanes take one run of numbers after another, unless they say themselves which they want.
    NodeRef draw(NodeRef node, const Images& operands) {
        Nodes inputs;
        for (const Image& operand : operands)
            if (inputs.size() < 3 || !operand.batched) inputs.push_back(aligned(operand, node->rank()));
        const bool chooses = operands[1].batched || operands[2].batched;
        const std::int64_t uncounted = node->attrs[0];
        if (!chooses && uncounted > 0)
            inputs[1] = apply(graph_, Op::Mix, {inputs[1], cast(graph_, lane_numbers(node->rank()), DType::U64)});
        return graph_.add({Op::Random,
                           node->dtype,
                           with_lanes(node->shape),
                           std::move(inputs),
                           {chooses || uncounted > 0 ? uncounted + 1 : 0}});
    }

    // One matrix times each lane's vector was traced as a sum, and is now a product of matrices.
    NodeRef as_product(NodeRef node) {
        const NodeRef terms = node->inputs[0];
        if (reduction_of(node) != Reduction::Sum || reduced_axes(node).size() != 1 || node->size() <= 8 ||
            count_ <= 8 || terms->op != Op::Multiply || node->dtype < DType::F32)
            return nullptr;
        const std::int64_t axis = reduced_axes(node)[0], length = terms->shape[axis];
        const Images factors = images(terms->inputs);
        const bool first = factors[0].batched;
        const NodeRef vectors = factors[!first].node, matrix = factors[first].node;
        if (factors[first].batched || length <= short_axis || matrix->shape != terms->shape ||
            vectors->size() != count_ * length || aligned(factors[!first], terms->rank())->shape[axis + 1] != length)
            return nullptr;
        std::vector<std::int64_t> order{axis};
        for (std::int64_t other = 0; other < std::ssize(terms->shape); ++other)
            if (other != axis) order.push_back(other);
        const Nodes operands{reshape(graph_, vectors, {count_, length}),
                             reshape(graph_, transpose(graph_, matrix, order), {length, -1})};
        return reshape(graph_, call_routine(graph_, Routine::MatMul, operands, {})[0], with_lanes(node->shape));
    }

    NodeRef reduction(NodeRef node, NodeRef source) {
        if (const NodeRef product = as_product(node)) return product;
        std::vector<std::int64_t> axes;
        for (const std::int64_t axis : reduced_axes(node)) axes.push_back(axis + 1);
        return reduce(graph_, reduction_of(node), source, std::move(axes), false);
    }

    // Small arrays are put together element by element, so that they can stay in registers.
    NodeRef small_update(NodeRef node, const Nodes& inputs) {
        const NodeRef array = reshape(graph_, inputs[0], {count_, node->size()});
        const NodeRef values = reshape(graph_, inputs[1], {count_, node->inputs[1]->size()});
        Nodes elements;
        for (std::int64_t at = 0; at < node->size(); ++at) elements.push_back(slice(graph_, array, 1, at, 1));
        std::int64_t offset = 0, from = 0;
        const Shape strides = IndexMap(*node).apply(dense_strides(node->shape), offset);
        Shape index(strides.size());
        do elements[offset + offset_of(index, strides)] = slice(graph_, values, 1, from++, 1);
        while (advance(index, node->inputs[1]->shape));
        return reshape(graph_, concatenate(graph_, std::move(elements), 1), with_lanes(node->shape));
    }

    NodeRef scattering(NodeRef node, const Nodes& inputs) {
        const auto collision = Collision(node->attrs[0]);
        const NodeRef indices = inputs[1];
        NodeRef array = inputs[0];
        if (node->size() <= short_axis && indices->shape[1] <= short_axis) {
            for (std::int64_t turn = 0; turn < indices->shape[1]; ++turn) {
                const NodeRef hits =
                    apply(graph_, Op::Equal, {slice(graph_, indices, 1, turn, 1), iota(graph_, node->size())});
                const NodeRef value = slice(graph_, inputs[2], 1, turn, 1);
                array = select(graph_, hits,
                               collision == Collision::Add ? apply(graph_, Op::Add, {array, value}) : value, array);
            }
            return array;
        }
        const NodeRef starts =
            apply(graph_, Op::Multiply, {lane_numbers(1), extent(graph_, node->size(), {node->id, -1})});
        const NodeRef skipped = apply(graph_, Op::Less, {indices, literal(graph_, std::int64_t{0})});
        const NodeRef places = select(graph_, skipped, indices, apply(graph_, Op::Add, {starts, indices}));
        const auto flat = [this](NodeRef part) { return reshape(graph_, part, {part->size()}); };
        return reshape(graph_, scatter(graph_, flat(array), flat(places), flat(inputs[2]), collision), array->shape);
    }

    NodeRef routine(NodeRef node, const Images& operands) {
        const NodeRef owner = node->inputs[0];
        if (routine_of(owner) == Routine::MatMul && !operands[1].batched && node->rank() == 2) {
            const NodeRef rows =
                reshape(graph_, operands[0].node, {count_ * node->shape[0], operands[1].node->shape[0]});
            return reshape(graph_, call_routine(graph_, Routine::MatMul, {rows, operands[1].node}, {})[0],
                           with_lanes(node->shape));
        }
        return call_routine(graph_, routine_of(owner), spread(operands),
                            {owner->attrs.begin() + 1, owner->attrs.end()})[node->attrs[0]];
    }

    // If lanes leave the loop at different times, it becomes a per-element loop, whose slots all have one rank.
    Images visit_loop(const LoopParts& loop) override {
        Images starts = images(loop.starts);
        const Image count = images({loop.count})[0];
        const std::size_t widest = std::ranges::max(loop.starts, {}, &Node::rank)->rank();
        const auto still_counts = [&](const Image& flag, NodeRef done) -> Image {
            const std::size_t rank = loop.starts[0]->rank();
            if (!count.batched) return flag;
            return {
                apply(graph_, Op::And, {aligned(flag, rank), apply(graph_, Op::Less, {done, aligned(count, rank)})}),
                {},
                true};
        };
        starts[0] = still_counts(starts[0], literal(graph_, std::int64_t{0}));
        for (;;) {
            const bool diverges = starts[0].batched;
            const auto in_slot = [&](const Image& image, bool is_batched) {
                return is_batched ? aligned({spread(image), {}, true}, diverges ? widest : 0) : image.node;
            };
            const auto from_slot = [&](NodeRef value, std::size_t slot) -> Image {
                if (!starts[slot].batched && !diverges) return {value};
                return {reshape(graph_, value, with_lanes(loop.starts[slot]->shape)), {}, true};
            };
            LoopBuilder built(tracer_, loop.depth);
            Nodes slots, nexts;
            Images carried;
            for (const Image& start : starts) {
                slots.push_back(built.carry(in_slot(start, start.batched || diverges)));
                carried.push_back(from_slot(slots.back(), carried.size()));
            }
            Images after = iterate(loop, carried, built.counter());
            after[0] =
                still_counts(after[0], apply(graph_, Op::Add, {built.counter(), literal(graph_, std::int64_t{1})}));
            bool settled = true;
            for (std::size_t slot = 0; slot < starts.size(); ++slot) {
                nexts.push_back(in_slot(after[slot], carried[slot].batched));
                if (diverges) nexts.back() = select(graph_, slots[0], nexts.back(), slots[slot]);
                if (after[slot].batched && !carried[slot].batched) {
                    starts[slot] = {spread(starts[slot]), {}, true};
                    settled = false;
                }
            }
            if (!settled) continue;
            const NodeRef endless = literal(graph_, std::numeric_limits<std::int64_t>::max());
            Images results;
            for (const NodeRef result : built.finish(count.batched ? endless : count.node, nexts))
                results.push_back(from_slot(result, results.size()));
            return results;
        }
    }

    std::int64_t count_;
};

}  // namespace

Images batch(Tracer& tracer, const NodeMap& lanes, std::int64_t count, const Nodes& roots) {
    Batcher batcher(tracer, count);
    for (const auto& [lane, values] : lanes) batcher.bind(lane, {values, {}, true});
    return batcher.images(roots);
}

}  // namespace kiln::expr

#include <algorithm>

#include "expr/transforms/transforms.hpp"

namespace kiln::expr {
namespace {

NodeRef along(const Image& image, std::size_t direction) {
    return direction < image.tangents.size() ? image.tangents[direction] : nullptr;
}

}  // namespace

Image Forward::visit(NodeRef node, const Images& operands) {
    Nodes values;
    std::size_t directions = 0;
    for (const Image& operand : operands) {
        values.push_back(operand.node);
        directions = std::max(directions, operand.tangents.size());
    }
    Image image{with_operands(graph_, node, std::move(values))};
    for (std::size_t direction = 0; direction < directions; ++direction) {
        Nodes tangents;
        for (const Image& operand : operands) tangents.push_back(along(operand, direction));
        image.tangents.push_back(tangent_of(tracer_, image.node, tangents));
    }
    if (std::ranges::count(image.tangents, nullptr) == std::ssize(image.tangents)) image.tangents.clear();
    return image;
}

// Tangents go round with their values. A value gets one as soon as an iteration would give it one.
Images Forward::visit_loop(const LoopParts& loop) {
    Images starts = images(loop.starts);
    for (;;) {
        LoopBuilder built(tracer_, loop.depth);
        Images carried = starts;
        for (Image& image : carried) image.node = built.carry(image.node);
        for (Image& image : carried)
            for (NodeRef& tangent : image.tangents) tangent = tangent ? built.carry(tangent) : nullptr;
        const Images after = iterate(loop, carried, built.counter());

        bool settled = true;
        Nodes nexts;
        for (const Image& image : after) nexts.push_back(image.node);
        for (std::size_t slot = 0; slot < starts.size(); ++slot) {
            Nodes& tangents = starts[slot].tangents;
            tangents.resize(std::max(tangents.size(), after[slot].tangents.size()));
            for (std::size_t direction = 0; direction < tangents.size(); ++direction) {
                const NodeRef next = along(after[slot], direction);
                if (tangents[direction]) {
                    nexts.push_back(fitted(graph_, next, starts[slot].node));
                } else if (next) {
                    tangents[direction] = fitted(graph_, nullptr, starts[slot].node);
                    settled = false;
                }
            }
        }
        if (!settled) continue;

        const Nodes results = built.finish(images({loop.count})[0].node, nexts);
        auto result = results.begin();
        for (Image& image : starts) image.node = *result++;
        for (Image& image : starts)
            for (NodeRef& tangent : image.tangents) tangent = tangent ? *result++ : nullptr;
        return starts;
    }
}

}  // namespace kiln::expr

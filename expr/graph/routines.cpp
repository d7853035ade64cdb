#include "expr/graph/routines.hpp"

#include <algorithm>
#include <array>

#include "expr/graph/build.hpp"

namespace kiln::expr {
namespace {

constexpr std::array<std::string_view, 11> names{
    "matmul", "one triangle of matmul", "solve", "lu", "cholesky", "solve_triangular", "qr", "svd", "eigh", "fft",
    "sort"};

// The type of `like` with its last `dropped` axes replaced by `added`.
Node reshaped(NodeRef like, DType dtype, std::size_t dropped, const Shape& added = {}) {
    Shape shape = like->shape;
    shape.resize(shape.size() - dropped);
    shape.insert(shape.end(), added.begin(), added.end());
    return {.op = Op::Result, .dtype = dtype, .shape = std::move(shape)};
}

std::vector<Node> result_types(Routine routine, const Nodes& operands, const std::vector<std::int64_t>& options) {
    const NodeRef a = operands.front(), b = operands.back();
    const DType dtype = a->dtype;
    const auto same = [](NodeRef node) { return reshaped(node, node->dtype, 0); };
    const auto info = [&] { return reshaped(a, DType::I32, 2); };
    const std::int64_t last = a->shape.back(), before = a->rank() > 1 ? a->shape[a->rank() - 2] : 0;
    switch (routine) {
    case Routine::Gram:
    case Routine::MatMul: return {reshaped(a, computed_as(dtype), 1, {operands[1]->shape.back()})};
    case Routine::Solve: return {same(b), info()};
    case Routine::Lu: return {same(a), reshaped(a, DType::I32, 1), info()};
    case Routine::Cholesky: return {same(a), info()};
    case Routine::SolveTriangular: return {same(b)};
    case Routine::Qr: return {same(a), reshaped(a, dtype, 2, {std::min(last, before), last})};
    case Routine::Svd:
        return {reshaped(a, dtype, 2, {options[0] ? last : before, last}), reshaped(a, real_of(dtype), 1),
                reshaped(a, dtype, 1, {before}), info()};
    case Routine::Eigh: return {reshaped(a, real_of(dtype), 1), same(a), info()};
    case Routine::Fft:
        switch (static_cast<FftKind>(options[0])) {
        case FftKind::RealForward: return {reshaped(a, complex_of(dtype), 1, {last / 2 + 1})};
        case FftKind::RealInverse: return {reshaped(a, real_of(dtype), 1, {options[1]})};
        default: return {same(a)};
        }
    case Routine::Sort:
        if (options[0]) return {same(a), reshaped(a, DType::I64, 0)};
        return {same(a)};
    }
    return {};
}

}  // namespace

std::optional<Routine> routine_named(std::string_view name) {
    const auto* found = std::ranges::find(names, name);
    if (found == names.end()) return std::nullopt;
    return static_cast<Routine>(found - names.begin());
}

std::string_view name_of(Routine routine) { return names.at(static_cast<std::size_t>(routine)); }

int destination_of(NodeRef node, std::size_t operand) {
    switch (routine_of(node)) {
    case Routine::MatMul: return operand == 2 ? 0 : read_only;
    case Routine::Solve: return operand == 0 ? scratch : 0;
    case Routine::SolveTriangular: return operand == 0 ? read_only : 0;
    case Routine::Lu:
    case Routine::Cholesky:
    case Routine::Qr: return 0;
    case Routine::Eigh: return 1;
    case Routine::Svd: return scratch;
    case Routine::Fft: return FftKind(node->attrs[1]) == FftKind::RealInverse ? scratch : read_only;
    default: return read_only;
    }
}

Nodes call_routine(Graph& graph, Routine routine, Nodes operands, std::vector<std::int64_t> options) {
    for (const NodeRef operand : operands) require_whole(graph, operand, "use as a matrix");
    std::vector<Node> types = result_types(routine, operands, options);
    // With an empty operand, every result is empty or an empty sum.
    if (std::ranges::any_of(operands, [](NodeRef operand) { return operand->size() == 0; })) {
        Nodes zeros;
        for (const Node& type : types)
            zeros.push_back(broadcast_to(graph, constant(graph, {}, type.dtype), type.shape));
        return zeros;
    }
    options.insert(options.begin(), static_cast<std::int64_t>(routine));
    const DType dtype = operands[0]->dtype;
    return graph.add_with_results(
        {.op = Op::Routine, .dtype = dtype, .inputs = std::move(operands), .attrs = std::move(options)},
        std::move(types));
}

}  // namespace kiln::expr

#pragma once

#include <optional>

#include "expr/graph/graph.hpp"

namespace kiln::expr {

// Work that goes to a numerical library. The standard library brings operands into the forms below.
//
// Leading axes are a batch. The factorisations take and give matrices with their last two axes swapped, so that a
// dense array is a batch of LAPACK's column-major matrices. `info` is LAPACK's, one int32 for each matrix.
enum class Routine : std::uint8_t {
    MatMul,           // a (m, k), b (k, n), both as written and with any strides; perhaps c -> c + a @ b
                      // On a GPU, a and b may be 16-bit floats, and the rest is then float32. Options: allow TF32
    Gram,             // a and its transpose, as for MatMul -> their product's lower triangle, and anything above it
    Solve,            // a, b -> x, info
    Lu,               // a -> factors, pivots, info
    Cholesky,         // a -> a with its lower factor in place, info
    SolveTriangular,  // a, b -> x. Options: lower, unit diagonal
    Qr,               // a -> a with R in place, the first min(m, n) columns of Q
    Svd,              // a with m >= n -> u, s, vh, info. Options: all m columns of u
    Eigh,             // a, of which the lower triangle is read -> eigenvalues, eigenvectors, info
    Fft,              // x -> its unscaled transform along the last axis. Options: an FftKind, the length
    Sort,             // x (int32 or wider; not uint32) -> x sorted along the last axis. Options: also the stable order
};

enum class FftKind : std::uint8_t { Forward, Inverse, RealForward, RealInverse };

std::optional<Routine> routine_named(std::string_view name);
std::string_view name_of(Routine routine);
inline Routine routine_of(NodeRef node) { return static_cast<Routine>(node->attrs[0]); }

inline bool multiplies(Routine routine) { return routine <= Routine::Gram; }

// The result in whose place a routine works on an operand, or else whether it leaves the operand as it was.
inline constexpr int read_only = -1, scratch = -2;
int destination_of(NodeRef node, std::size_t operand);

Nodes call_routine(Graph& graph, Routine routine, Nodes operands, std::vector<std::int64_t> options);

}  // namespace kiln::expr

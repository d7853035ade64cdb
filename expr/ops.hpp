#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "expr/dtype.hpp"

namespace kiln::expr {

enum class Op : std::uint8_t {
#define KILN_OP(id, ...) id,
#include "expr/ops.def"
#undef KILN_OP

    // Elementwise too, but typed one by one. Like the ops above, they broadcast their inputs.
    Cast,     // attrs: {1} if a weak integer that does not fit is an error
    Select,   // inputs: condition, chosen, otherwise
    Guarded,  // The input, as assigned under a per-element condition. attrs: {that condition's region}
    Mark,     // The input, told apart for differentiation. attrs: {an identity, or 0 to stop gradients}
    Checked,  // inputs: value, fault, and numbers for the message. Gives the value. attrs: {index of the Check}

    Constant,  // A literal, which kernels spell out.
    Extent,    // A size. Known to the plan, but a parameter of kernels. attrs: its identity
    Argument,  // A number that comes with each call. attrs: {its position}
    Input,     // An array that comes with each call. attrs: {its position}
    Table,     // An array of literals. attrs: {its position in Graph::tables}
    Iota,      // 0, 1, 2, ...
    Lane,      // Stands for a value of one lane of a vmap, or a slot's argument. attrs: {an identity, its position}
    // inputs: seed, stream and first position, which broadcast; then a Lane of each open vmap. Raw bits if unsigned,
    // normals if floating. attrs: {how many first axes do not count towards the position}
    Random,

    View,  // attrs: for each axis of the input, a start and then a step along each axis of the result
    Reshape,
    // inputs: array, and for each of its axes an array of valid indices; these broadcast.
    // attrs: none, or {axis, by how much} if it only moves the array along to pad it
    Gather,

    Reduce,  // attrs: the Reduction, then the axes in rising order
    Scan,    // attrs: the Reduction, the axis

    Concatenate,  // attrs: {axis}
    Update,       // inputs: array, values. attrs: as for View, the part of the array that the values replace
    Scatter,      // inputs: flat array, flat indices (negative ones are skipped), values. attrs: {the Collision}

    Routine,  // Work for a numerical library. attrs: the Routine, then its options
    Kernel,   // A raw kernel. inputs: its arguments. attrs: {its position in Graph::kernels}
    Loop,     // inputs: the count, each carried value's start, then its next value. attrs: {identity, depth}
    Carried,  // A loop's carried value inside its body. attrs: {the loop's identity, depth, slot}
    Counter,  // A loop's iteration number inside its body. attrs: {the loop's identity, depth, any known count}
    Result,   // One result of a Routine, a Kernel or a Loop. attrs: {which}
};

enum class Reduction : std::uint8_t { Sum, Product, Min, Max, ArgMin, ArgMax };

// What a Scatter does with two values for one place.
enum class Collision : std::uint8_t { Impossible, Add, KeepLast };

inline constexpr unsigned Exact = Boolean | Integer;
inline constexpr unsigned Real = Integer | Floating;
inline constexpr unsigned Inexact = Floating | Complex;
inline constexpr unsigned Ordered = Boolean | Real;
inline constexpr unsigned Numeric = Real | Complex;
inline constexpr unsigned AnyKind = Ordered | Complex;

enum class ResultRule : std::uint8_t { Same, Truth, RealPart, ComplexPair };

struct OpRow {
    std::string_view names;
    int arity;
    unsigned kinds;
    ResultRule result;
    int cost;
    std::string_view partials;
    std::string_view spelling;
};

inline bool in_table(Op op) { return op < Op::Cast; }
inline bool is_elementwise(Op op) { return op < Op::Constant; }
const OpRow& row_of(Op op);
std::optional<Op> op_named(std::string_view name);
std::vector<std::string> op_names();
std::string_view name_of(Op op);
std::string_view name_of(Reduction reduction);
// The op that joins two partial results; not for ArgMin and ArgMax.
Op combiner_of(Reduction reduction);
inline bool finds_position(Reduction reduction) { return reduction >= Reduction::ArgMin; }

}  // namespace kiln::expr

// How a kernel's domain is dealt out to units, threads and lanes.

#include "jit/kernel/lowering.hpp"
#include "jit/kernel/spelling.hpp"

namespace kiln::jit {
namespace {

void append(Index& index, const Index& more) { index.insert(index.end(), more.begin(), more.end()); }

}  // namespace

Lowering::Lowering(const Group& group, const Schedule& schedule, Storage& storage, std::map<NodeRef, int>& workspaces)
    : ir(schedule.layout), group_(group), schedule_(schedule), storage_(storage), workspaces_(workspaces) {
    if (ir.layout.team > 1) rank_ = ir.index_value("team_rank()", {}, ir.layout.team, 1, Spread::Thread);
    if (group.mode == Mode::Row)
        lower_rows();
    else if (schedule.in_tiles)
        lower_tiles();
    else
        lower_map();
}

// The position of a thread's first lane in the tile with this number.
Affine Lowering::first_lane(const Affine& tile) {
    std::vector<Id> operands{ir.value_of(tile)};
    if (rank_ != no_value) operands.push_back(rank_);
    const std::int64_t limit = (tile.terms.empty() ? 1 : tiles_ + schedule_.lead) * ir.layout.tile();
    return Affine::of(ir.index_value(rank_ == no_value ? "$0 * lanes" : "$0 * (team * lanes) + $1 * pack", operands,
                                     limit, ir.layout.pack));
}

// The first units have none to scan, and take the empty one past the end.
Affine Lowering::lagging_tile() {
    return Affine::of(ir.index_value("$0 < $1 ? $2 : $0 - $1",
                                     {ir.value_of(tile_), ir.size(schedule_.lead, true), ir.size(tiles_, true)},
                                     tiles_ + 1));
}

void Lowering::lower_map() {
    Shape domain = group_.domain;
    if (group_.mode == Mode::SerialScan) domain[group_.axis] = 1;
    Shape outer = axes_between(domain, 0, schedule_.lanes_from);
    const int stacked = schedule_.stacked_rows;
    if (stacked > 1) outer.back() = expr::ceil_div(outer.back(), stacked);
    const Shape inner = axes_between(domain, schedule_.lanes_from, schedule_.unrolled_from);
    const Shape unrolled = axes_between(domain, schedule_.unrolled_from, domain.size());
    const std::int64_t rows = expr::element_count(outer), columns = expr::element_count(inner);
    // The kernel depends on these sizes anyway, and with them its compiler can join neighbouring accesses.
    if (storage_.target.gpu) ir.largest_literal = std::max(ir.largest_literal, expr::element_count(unrolled));
    const std::int64_t width = schedule_.runs * ir.layout.tile();
    tiles_ = expr::ceil_div(columns, width);
    profile.units = rows * (tiles_ + schedule_.lead);

    const Id unit = ir.index_value(unit_code, {}, profile.units);
    tile_ = Affine::of(unit);
    const auto split_unit = [&](Affine& slow, Affine& fast, std::int64_t count) {
        slow = ir.quotient(Affine::of(unit), count);
        fast = Affine::of(ir.index_value("$0 - $1 * $2", {unit, ir.value_of(slow), ir.size(count, true)}, count));
    };
    if (rows > 1)
        schedule_.down_columns ? split_unit(tile_, row_, rows) : split_unit(row_, tile_, tiles_ + schedule_.lead);
    Affine position = first_lane(schedule_.lead > 0 ? lagging_tile() : tile_);
    const Id end = ir.size(columns, true);
    // The last runs overlap the ones before them, and so does the last stack: by this much, as a thread sees it.
    Id repeated_columns = ir.size(0), repeated_rows = repeated_columns;
    if (schedule_.runs > 1) {
        const Id tile = ir.value_of(tile_);
        const Id first = ir.index_value(fmt::format("smaller($0 * {}, $1) + $2", width),
                                        {tile, ir.size(columns - width), rank_}, columns - width + ir.layout.team);
        repeated_columns = ir.expression("idx", fmt::format("$0 * {} - $1", width), {tile, first});
        position = Affine::of(first);
    } else if (rank_ != no_value && !ir.layout.has_idle_threads) {
        ir.add(
            {.kind = Value::Kind::Statement, .code = "if ($0 >= $1) return", .operands = {ir.value_of(position), end}});
    }
    if (ir.layout.lanes() > 1) position = ir.lanes_from(position, end, columns);

    Index index = ir.unflatten(row_, outer);
    append(index, ir.unflatten(position, inner));
    index.resize(domain.size());
    if (group_.mode == Mode::SerialScan) {
        const std::int64_t length = group_.domain[group_.axis];
        index[group_.axis] =
            Affine::of(ir.scopes[ir.add_loop(0, ir.size(0), ir.size(length), 1, length, double(length))].counter);
    }
    if (stacked > 1) {
        const std::int64_t last = domain[outer.size() - 1] - stacked;
        Affine& row = index[outer.size() - 1];
        const Id stack = ir.value_of(row);
        row_of_tile_ = ir.index_value(fmt::format("smaller($0 * {}, $1)", stacked), {stack, ir.size(last)}, last + 1);
        repeated_rows = ir.expression("idx", fmt::format("$0 * {} - $1", stacked), {stack, row_of_tile_});
        row = Affine::of(row_of_tile_);
    }
    for (int row = 0; row < stacked; ++row) {
        if (row > 0) ++index[outer.size() - 1].constant;
        for (int run = 0; run < schedule_.runs; ++run) {
            // Each row and run may fuse other products, so if both units stored, the bits would be the last one's.
            if (stacked > 1 || schedule_.runs > 1)
                is_repeat_ = ir.expression("bool", fmt::format("({} < $0) | ({} < $1)", row, run * ir.layout.tile()),
                                           {repeated_rows, repeated_columns});
            Index at = index;
            if (run > 0) at[outer.size()].constant += run * ir.layout.tile();
            Shape step(unrolled.size());
            do {
                for (std::size_t axis = 0; axis < step.size(); ++axis)
                    at[schedule_.unrolled_from + axis] = {step[axis]};
                write_roots(at);
            } while (expr::advance(step, unrolled));
        }
    }
}

void Lowering::lower_rows() {
    const Shape outer = axes_between(group_.domain, 0, group_.axis);
    const Shape inner = axes_between(group_.domain, group_.axis, group_.domain.size());
    profile.units = expr::element_count(outer);
    // Spare teams of the last block repeat the last row, so that every thread reaches every shuffle.
    const Id unit = ir.layout.team < ir.layout.block
                        ? ir.index_value("smaller(idx(unit), $0)", {ir.size(profile.units - 1, true)}, profile.units)
                        : ir.index_value(unit_code, {}, profile.units);
    Index index = ir.unflatten(Affine::of(unit), outer);
    const std::int64_t length = expr::element_count(inner);
    Affine position;
    if (length > 1 && schedule_.resident) {
        position = resident_lanes(length);
    } else if (length > 1) {
        const Id end = ir.size(length, true);
        const int loop = ir.add_loop(0, ir.value_of(first_lane({})), end, ir.layout.tile(), length,
                                     double(expr::ceil_div(length, ir.layout.tile())));
        position = ir.lanes_from(Affine::of(ir.scopes[loop].counter), end, length);
    }
    append(index, ir.unflatten(position, inner));
    write_roots(index);
}

// Threads past an edge repeat the last row or column, and write the same values there.
void Lowering::lower_tiles() {
    constexpr int side_by_side = 8, columns = 32;
    const int rows = ir.layout.team / side_by_side;
    const std::size_t down = group_.domain.size() - 2, across = down + 1;
    Shape tiles = group_.domain;
    tiles[down] = expr::ceil_div(tiles[down], rows);
    tiles[across] = expr::ceil_div(tiles[across], columns);
    profile.units = expr::element_count(tiles);
    const Index tile = ir.unflatten(Affine::of(ir.index_value(unit_code, {}, profile.units)), tiles);
    const auto place = [&](std::size_t axis, const std::string& code) {
        const std::int64_t length = group_.domain[axis];
        return ir.index_value("smaller(" + code + ", $2)", {ir.value_of(tile[axis]), rank_, ir.size(length - 1)},
                              length);
    };
    Index index = tile;
    index[down] = Affine::of(row_of_tile_ = place(down, fmt::format("$0 * {} + $1 / {}", rows, side_by_side)));
    for (int first = 0; first < columns; first += side_by_side) {
        index[across] = Affine::of(place(across, fmt::format("$0 * {} + {} + $1 % {}", columns, first, side_by_side)));
        write_roots(index);
    }
}

void Lowering::write_roots(const Index& index) {
    for (const Root& root : group_.roots) {
        if (root.kind == Root::Kind::Pieces) {
            store_piece(root, index);
        } else if (root.kind == Root::Kind::Scatter) {
            scatter(root, index);
        } else if (root.kind == Root::Kind::Return) {
            ir.add({.kind = Value::Kind::Statement, .code = "result = $0", .operands = {value(root.node, index)}});
        } else {
            const DType dtype = root.node->dtype;
            Id stored = value(root.node, index);
            if (stored_type_of(dtype) != type_of(dtype))
                stored = ir.expression(stored_type_of(dtype), spell_before_store(dtype), {stored});
            store(root.to.buffer, stored_type_of(dtype), size_of(dtype),
                  flatten(index, root.to.strides, root.to.offset), stored);
        }
    }
}

}  // namespace kiln::jit

// Where stored nodes lie, and the steps that are not plain kernels.

#include <algorithm>
#include <utility>

#include "expr/graph/routines.hpp"
#include "jit/fusion/planner.hpp"
#include "jit/fusion/products.hpp"
#include "jit/fusion/scatters.hpp"

namespace kiln::jit {
namespace {

using expr::Op;

constexpr std::size_t most_roots = 32;

// Strides of axes with one element mean nothing, so they are made those of a dense array.
Shape tidied(Shape strides, const Shape& shape) {
    const Shape dense = expr::dense_strides(shape);
    for (std::size_t axis = 0; axis < shape.size(); ++axis)
        if (shape[axis] <= 1) strides[axis] = dense[axis];
    return strides;
}

// The place of a chain of views, given the strides of what it starts from.
std::optional<Place> through_views(NodeRef node, const Shape& base_strides) {
    if (!is_view(node)) return Place{.strides = tidied(base_strides, node->shape)};
    std::optional<Place> place = through_views(node->inputs[0], base_strides);
    if (!place) return place;
    if (node->op == Op::View) {
        place->strides = tidied(expr::IndexMap(*node).apply(place->strides, place->offset), node->shape);
    } else {
        if (place->strides != expr::dense_strides(node->inputs[0]->shape)) return std::nullopt;
        place->strides = expr::dense_strides(node->shape);
    }
    return place;
}

bool suits_blas(const Shape& shape, const Shape& strides) {
    const std::size_t row = shape.size() - 2, column = row + 1;
    const auto packed = [&](std::size_t inner, std::size_t outer) {
        return strides[inner] == 1 && strides[outer] >= shape[inner] && strides[outer] < (1LL << 31);
    };
    return packed(row, column) || packed(column, row);
}

// How many calls a batch takes, if one call takes the matrices that lie evenly apart.
std::int64_t calls_for(const Shape& shape, const Shape& strides) {
    std::int64_t together = 1, step = 0;
    for (std::size_t axis = shape.size() - 2; axis-- > 0;) {
        if (shape[axis] == 1) continue;
        if (together == 1) step = strides[axis];
        if (strides[axis] != step * together) break;
        together *= shape[axis];
    }
    return expr::element_count({shape.begin(), shape.end() - 2}) / together;
}

}  // namespace

Place Planner::temporary(NodeRef node, std::string_view reason) {
    const NodeRef maker = node->op == Op::Result ? node->inputs[0] : node;
    const std::string_view name = maker->op == Op::Routine  ? name_of(expr::routine_of(maker))
                                  : maker->op == Op::Reduce ? name_of(expr::reduction_of(maker))
                                                            : name_of(maker->op);
    const int buffer = storage_.add_buffer(
        {.bytes = node->size() * size_of(node->dtype),
         .dtype = node->dtype,
         .purpose = fmt::format("{} {} {}: {}", name, name_of(node->dtype), expr::describe(node->shape), reason)});
    return {buffer, 0, expr::dense_strides(node->shape)};
}

Place Planner::home(NodeRef node, std::string_view reason) {
    if (const auto found = storage_.homes.find(node); found != storage_.homes.end()) return found->second;
    Place place = temporary(node, reason);
    Buffer& buffer = plan_.buffers[place.buffer];
    if (node->op == Op::Input || node->op == Op::Table) {
        buffer.kind = node->op == Op::Input ? Buffer::Kind::Input : Buffer::Kind::Table;
        buffer.source = node->attrs[0];
    }
    if (node->op == Op::Input) {
        place.strides = inputs_[buffer.source].strides;
        buffer.aligned = inputs_[buffer.source].aligned;
    }
    return storage_.homes[node] = place;
}

// The place where a step finds `node`: a view of what is stored anyway if it `accepts` one, and otherwise a dense copy.
Place Planner::operand(NodeRef node, When when, const std::function<bool(const Place&, NodeRef)>& accepts,
                       std::string_view reason) {
    if (node->size() == 0) return temporary(node, reason);
    NodeRef base = base_of(node);
    const Shape strides = base->op == Op::Input ? inputs_[base->attrs[0]].strides : expr::dense_strides(base->shape);
    std::optional<Place> place = survey_[node].views < most_views ? through_views(node, strides) : std::nullopt;
    const bool stored_anyway =
        survey_[base].always_stored || base->op == Op::Carried || survey_[base].read_by_libraries >= base->size();
    if (!place || !accepts(*place, base) || (base->size() > node->size() && !stored_anyway)) {
        if (base == node) {
            const Place copy = temporary(node, reason);
            write(node, copy, when.earlier());
            return copy;
        }
        base = node;
        place = Place{.strides = expr::dense_strides(node->shape)};
    }
    demands_[base->id].stored_by.push_back(when);
    place->buffer = home(base, reason).buffer;
    return *place;
}

Place Planner::dense_operand(NodeRef node, When when, std::string_view reason) {
    const auto is_dense = [&](const Place& place, NodeRef base) {
        const bool aligned = place.offset == 0 && (base->op != Op::Input || inputs_[base->attrs[0]].aligned);
        return aligned && place.strides == expr::dense_strides(node->shape);
    };
    return operand(node, when, is_dense, reason);
}

// The last moment at which `node` can be written, in the outermost loop where it is the same on every iteration.
Planner::When Planner::deadline(NodeRef node) {
    const Demand& demand = demands_[node->id];
    std::vector<When> readers = demand.stored_by;
    for (const Use& use : demand.uses) readers.push_back(tasks_[use.task].when);
    When latest{0, -1};
    for (When when : readers) {
        while (when.block != 0 && (node->loops >> blocks_[when.block].depth & 1U) == 0) when = blocks_[when.block].loop;
        latest = {when.block, std::max(latest.level, when.level)};
    }
    return latest.earlier();
}

int Planner::add_task(Task task) {
    const int number = int(tasks_.size());
    blocks_[task.when.block].tasks.push_back(number);
    if (const auto* kernel = std::get_if<Group>(&task.work)) groups_at(task.when, kernel->domain).push_back(number);
    tasks_.push_back(std::move(task));
    return number;
}

int Planner::write(NodeRef node, const Place& to, When when, bool computes) {
    if (node->size() == 0) return -1;
    const std::pair wish(survey_[node].mode, survey_[node].length);
    const bool has_schedule = computes && (node->op == Op::Scan || is_long_reduction(node));
    const std::vector<int>& peers = groups_at(when, node->shape);
    const auto shared = std::find_if(peers.rbegin(), peers.rend(), [&](int peer) {
        Group& other = group(peer);
        return other.roots.size() < most_roots && tasks_[peer].wish == wish &&
               other.roots[0].kind == Root::Kind::Store && (!has_schedule || claim(other, node));
    });
    const int task = shared != peers.rend() ? *shared : add_task({when, Group{node->shape}, wish});
    group(task).roots.push_back({Root::Kind::Store, node, to});
    if (has_schedule) claim(group(task), node);
    read(node, {task, {}}, whole(node->shape));
    return task;
}

// Writes a Concatenate or an Update part by part. Those that only it reads are written straight into the same place.
void Planner::assemble(NodeRef node, const Place& to, When when) {
    const auto is_private = [this](NodeRef part, NodeRef reader) {
        return survey_[part].always_stored && survey_[part].consumers == 1 && !storage_.homes.contains(part) &&
               part->loops == reader->loops && (part->op == Op::Update || part->op == Op::Concatenate);
    };
    while (node->op == Op::Update) {
        Place part = to;
        part.strides = expr::IndexMap(*node).apply(to.strides, part.offset);
        write(node->inputs[1], part, when);
        when = when.earlier();
        if (!is_private(node->inputs[0], node)) return void(write(node->inputs[0], to, when));
        node = node->inputs[0];
    }
    Place part = to;
    for (const NodeRef input : node->inputs) {
        write(input, part, when);
        part.offset += input->shape[node->attrs[0]] * to.strides[node->attrs[0]];
    }
}

void Planner::plan_scatter(NodeRef node, When when) {
    const Place to = home(node, "it is written in parts");
    const NodeRef indices = node->inputs[1], values = node->inputs[2];
    if (!in_place_.contains(node)) write(node->inputs[0], to, when.earlier());
    const auto collision = expr::Collision(node->attrs[0]);
    const bool all_are_alike = collision == expr::Collision::KeepLast && base_of(values)->size() == 1;
    if (storage_.target.gpu && collision != expr::Collision::Impossible && !adds_atomically(node) && !all_are_alike) {
        const char* reason = "collisions are settled by sorting";
        std::vector operands{dense_operand(indices, when, reason), dense_operand(values, when, reason)};
        add_task({when, LibraryCall{node, std::move(operands), {to}}});
        return;
    }
    const int task = add_task({when, Group{.domain = indices->shape, .roots = {{Root::Kind::Scatter, node, to}}}});
    for (const NodeRef input : {indices, values}) read(input, {task, {}}, whole(input->shape));
}

// Lets the library that makes `node` write it where `reader` will overwrite it, if nothing else reads it.
bool Planner::hand_over(NodeRef node, NodeRef reader, const Place& to, When when) {
    if (node->op != Op::Result || node->inputs[0]->op != Op::Routine || survey_[node].consumers > 1 ||
        node->loops != reader->loops || !storage_.homes.try_emplace(node, to).second)
        return false;
    demands_[node->id].stored_by.push_back(when);
    return true;
}

void Planner::plan_routine(NodeRef node, When when) {
    const char* reason = "a library reads it";
    LibraryCall call{node};
    for (const NodeRef result : node->results) call.results.push_back(home(result, "a library writes it"));
    for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        const NodeRef input = node->inputs[i];
        const int destination = expr::destination_of(node, i);
        if (multiplies(expr::routine_of(node)) && destination == expr::read_only) {
            const auto accepts = [&](const Place& place, NodeRef) {
                // A GPU copies about a million elements in the time of one more call.
                const std::int64_t saved = storage_.target.gpu ? calls_for(input->shape, place.strides) - 1 : 0;
                return suits_blas(input->shape, place.strides) &&
                       (saved < 2 || input->size() > std::min<std::int64_t>(saved, 64) << 20);
            };
            call.operands.push_back(operand(input, when, accepts, reason));
        } else if (destination == expr::read_only) {
            call.operands.push_back(dense_operand(input, when, reason));
        } else {
            call.operands.push_back(destination == expr::scratch ? temporary(input, "a library overwrites it")
                                                                 : call.results[destination]);
            if (!hand_over(input, node, call.operands.back(), when)) write(input, call.operands.back(), when.earlier());
        }
    }
    add_task({when, std::move(call)});
}

void Planner::plan_raw_kernel(NodeRef node, When when) {
    const expr::RawLaunch& raw = storage_.graph.kernels[node->attrs[0]];
    std::vector<Place> arrays;
    for (std::size_t i = 0; i < raw.by_value.size(); ++i)
        if (!raw.by_value[i]) arrays.push_back(dense_operand(node->inputs[i], when, "a raw kernel reads it"));
    for (std::size_t i = 0; i < raw.zeroed.size(); ++i) {
        arrays.push_back(home(node->results[i], "a raw kernel writes it"));
        if (raw.zeroed[i]) plan_.buffers[arrays.back().buffer].start = Buffer::Start::Zeroed;
    }
    add_task({when, build_raw_kernel(node, arrays, storage_)});
}

// The slots whose results are read, the flag if it can end the loop, and the slots that those are made from.
std::vector<bool> Planner::needed_slots(NodeRef node) const {
    const expr::LoopParts loop(node);
    std::vector<bool> needed(loop.nexts.size());
    Nodes fresh;
    const auto need = [&](std::size_t slot) {
        if (!needed[slot]) fresh.push_back(loop.nexts[slot]);
        needed[slot] = true;
    };
    for (std::size_t slot = 0; slot < needed.size(); ++slot) {
        const Demand& demand = demands_[node->results[slot]->id];
        if (!demand.uses.empty() || !demand.stored_by.empty() || (slot == 0 && !loop.runs_out())) need(slot);
    }
    while (!fresh.empty())
        for (const NodeRef step :
             expr::needed_by(std::exchange(fresh, {}), [&](NodeRef at) { return at->loops >> loop.depth == 0; }))
            if (step->op == Op::Carried && loop.is_own_leaf(step)) need(step->attrs[2]);
    return needed;
}

// The Scatter that `next` is, if it writes into a carried array that the loop reads nowhere else.
NodeRef Planner::written_in_place(NodeRef next, NodeRef carried) const {
    const auto skip_reshapes = [this](NodeRef node) {
        const auto keeps_order = [](NodeRef view) {
            std::int64_t offset = 0;
            return view->op == Op::Reshape ||
                   (view->size() == view->inputs[0]->size() &&
                    tidied(expr::IndexMap(*view).apply(expr::dense_strides(view->inputs[0]->shape), offset),
                           view->shape) == expr::dense_strides(view->shape));
        };
        while (is_view(node) && keeps_order(node) && survey_[node].consumers == 1) node = node->inputs[0];
        return node;
    };
    const NodeRef written = skip_reshapes(next);
    const bool fits = written->op == Op::Scatter && survey_[written].consumers == 1 &&
                      skip_reshapes(written->inputs[0]) == carried && survey_[carried].consumers == 1;
    return fits ? written : nullptr;
}

void Planner::plan_replay(NodeRef node, When when) {
    const expr::LoopParts loop(node);
    const char* reason = "a loop carries it";
    const int block = int(blocks_.size());
    blocks_.push_back({when, loop.depth});
    Replay replay{node};
    if (!loop.count->on_host()) replay.count = dense_operand(loop.count, when, "the host reads it").buffer;

    std::vector<NodeRef> carried(loop.starts.size());
    for (const NodeRef step : loop.body())
        if (step->op == Op::Carried && loop.is_own_leaf(step)) carried[step->attrs[2]] = step;
    // A `for` with no exit needs no flag, and so no wait for the device.
    const bool runs_out = loop.runs_out();
    const std::vector<bool> needed = needed_slots(node);
    for (std::size_t slot = 0; slot < carried.size(); ++slot) {
        if (!needed[slot]) continue;
        const Place current = home(node->results[slot], reason);
        if (carried[slot]) storage_.homes[carried[slot]] = current;
        if (slot == 0 && !runs_out) replay.alive = current.buffer;
        write(loop.starts[slot], current, when.earlier());
        Place next = current;
        if (const NodeRef written = written_in_place(loop.nexts[slot], carried[slot])) {
            storage_.homes[written] = {current.buffer, 0, {1}};
            demands_[written->id].stored_by.push_back({block, -1});
            in_place_.insert(written);
        } else if (loop.nexts[slot] != carried[slot]) {
            next = temporary(loop.nexts[slot], reason);
            // A product is written straight there.
            const NodeRef made = loop.nexts[slot];
            if (is_product(made) && loop.varies(made) && storage_.homes.try_emplace(made, next).second)
                demands_[made->id].stored_by.push_back({block, -1});
            else
                write(made, next, {block, 0});
        }
        replay.swaps.emplace_back(current.buffer, next.buffer);
        plan_.buffers[current.buffer].swapped = plan_.buffers[next.buffer].swapped = true;
    }
    add_task({.when = when, .work = std::move(replay), .body = block});
}

}  // namespace kiln::jit

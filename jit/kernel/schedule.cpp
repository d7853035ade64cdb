// Chooses each kernel's schedule. Lowering is cheap, so candidates are lowered and what comes out is compared.

#include "jit/kernel/schedule.hpp"

#include <algorithm>
#include <bit>
#include <memory>

#include "jit/kernel/lowering.hpp"

namespace kiln::jit {
namespace {

// On a CPU, the work that is worth waking a worker for: about 20 microseconds.
constexpr double task_cost = 4e5;
// Past this cost a thread has enough to do with few lanes, and more would only lengthen the code.
constexpr double heavy = 400;

int power_of_two(std::int64_t wanted, int least, int most) {
    return int(
        std::clamp<std::int64_t>(std::int64_t(std::bit_ceil(std::uint64_t(wanted))), least, std::max(least, most)));
}

// A scatter does, and so does a check that could fail differently in each unit, since the first is to be named.
bool orders_its_units(const Ir& ir) {
    std::vector<bool> varies(ir.values.size());
    for (Id id = 0; id < std::ssize(varies); ++id) {
        varies[id] = ir[id].code == unit_code || ir[id].scope != 0 ||
                     std::ranges::any_of(ir[id].operands, [&](Id operand) { return bool(varies[operand]); });
        if (varies[id] && ir[id].kind == Value::Kind::Ordered) return true;
    }
    return false;
}

struct Trial {
    Trial(const Group& group, const Schedule& tried, Storage& storage, std::map<NodeRef, int>& workspaces)
        : schedule(tried), lowered(group, schedule, storage, workspaces) {
        const Ir& ir = lowered.ir;
        const std::vector<bool> live = ir.live_values();
        for (Id id = 0; id < std::ssize(live); ++id) {
            if (!live[id]) continue;
            const bool per_lane = ir[id].spread == Spread::Lane;
            cost += ir[id].cost * ir.scopes[ir[id].scope].trips / (per_lane ? 1 : ir.layout.lanes());
            if (per_lane) text_cost += ir[id].cost;
            has_wide_totals |= per_lane && ir[id].kind == Value::Kind::Variable && ir[id].type.ends_with("64");
            divides_per_lane |= per_lane && ir[id].limit > 0 && ir[id].cost > 1;
        }
        std::erase_if(lowered.profile.accesses, [&](const Profile::Access& access) { return !live[access.value]; });

        // Small arrays stay in the cache, so only the large ones decide how lanes are laid out.
        std::int64_t largest = 0;
        std::set<Id> seen;
        for (const Profile::Access& access : lowered.profile.accesses) {
            largest = std::max(largest, access.elements);
            if (ir[access.value].scope != 0 && ir[access.value].spread == Spread::Lane)
                loads_in_loops.insert(access.value);
        }
        for (const Profile::Access& access : lowered.profile.accesses) {
            buffers[access.buffer] |= 8 * access.elements >= largest;
            if (8 * access.elements < largest) continue;
            accesses += seen.insert(access.value).second;
            runs_down_tiles |= access.runs_down_tiles;
            if (ir[access.value].spread != Spread::Lane) continue;
            widest = std::max(widest, access.element_bytes);
            vectorised &= access.vectorised;
        }
    }

    // The pack that makes the widest element's accesses 16 bytes, or more.
    int best_pack() const { return widest == 0 ? 4 : std::max(16 / widest, 4); }

    Schedule schedule;
    Lowering lowered;
    // For one lane, with and without the trips of its loops.
    double cost = 0;
    double text_cost = 0;
    bool divides_per_lane = false;
    bool has_wide_totals = false;
    bool vectorised = true;
    bool runs_down_tiles = false;
    int widest = 0;
    int accesses = 0;
    // Those that it reads or writes, and whether each is large.
    std::map<int, bool> buffers;
    // Those that differ from lane to lane.
    std::set<Id> loads_in_loops;
};

class Scheduler {
public:
    Scheduler(const Group& group, Storage& storage) : group_(group), storage_(storage), target_(storage.target) {}

    Scheduled build() {
        if (group_.mode == Mode::Row)
            target_.gpu ? choose_gpu_rows() : choose_cpu_rows();
        else if (group_.mode == Mode::TileScan)
            choose_scan();
        else
            choose_map();

        const Layout& layout = best_->schedule.layout;
        const Profile& profile = best_->lowered.profile;
        Launch launch{.description = describe()};
        if (target_.gpu) {
            launch.count = expr::ceil_div(profile.units, layout.block / layout.team);
            launch.size = layout.block;
        } else {
            launch.count = profile.units;
            launch.size = profile.serial    ? profile.units
                          : profile.chained ? 1
                                            : std::int64_t(task_cost / (best_->cost * layout.lanes() + 1)) + 1;
            launch.allows_any_order = !profile.chained && !orders_its_units(best_->lowered.ir);
        }
        std::map<int, std::int64_t> bytes;
        for (const Profile::Access& access : profile.accesses)
            bytes[access.buffer] = access.elements * access.element_bytes;
        for (const auto& [buffer, moved] : bytes) launch.bytes_moved += moved;
        best_->lowered.ir.turns = gains_by_turning(launch);
        best_->lowered.ir.layout.stores_in_pairs = gains_by_pairs();
        return {std::move(best_->lowered.ir), std::move(launch)};
    }

private:
    // Run the other way, a large kernel starts on what the one before it left in the cache. A failed check should name
    // the same element each time, though.
    bool gains_by_turning(const Launch& launch) const {
        return target_.gpu && launch.count >= 16 * target_.facts.multiprocessors &&
               launch.bytes_moved > target_.facts.cache_bytes / 2 && !best_->lowered.profile.chained &&
               std::ranges::count(best_->lowered.ir.values, Value::Kind::Ordered, &Value::kind) == 0;
    }

    // The swaps cost a map with much arithmetic more than they save.
    bool gains_by_pairs() const {
        return target_.gpu && best_->widest * best_->schedule.layout.pack == 32 &&
               (group_.mode != Mode::Free || best_->cost < heavy / 8);
    }

    std::unique_ptr<Trial> attempt(const Schedule& schedule) {
        return std::make_unique<Trial>(group_, schedule, storage_, workspaces_);
    }

    void use(const Layout& layout) {
        Schedule schedule = best_->schedule;
        schedule.layout = layout;
        best_ = attempt(schedule);
    }

    std::int64_t columns(const Schedule& schedule) const {
        Shape domain = group_.domain;
        if (group_.mode == Mode::SerialScan) domain[group_.axis] = 1;
        return expr::element_count(axes_between(domain, schedule.lanes_from, schedule.unrolled_from));
    }

    Layout map_layout(int pack, int packs, std::int64_t length) const {
        if (!target_.gpu) return {.pack = length == 1 ? 1 : length < 4 * std::int64_t{pack} ? 16 : pack};
        const bool narrow = best_ && best_->schedule.lanes_from > 0;
        const int block = target_.block ? target_.block
                          : narrow ? power_of_two(expr::ceil_div(length, std::int64_t{pack} * packs), 32, usual_block)
                                   : usual_block;
        return {.pack = pack, .packs = packs, .team = block, .block = block};
    }

    void choose_map() {
        const std::size_t rank = group_.domain.size();
        Schedule schedule{.lanes_from = group_.roots[0].kind == Root::Kind::Pieces ? 1U : 0U, .unrolled_from = rank};
        schedule.layout = map_layout(target_.gpu ? 4 : 64, 1, columns(schedule));
        best_ = attempt(schedule);
        unroll_short_axes();
        const Profile& profile = best_->lowered.profile;
        const std::int64_t length = columns(best_->schedule);
        if (!target_.gpu) {
            // Lanes wait for the slowest in a loop with exits, and only four vectors of totals stay in registers.
            const int pack = profile.has_user_loop || best_->has_wide_totals ? 32 : 64;
            if (pack != 64 || best_->schedule.unrolled_from != rank) use(map_layout(pack, 1, length));
            separate_rows([&](std::int64_t width) { return map_layout(pack, 1, width); });
            transpose_in_stacks();
            return share_walks();
        }

        const bool starved =
            expr::element_count(group_.domain) < 2048 * target_.facts.multiprocessors && best_->cost > heavy;
        // A small kernel takes as long as its launch whatever its lanes, and with one it compiles sooner.
        const bool small = expr::element_count(group_.domain) <= small_domain;
        const bool has_a_row_each =
            group_.roots[0].kind == Root::Kind::Store &&
            expr::element_count(axes_between(group_.domain, best_->schedule.unrolled_from, rank)) >= 4;
        if (length == 1 || (!profile.draws && (profile.has_user_loop || starved || small || has_a_row_each))) {
            Layout layout = map_layout(1, 1, length);
            layout.is_straight = small && best_->cost < heavy && best_->lowered.ir.scopes.size() == 1;
            best_->schedule.is_brief = layout.is_straight && best_->cost < heavy / 8;
            use(layout);
            return narrow_indices();
        }
        // Atomics cost by the sector, so neighbouring threads take neighbouring items.
        if (group_.roots[0].kind == Root::Kind::Scatter && !profile.draws) return use(map_layout(1, 4, length));
        const int pack = best_->text_cost > heavy ? 4 : best_->best_pack();
        const bool draws = profile.draws;
        if (pack != 4 || best_->schedule.lanes_from > 0) use(map_layout(pack, 1, length));
        // On a long walk, more lanes share each load of what they all read.
        const bool walks_far = group_.roots[0].kind == Root::Kind::Pieces && best_->text_cost < heavy / 2 &&
                               length >= 8192 && storage_.survey[group_.roots[0].node].is_cached;
        // A test for the end of the row would stand between a loop's loads, so that only one was under way at a time.
        if (best_->vectorised && !walks_far && !best_->loads_in_loops.empty() && length % pack == 0) {
            Layout layout = best_->schedule.layout;
            layout.whole_packs = true;
            use(layout);
        }
        if ((best_->vectorised && !walks_far) || draws) return;
        // Accesses that cannot be wide are coalesced instead, by spreading each thread's lanes across the block.
        use(map_layout(1, walks_far ? 8 : std::min(pack, 8), length));
        separate_rows([&](std::int64_t) { return best_->schedule.layout; });
        stack_rows();
        try_tiles();
    }

    // Writes out short last axes, if their elements share much of their work.
    void unroll_short_axes() {
        if (group_.mode == Mode::SerialScan || best_->cost < 30) return;
        Schedule schedule = best_->schedule;
        double best_cost = best_->cost;
        const bool mixes =
            std::ranges::any_of(group_.loops, [&](NodeRef loop) { return storage_.survey[loop].mixes_state; });
        for (std::int64_t copies = 1; schedule.unrolled_from > schedule.lanes_from + 1;) {
            const std::int64_t extent = group_.domain[--schedule.unrolled_from];
            // Otherwise each element of a loop's mixed state would run the whole loop for itself.
            if (extent > short_axis ||
                (copies *= extent) > (target_.gpu && mixes ? short_axis * short_axis : short_axis))
                return;
            // That many fill a CPU's vector.
            if (extent == short_axis && !target_.gpu && !best_->lowered.profile.has_user_loop) return;
            if (extent == 1) continue;
            auto trial = attempt(schedule);
            if (trial->cost / double(copies) > 0.7 * best_cost) continue;
            best_cost = trial->cost / double(copies);
            best_ = std::move(trial);
        }
    }

    // Gives the leading axes to the units, if lanes then need no division and few of them are wasted.
    template <class LayoutFor>
    void separate_rows(LayoutFor layout_for) {
        Schedule schedule = best_->schedule;
        while (best_->divides_per_lane && ++schedule.lanes_from < schedule.unrolled_from) {
            const std::int64_t width = columns(schedule);
            schedule.layout = layout_for(width);
            if (width == 1 ||
                double(width) < (target_.gpu ? 0.8 : 0.5) * double(expr::round_up(width, schedule.layout.tile())))
                return;
            auto trial = attempt(schedule);
            if (!trial->divides_per_lane) best_ = std::move(trial);
        }
    }

    // A column that is found by subtracting its row's start may need 64 bits on the way, and then divides slowly.
    void narrow_indices() {
        Schedule schedule = best_->schedule;
        if (!best_->lowered.ir.wide || schedule.unrolled_from < schedule.lanes_from + 2) return;
        schedule.lanes_from = schedule.unrolled_from - 1;
        if (columns(schedule) < 4 * schedule.layout.tile()) return;
        if (auto trial = attempt(schedule); !trial->lowered.ir.wide) best_ = std::move(trial);
    }

    // Gives each thread several rows, if neighbouring rows read some of the same elements.
    void stack_rows() {
        Schedule schedule = best_->schedule;
        if (schedule.lanes_from == 0 || group_.mode != Mode::Free || group_.roots[0].kind != Root::Kind::Store ||
            best_->text_cost > heavy || group_.domain[schedule.lanes_from - 1] < 64)
            return;
        // With few loads the stores are the limit, and they do better in longer runs.
        const bool is_small = best_->accesses <= 6 && best_->widest == 4 &&
                              schedule.lanes_from + 1 == group_.domain.size() && columns(schedule) >= 4096;
        schedule.stacked_rows = is_small ? 3 : 8;
        schedule.runs = is_small ? 2 : 1;
        const int block = target_.block ? target_.block : power_of_two(columns(schedule) / 4, 32, 256);
        schedule.layout = {.team = block, .block = block};
        auto trial = attempt(schedule);
        if (trial->accesses < schedule.stacked_rows * schedule.runs * best_->accesses * 9 / 10)
            best_ = std::move(trial);
    }

    bool may_be_tiled() const {
        const std::size_t rank = group_.domain.size();
        return best_->schedule.unrolled_from == rank && rank >= 2 && group_.mode == Mode::Free &&
               group_.roots[0].kind == Root::Kind::Store &&
               std::min(group_.domain[rank - 2], group_.domain[rank - 1]) >= 32;
    }

    // In a transposition, a warp of one row would read a sector for each element.
    void try_tiles() {
        if (!may_be_tiled() || best_->text_cost > heavy || target_.block != 0) return;
        auto trial = attempt({.layout = {.team = usual_block, .block = usual_block}, .in_tiles = true});
        if (trial->runs_down_tiles) best_ = std::move(trial);
    }

    // In a transposition on a CPU, units go down the columns, to use up the cache line that each lane has read.
    void transpose_in_stacks() {
        const std::size_t rank = group_.domain.size();
        if (!may_be_tiled() || best_->text_cost > heavy / 4 || expr::element_count(group_.domain) < 1 << 16) return;
        auto trial = attempt({.layout = {.pack = 32},
                              .lanes_from = rank - 1,
                              .unrolled_from = rank,
                              .stacked_rows = 4,
                              .down_columns = true});
        if (trial->runs_down_tiles) best_ = std::move(trial);
    }

    // In a pairwise sum on a CPU, each load of the columns serves several rows, whose totals all stay in registers.
    void share_walks() {
        Schedule schedule = best_->schedule;
        if (group_.mode != Mode::Column || group_.roots[0].kind != Root::Kind::Store || group_.roots.size() > 1 ||
            schedule.unrolled_from < 2 || best_->lowered.profile.has_user_loop || best_->text_cost > heavy / 4)
            return;
        schedule.lanes_from = schedule.unrolled_from - 1;
        schedule.stacked_rows = 4;
        schedule.down_columns = true;
        const std::int64_t width = columns(schedule);
        if (width < 256 || group_.domain[schedule.lanes_from - 1] < 16) return;
        schedule.layout = {.pack = best_->has_wide_totals ? 32 : 64};
        auto trial = attempt(schedule);
        if (!trial->loads_in_loops.empty() && trial->loads_in_loops.size() <= best_->loads_in_loops.size())
            best_ = std::move(trial);
    }

    // Lanes cost little to set up and to fold beside heavy work, which needs many to hide its latencies.
    void choose_cpu_rows() {
        const std::int64_t length = *group_.lengths.rbegin();
        best_ = attempt({.layout = {.pack = length < 512 ? 16 : length < 4096 ? 32 : 64}});
        const Profile& profile = best_->lowered.profile;
        if (profile.has_user_loop) use({.pack = power_of_two(length, 16, profile.draws ? 128 : 64)});
    }

    // A long row that is read and written back, as in a softmax. The block holds more of it, or else leaves the cache
    // fewer rows to keep between passes. Where two smaller blocks can hold rows with wide loads, they are quicker.
    bool suits_largest_block(std::int64_t length, int pack) const {
        const Profile& profile = best_->lowered.profile;
        const auto large = std::ranges::count_if(best_->buffers, [](const auto& buffer) { return buffer.second; });
        return !target_.block && !profile.draws && !best_->has_wide_totals && best_->widest <= 4 && large <= 2 &&
               expr::element_count(group_.domain) == profile.units * length &&
               length > (pack > 1 && length % pack == 0 ? 16384 : 8192);
    }

    void choose_gpu_rows() {
        const std::int64_t length = *group_.lengths.rbegin();
        int most_threads = target_.block ? int(std::bit_floor(unsigned(std::max(target_.block, 32)))) : 512;
        const auto layout_of = [&](int pack, int packs, int team) {
            return Layout{.pack = pack,
                          .packs = packs,
                          .team = team,
                          .block = team > 32 ? team : std::min(128, most_threads),
                          .has_idle_threads = true};
        };
        best_ = attempt({layout_of(4, 1, 128)});
        int pack = best_->best_pack();
        if (pack != 4) use(layout_of(pack, 1, 128));
        if (!best_->vectorised && !best_->lowered.profile.draws) pack = 1;
        const bool is_heavy = best_->text_cost > heavy || best_->lowered.profile.has_user_loop;
        const bool few_rows = best_->lowered.profile.units < 2 * target_.facts.multiprocessors;
        const bool takes_largest_block = !is_heavy && suits_largest_block(length, pack);
        if (takes_largest_block) most_threads = 1024;

        // Such a block has half the registers for each thread, too few for 32 lanes of more than one array.
        const int most_lanes = is_heavy ? 4 : takes_largest_block && best_->buffers.size() > 2 ? 16 : 32;
        if (group_.lengths.size() == 1 && group_.roots[0].kind == Root::Kind::Store &&
            length <= std::int64_t{most_lanes} * most_threads) {
            if (length % pack != 0) pack = 1;
            const int team =
                power_of_two(expr::ceil_div(length, std::max(pack, few_rows || is_heavy ? 4 : 16)), 1, most_threads);
            Layout layout = layout_of(pack, int(expr::ceil_div(length, std::int64_t{team} * pack)), team);
            layout.whole_packs = true;
            best_ = attempt({.layout = layout, .resident = true});
            return;
        }
        if (takes_largest_block) return use(layout_of(pack, std::max(most_lanes / 2 / pack, 1), most_threads));
        const int lanes = std::max(pack, is_heavy ? 1 : 8);
        use(layout_of(pack, lanes / pack,
                      power_of_two(expr::ceil_div(length, lanes), 1, std::min(is_heavy ? 128 : 256, most_threads))));
    }

    void choose_scan() {
        const std::int64_t length = group_.domain[group_.axis];
        Schedule schedule{.lanes_from = group_.axis, .unrolled_from = group_.domain.size()};
        if (target_.gpu) {
            const int team = power_of_two(expr::ceil_div(length, 16), 32, 256);
            schedule.layout = {.pack = 4,
                               .packs = power_of_two(expr::ceil_div(length, 4LL * team), 1, 4),
                               .team = team,
                               .block = team,
                               .has_idle_threads = true};
        } else {
            schedule.layout = {.pack = power_of_two(length, 64, 2048)};
        }
        best_ = attempt(schedule);
        // A tile is idle while it looks back. Where memory is the limit, it is better to read the line twice, once from
        // the cache. That has room for about a fifth of its size, beside what passes through.
        const bool is_light = best_->text_cost < 40 && (best_->widest == 4 || best_->widest == 8) &&
                              best_->accesses <= 2 && best_->lowered.profile.scans == 1;
        const std::int64_t cache = target_.facts.cache_bytes;
        if (!is_light || cache < 32 << 20 || length * best_->widest < cache) return halve_wide_tiles(length);
        schedule.layout = {.pack = 4,
                           .packs = 16 / best_->widest,
                           .team = 512,
                           .block = 512,
                           .has_idle_threads = true,
                           .least_blocks = 2};
        schedule.lead = cache / 5 / (schedule.layout.tile() * best_->widest);
        best_ = attempt(schedule);
    }

    // Tiles of 16 kB end sooner than larger ones. Each warp looks back on one level, so the line must need only four.
    void halve_wide_tiles(std::int64_t length) {
        if (!target_.gpu || best_->widest != 8 || length < 1 << 16 || length > 1 << 24) return;
        Layout layout = best_->schedule.layout;
        layout.team = layout.block = 128;
        use(layout);
    }

    std::string describe() const {
        static constexpr std::array names{"map", "reduce, a result to each lane", "reduce, a row to each team",
                                          "scan, a line to each lane", "scan, in tiles"};
        std::string text =
            fmt::format("{}{} over {}", names.at(std::size_t(group_.mode)),
                        best_->schedule.resident ? " and held in registers," : "", expr::describe(group_.domain));
        const auto& words = best_->lowered.profile.words;
        return text + ": " + (words.empty() ? "copy" : expr::join({words.begin(), words.end()}));
    }

    const Group& group_;
    Storage& storage_;
    const Target& target_;
    std::map<NodeRef, int> workspaces_;
    std::unique_ptr<Trial> best_;
};

}  // namespace

Scheduled schedule_kernel(const Group& group, Storage& storage) { return Scheduler(group, storage).build(); }

}  // namespace kiln::jit

#pragma once

// Turns a group into IR under one schedule. Every node is a function of an index.

#include <array>

#include "jit/fusion/group.hpp"
#include "jit/kernel/ir.hpp"

namespace kiln::jit {

struct Schedule {
    Layout layout = {};
    // Outside Row kernels, the domain's axes before `lanes_from` pick a unit of work, those from `unrolled_from` on
    // are written out, and the lanes run along the ones between.
    std::size_t lanes_from = 0;
    std::size_t unrolled_from = 0;
    // A unit takes this many neighbours along the axis before `lanes_from`.
    int stacked_rows = 1;
    // Tiles side by side that a unit takes, with one lane to a thread. The rows must be as long as that.
    int runs = 1;
    // Units that follow one another have the same columns, so that what those read stays in the cache.
    bool down_columns = false;
    // A team holds its whole row in its lanes.
    bool resident = false;
    // If not 0, a unit of a scan totals one tile, and scans the one that lies this many before it.
    std::int64_t lead = 0;
    // It runs for less time than its launch takes on a GPU, so what counts is how soon it compiles.
    bool is_brief = false;
    // For a transposition on a GPU, a warp takes a few rows and a few columns. The fields above but the layout are
    // unused.
    bool in_tiles = false;
};

// What a trial lowering tells the scheduler.
struct Profile {
    struct Access {
        Id value;
        int buffer;
        int element_bytes;
        std::int64_t elements;
        bool vectorised;
        // Its neighbours in memory are in the next rows of a tile.
        bool runs_down_tiles;
    };

    std::vector<Access> accesses = {};
    std::set<std::string_view> words = {};
    std::int64_t units = 1;
    int scans = 0;
    bool draws = false;
    bool has_user_loop = false;
    // Units wait for earlier ones, or must run one after another.
    bool chained = false;
    bool serial = false;
};

class Lowering {
public:
    // `workspaces` keeps trials of one group from each adding buffers of their own.
    Lowering(const Group& group, const Schedule& schedule, Storage& storage, std::map<NodeRef, int>& workspaces);

    Ir ir;
    Profile profile;

private:
    using Memo = std::map<std::pair<NodeRef, Index>, Id>;

    // A walk along a reduced axis: runs of a few steps inside a loop over the runs. A resident one has no loops.
    struct Walk {
        int outer = 0;
        int inner = 0;
        Affine position = {};
        Id left = no_value;
        bool shared_by_team = false;
        int wave = 0;
    };

    // One user's loop, at one place in the kernel.
    struct Instance {
        NodeRef node;
        int scope;
        int wave;
        Memo memo = {};
        std::map<std::pair<std::int64_t, Index>, Id> variables = {};
        std::vector<std::pair<std::int64_t, Index>> unfinished = {};
    };

    // domains.cpp
    void lower_map();
    void lower_rows();
    void lower_tiles();
    void write_roots(const Index& index);
    Affine first_lane(const Affine& tile);
    Affine lagging_tile();

    // lowering.cpp
    Id value(NodeRef node, const Index& index);
    Id compute(NodeRef node, const Index& index);
    std::string spelling_of(NodeRef node) const;
    // Operand 1 where `test` of operand 0 holds, and otherwise operand 2.
    Id choice(const std::string& type, std::vector<Id> operands, const std::string& test = "$0");
    Id scalar(NodeRef node);
    Id operand(NodeRef node, std::size_t position, const Index& index);
    Id as_i64(const Affine& affine);
    Id pointer(int buffer, const std::string& type, bool writes);
    Id only_step_among(const std::set<Id>& indices, const Affine& address) const;
    Id load(int buffer, const std::string& type, int bytes, std::int64_t elements, const Affine& address);
    void store(int buffer, const std::string& type, int bytes, const Affine& address, Id stored);
    int vector_width(int buffer, int bytes, const Affine& first) const;
    std::string manner_of_access(int width) const;
    bool suits_streaming(int bytes, const Affine& first) const;
    bool has_short_rows() const;
    void hint_alignment(int buffer);
    bool runs_down_tiles(const Affine& address) const;
    Id fault_pointer();
    void make_stoppable(int loop);
    Id check(NodeRef node, const Index& index);
    Id draw(NodeRef node, const Index& index);
    Affine picked_by(NodeRef given, const Index& index, std::int64_t length);
    Affine marked_if_short(const Affine& picked, std::int64_t length);
    Id gather(NodeRef node, const Index& index);
    Id look_up(NodeRef node, const Index& index);
    Id concatenate(NodeRef node, const Index& index);
    void scatter(const Root& root, const Index& index);

    // reductions.cpp
    Id reduce(NodeRef node, const Index& index);
    Id reduce_short(NodeRef node, const Index& index);
    Id reduce_to_state(NodeRef node, const Index& index, const std::optional<Affine>& piece);
    Id term_of_sum(NodeRef node, const Index& index);
    Id merge_pieces(NodeRef node, const Index& index);
    Id finish_walk(NodeRef node, const Walk& walk, const Value& context, Id state);
    const Walk& walk(const Value& context, std::int64_t length, int depth, const std::optional<Affine>& piece,
                     std::int64_t piece_length);
    Affine resident_lanes(std::int64_t length);
    Index source_index(NodeRef node, const Index& index, const Affine& position);
    std::string reducer(NodeRef node) const;
    Id identity(NodeRef node);
    Id identity_state(NodeRef node);
    Id scan(NodeRef node, const Index& index);
    Id items_of_scan(NodeRef node, const Index& index);
    Id chain_of(NodeRef node);
    Id total_ahead(NodeRef node, Index index);
    void store_piece(const Root& root, const Index& index);

    // loops.cpp
    Value context(NodeRef node, const Index& index) const;
    Instance* innermost(NodeRef node) const;
    Id loop_state(NodeRef node, const Index& index);
    Id loop_result(NodeRef node, const Index& index);
    Id carried(Instance& instance, std::int64_t slot, const Index& index);

    const Group& group_;
    const Schedule& schedule_;
    Storage& storage_;
    std::map<NodeRef, int>& workspaces_;

    Memo memo_;
    std::map<NodeRef, Id> scalars_;
    std::map<int, Id> pointers_;
    // The indices that padding and rolling make.
    std::set<Id> shifts_;
    // Those into a short axis on a CPU. All below their limit are valid too, so the whole axis may be loaded.
    std::set<Id> short_picks_;
    std::map<std::tuple<int, std::int64_t, int, bool, std::int64_t>, Walk> walks_;
    std::map<std::int64_t, Affine> resident_;
    std::map<std::tuple<NodeRef, int, int>, Instance> instances_;
    std::array<Instance*, 32> open_{};
    // The thread's place in its team, and in a tiled scan the team's row and tile.
    Id rank_ = no_value;
    Affine row_, tile_;
    Id row_of_tile_ = no_value;
    // If set, whether what is being lowered is another unit's to store.
    Id is_repeat_ = no_value;
    std::int64_t tiles_ = 1;
    // Whether the tile that a scan only totals is being lowered.
    bool is_ahead_ = false;
};

// The index into `node` that an elementwise consumer at `index` reads.
Index broadcast_index(const Shape& shape, const Index& index);
inline Shape axes_between(const Shape& shape, std::size_t first, std::size_t last) {
    return {shape.begin() + std::ptrdiff_t(first), shape.begin() + std::ptrdiff_t(last)};
}

}  // namespace kiln::jit

#pragma once

// Fusion, in one pass from the outputs to the inputs. Each node learns from its consumers which kernels read it and at
// which indices, is either computed there or stored, and passes those reads on to its own inputs.

#include <deque>
#include <functional>
#include <map>
#include <optional>

#include "jit/fusion/group.hpp"

namespace kiln::jit {

class Planner {
public:
    Planner(const expr::Graph& graph, const Nodes& outputs, const std::vector<InputLayout>& inputs,
            const Target& target);
    Plan finish() &&;

private:
    // A moment in the plan: higher levels of a block run earlier. Block 0 is the plan; others are replayed loops.
    struct When {
        int block = 0;
        int level = 0;

        When earlier(int by = 1) const { return {block, level + by}; }
        bool operator==(const When&) const = default;
    };

    struct Block {
        When loop = {};
        std::int64_t depth = 0;
        std::vector<int> tasks = {};
    };

    struct Task {
        When when;
        std::variant<Group, Launch, LibraryCall, Replay> work;
        // Roots share a kernel only if they would choose the same schedule.
        std::pair<Mode, std::int64_t> wish = {};
        int body = 0;
    };

    // One axis of an index, by what it depends on. Equal hashes mean equal indices.
    struct Axis {
        std::uint64_t hash = 0;
        std::uint32_t domain_axes = 0;
        // Iterations of the loops that it depends on, and the copies of it that unrolling makes.
        double repeats = 1;
        double copies = 1;

        bool operator==(const Axis&) const = default;
    };
    using Pattern = std::vector<Axis>;

    struct Use {
        int task;
        Pattern pattern;
        int distance = 0;
    };

    struct Demand {
        std::vector<Use> uses;
        // The moments at which it must be in memory.
        std::vector<When> stored_by;
    };

    // planner.cpp
    void settle(NodeRef node);
    const char* reason_to_store(NodeRef node);
    double evaluations(NodeRef node, const Use& use, bool claims_rows);
    bool claim(Group& group, NodeRef node) const;
    bool has_room(NodeRef node, const Use& use);
    bool is_whole(NodeRef node, const Use& use);
    void store(NodeRef node, const char* reason);
    void pass_on(NodeRef node, const Use& use);
    void reduce_in_pieces(NodeRef node);
    void read(NodeRef node, const Use& use, Pattern pattern);
    static Pattern whole(const Shape& domain);

    // places.cpp
    Place temporary(NodeRef node, std::string_view reason);
    Place home(NodeRef node, std::string_view reason);
    Place operand(NodeRef node, When when, const std::function<bool(const Place&, NodeRef base)>& accepts,
                  std::string_view reason);
    Place dense_operand(NodeRef node, When when, std::string_view reason);
    When deadline(NodeRef node);
    int add_task(Task task);
    std::vector<int>& groups_at(When when, const Shape& domain) { return groups_[{when.block, when.level, domain}]; }
    int write(NodeRef node, const Place& to, When when, bool computes = false);
    void assemble(NodeRef node, const Place& to, When when);
    void plan_scatter(NodeRef node, When when);
    bool hand_over(NodeRef node, NodeRef reader, const Place& to, When when);
    void plan_routine(NodeRef node, When when);
    void plan_raw_kernel(NodeRef node, When when);
    std::vector<bool> needed_slots(NodeRef node) const;
    NodeRef written_in_place(NodeRef next, NodeRef carried) const;
    void plan_replay(NodeRef node, When when);

    // steps.cpp
    Steps steps_of(int block);

    Group& group(int task) { return std::get<Group>(tasks_[task].work); }

    const std::vector<InputLayout>& inputs_;
    Nodes nodes_;
    Survey survey_;
    Plan plan_;
    Storage storage_;
    std::vector<Demand> demands_;
    // Where a use may be among those of its node, by a hash of both.
    std::unordered_multimap<std::uint64_t, std::size_t> use_positions_;
    std::map<std::tuple<int, int, Shape>, std::vector<int>> groups_;
    std::set<NodeRef> in_place_;
    std::deque<Task> tasks_;
    std::vector<Block> blocks_{Block{}};
};

}  // namespace kiln::jit

// Puts the planner's tasks in order, and gives each buffer the shortest life that it can have.

#include <algorithm>
#include <map>
#include <utility>

#include "jit/fusion/planner.hpp"

namespace kiln::jit {
namespace {

void add_buffers(const Step& step, std::set<int>& buffers, bool nested) {
    if (const auto* launch = std::get_if<Launch>(&step.work)) {
        for (const Argument& argument : launch->arguments)
            if (argument.kind == Argument::Kind::Buffer) buffers.insert(int(argument.number));
    } else if (const auto* call = std::get_if<LibraryCall>(&step.work)) {
        for (const Place& place : call->operands) buffers.insert(place.buffer);
        for (const Place& place : call->results) buffers.insert(place.buffer);
    } else {
        const auto& replay = std::get<Replay>(step.work);
        if (replay.count >= 0) buffers.insert(replay.count);
        for (const auto& [current, next] : replay.swaps) buffers.insert({current, next});
        if (nested)
            for (const Step& inner : replay.body) add_buffers(inner, buffers, true);
    }
}

// `alive` holds the buffers that need no life here, and gains those that get one.
void assign_lives(Steps& steps, std::set<int>& alive) {
    std::map<int, std::pair<std::size_t, std::size_t>> spans;
    std::set<int> direct;
    for (std::size_t at = 0; at < steps.size(); ++at) {
        std::set<int> touched;
        add_buffers(steps[at], touched, true);
        add_buffers(steps[at], direct, false);
        for (const int buffer : touched) spans.try_emplace(buffer, at, at).first->second.second = at;
    }
    for (const auto& [buffer, span] : spans) {
        const bool inside_one_loop = span.first == span.second && !direct.contains(buffer);
        if (inside_one_loop || !alive.insert(buffer).second) continue;
        steps[span.first].allocates.push_back(buffer);
        steps[span.second].releases.push_back(buffer);
    }
    for (Step& step : steps)
        if (auto* replay = std::get_if<Replay>(&step.work)) assign_lives(replay->body, alive);
}

}  // namespace

Steps Planner::steps_of(int block) {
    std::vector<Task*> ordered;
    for (const int task : blocks_[block].tasks) ordered.push_back(&tasks_[task]);
    std::ranges::stable_sort(ordered, std::greater(), [](const Task* task) { return task->when.level; });
    Steps steps;
    std::vector<const Group*> groups;
    for (std::size_t at = 0; at < ordered.size(); ++at) {
        Task* const task = ordered[at];
        storage_.graph.poll();
        if (auto* launch = std::get_if<Launch>(&task->work)) {
            steps.push_back({std::move(*launch)});
        } else if (const auto* kernel = std::get_if<Group>(&task->work)) {
            groups.push_back(kernel);
        } else if (auto* call = std::get_if<LibraryCall>(&task->work)) {
            steps.push_back({std::move(*call)});
        } else {
            auto& replay = std::get<Replay>(task->work);
            replay.body = steps_of(task->body);
            steps.push_back({std::move(replay)});
        }
        if (storage_.target.gpu && at + 1 < ordered.size() && ordered[at + 1]->when == task->when) continue;
        for (Launch& launch : build_kernels(std::exchange(groups, {}), storage_)) steps.push_back({std::move(launch)});
    }
    return steps;
}

Plan Planner::finish() && {
    plan_.steps = steps_of(0);
    std::set<int> alive{plan_.fault};
    for (int buffer = 0; buffer < std::ssize(plan_.buffers); ++buffer)
        if (plan_.buffers[buffer].kind != Buffer::Kind::Temporary) alive.insert(buffer);
    assign_lives(plan_.steps, alive);
    const std::set<int> outputs(plan_.outputs.begin(), plan_.outputs.end());
    for (Step& step : plan_.steps) std::erase_if(step.releases, [&](int buffer) { return outputs.contains(buffer); });
    return std::move(plan_);
}

}  // namespace kiln::jit

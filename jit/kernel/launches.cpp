// Which kernels share a launch. On a GPU, a small kernel takes less time than launching it does.

#include <algorithm>

#include "jit/kernel/schedule.hpp"

namespace kiln::jit {
namespace {

// A GPU's kernel takes 4 kB of them.
constexpr std::ptrdiff_t most_parameters = 200;

bool can_be_joined(const Scheduled& kernel, const Target& target) {
    const Layout& layout = kernel.ir.layout;
    return target.gpu && layout.lanes() == 1 && layout.block == usual_block && !layout.has_idle_threads &&
           !kernel.ir.wide && !kernel.ir.turns && kernel.launch.count * usual_block <= small_domain;
}

Launch launch_of(std::span<const Scheduled> kernels, Storage& storage) {
    Launch launch{.count = 0, .size = kernels[0].launch.size, .starts_early = storage.target.can_start_early()};
    launch.allows_any_order = kernels[0].launch.allows_any_order;
    std::vector<Part> parts;
    for (const Scheduled& kernel : kernels) {
        launch.count += kernel.launch.count;
        launch.bytes_moved += kernel.launch.bytes_moved;
        launch.description += (parts.empty() ? "" : "; beside ") + kernel.launch.description;
        parts.push_back({&kernel.ir, kernel.launch.count});
    }
    launch.kernel = storage.add_source(emit(parts, storage.target, launch.arguments));
    return launch;
}

}  // namespace

std::vector<Launch> build_kernels(const std::vector<const Group*>& groups, Storage& storage) {
    std::vector<Launch> launches;
    std::vector<Scheduled> joined;
    std::ptrdiff_t parameters = 0, place_of_first = 0;
    const auto launch_joined = [&] {
        launches.insert(launches.begin() + place_of_first, launch_of(joined, storage));
        joined.clear();
        parameters = 0;
    };
    for (const Group* group : groups) {
        storage.graph.poll();
        Scheduled kernel = schedule_kernel(*group, storage);
        if (!can_be_joined(kernel, storage.target)) {
            launches.push_back(launch_of({&kernel, 1}, storage));
            continue;
        }
        const std::ptrdiff_t own = 1 + std::ranges::count(kernel.ir.values, Value::Kind::Parameter, &Value::kind);
        if (!joined.empty() && parameters + own > most_parameters) launch_joined();
        if (joined.empty()) place_of_first = std::ssize(launches);
        joined.push_back(std::move(kernel));
        parameters += own;
    }
    if (!joined.empty()) launch_joined();
    return launches;
}

}  // namespace kiln::jit

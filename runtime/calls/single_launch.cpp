// A plan of one launch, run without a Run's bookkeeping: a small kernel takes less time than the host takes to start
// it.

#include <algorithm>

#include "runtime/calls/executable.hpp"
#include "runtime/calls/limits.hpp"

namespace kiln::runtime {
namespace {

constexpr std::size_t most_results = 4, most_arguments = 32;

}  // namespace

std::optional<Executable::SingleLaunch> Executable::as_single_launch() const {
    const auto* launch = plan_.steps.size() == 1 ? std::get_if<jit::Launch>(&plan_.steps[0].work) : nullptr;
    if (!launch || target_.is_stoppable || plan_.fault >= 0 || device_->is_watched ||
        launch->arguments.size() > most_arguments || plan_.outputs.size() > most_results)
        return std::nullopt;
    SingleLaunch single{launch};
    for (std::size_t slot = 0; slot < launch->arguments.size(); ++slot) {
        const jit::Argument& argument = launch->arguments[slot];
        if (argument.kind != jit::Argument::Kind::Buffer) {
            single.numbers.push_back(slot);
            continue;
        }
        const jit::Buffer& buffer = plan_.buffers[argument.number];
        const auto result = std::ranges::find(plan_.outputs, argument.number) - plan_.outputs.begin();
        if (buffer.kind == jit::Buffer::Kind::Input)
            single.inputs.push_back({slot, buffer.source});
        else if (result < std::ssize(plan_.outputs) && buffer.start == jit::Buffer::Start::Unset)
            single.results.push_back({slot, result, buffer.bytes});
        else
            return std::nullopt;
    }
    // Each result must be a buffer of its own that the kernel is given once.
    std::ranges::sort(single.results, {}, &SingleLaunch::Array::position);
    const bool repeats =
        std::ranges::adjacent_find(single.results, {}, &SingleLaunch::Array::position) != single.results.end();
    return repeats || single.results.size() != plan_.outputs.size() ? std::nullopt : std::optional(std::move(single));
}

Value Executable::run(const Leaves& leaves, const Scalars& scalars, std::span<kiln_value* const> outputs, int workers,
                      Counters& counters) const {
    if (!single_ || !outputs.empty() || counters.profile) return run_steps(leaves, scalars, outputs, workers, counters);
    std::array<Slot, most_arguments> slots;
    for (const SingleLaunch::Array& input : single_->inputs) {
        const Tensor& given = leaf(leaves, input.position).tensor;
        if (given.device != device_) return run_steps(leaves, scalars, outputs, workers, counters);
        slots[input.slot].words[0] = reinterpret_cast<std::uintptr_t>(given.data);
    }
    const Device::Visit visit(*device_);
    std::array<Value, most_results> arrays;
    for (const SingleLaunch::Array& result : single_->results) {
        Tensor& tensor = (arrays[result.position] = new kiln_value(KILN_KIND_TENSOR))->tensor;
        tensor.device = device_;
        tensor.dtype = outputs_[result.position]->dtype;
        tensor.geometry = geometries_[result.position];
        tensor.owner = device_->allocate(result.bytes, CurrentCall::ledger());
        tensor.data = tensor.owner.get();
        slots[result.slot].words[0] = reinterpret_cast<std::uintptr_t>(tensor.data);
    }
    const jit::Launch& launch = *single_->launch;
    for (const std::size_t slot : single_->numbers) fill(slots[slot], launch.arguments[slot], scalars);
    device_->launch(kernels_[launch.kernel], launch, slots.data(), workers);
    CurrentCall::check();
    ++counters.launches;
    if (trace_.result.is(expr::Term::Kind::Array) && arrays[0]) return std::move(arrays[0]);
    Value* next_array = arrays.data();
    return assemble(trace_.result, leaves, scalars, next_array);
}

}  // namespace kiln::runtime

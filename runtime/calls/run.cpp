// One run of a plan.

#include <algorithm>
#include <cstring>

#include "expr/graph/routines.hpp"
#include "runtime/calls/executable.hpp"
#include "runtime/calls/limits.hpp"

namespace kiln::runtime {

using boost::container::small_vector;

class Executable::Run {
public:
    Run(const Executable& executable, const Leaves& leaves, const Scalars& scalars, int workers)
        : own_(executable),
          plan_(executable.plan_),
          device_(*executable.device_),
          leaves_(leaves),
          scalars_(scalars),
          workers_(workers),
          buffers_(plan_.buffers.size()) {
        for (int at = 0; at < std::ssize(buffers_); ++at) {
            const jit::Buffer& buffer = plan_.buffers[at];
            if (buffer.kind == jit::Buffer::Kind::Table) buffers_[at].data = own_.tables_.at(at).data;
            if (buffer.kind != jit::Buffer::Kind::Input) continue;
            const Tensor& given = own_.leaf(leaves, buffer.source).tensor;
            if (share_memory(*given.device, device_))
                buffers_[at].data = given.data;
            else
                buffers_[at] = moved_here(given);
            if (share_memory(*given.device, device_) && given.is_unordered_for(device_))
                order(*writers_.emplace_back(given.device), device_);
        }
    }

    // Lets kernels write straight into the caller's tensors, where nothing else is read from or written to them.
    void borrow(std::span<kiln_value* const> outputs) {
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            const Tensor& out = outputs[i]->tensor;
            const auto overlaps = [&](const kiln_value* other) {
                if (other->kind != KILN_KIND_TENSOR) return false;
                const auto [a, b] = std::pair(out.extent(), other->tensor.extent());
                return a.first < b.second && b.first < a.second;
            };
            if (std::ranges::count_if(outputs, overlaps) > 1)
                fail(ErrorKind::Value, "output {} shares its memory with another, so one would overwrite the other", i);
            const int buffer = plan_.outputs[i];
            // A failed check must leave them as they were.
            if (!plan_.has_checks && is_aligned(out) && !plan_.buffers[buffer].swapped &&
                plan_.buffers[buffer].start == jit::Buffer::Start::Unset && own_.trace_.extra_leaves.empty() &&
                std::ranges::none_of(leaves_, overlaps))
                buffers_[buffer].data = out.data;
        }
    }

    void perform_all() {
        if (plan_.fault >= 0) allocate(plan_.fault);
        if (own_.target_.is_stoppable) device_.prepare_to_stop();
        if (own_.target_.is_stoppable && plan_.fault >= 0) is_fault_zeroed_ = device_.mark();
        const bool is_attended = plan_.fault >= 0 && !device_.target.gpu;
        auto* const fault = is_attended ? static_cast<jit::Fault*>(buffers_[plan_.fault].data) : nullptr;
        if (fault) fault->attend = [] { CurrentCall::is_interrupted(); };
        const StopWord stop(fault ? &fault->check : nullptr);
        try {
            perform(plan_.steps);
        } catch (...) {
            // No kernel may be left looping.
            wait_for_gpu(true);
            throw;
        }
        // They must not reuse an input's memory while it is being read here.
        for (const Device* writer : writers_) order(device_, *writer);
        raise_any_fault();
    }

    Value output(std::size_t which) {
        const int buffer = plan_.outputs[which];
        if (!buffers_[buffer].data) allocate(buffer);
        return make_tensor({&device_, own_.outputs_[which]->dtype, buffers_[buffer].data, own_.geometries_[which],
                            buffers_[buffer].owner});
    }

    std::int64_t launches = 0;
    Profile* profile = nullptr;

private:
    struct Memory {
        void* data = nullptr;
        std::shared_ptr<void> owner;
    };

    // The plan was made for the tensor's strides and alignment, so the copy keeps them.
    Memory moved_here(const Tensor& given) {
        Tensor span = given;
        const auto [lowest, end] = given.extent();
        const std::ptrdiff_t lead = static_cast<char*>(given.data) - lowest, padding = (16 - lead % 16) % 16;
        span.data = lowest;
        span.dtype = DType::U8;
        span.geometry = std::make_shared<const Geometry>(Geometry{{end - lowest}, {1}});
        span = span.on(device_);
        if (padding == 0) return {static_cast<char*>(span.data) + lead, span.owner};
        const std::shared_ptr<void> shifted = device_.allocate(span.bytes() + padding);
        device_.copy(static_cast<char*>(shifted.get()) + padding, span.data, span.bytes());
        return {static_cast<char*>(shifted.get()) + padding + lead, shifted};
    }

    void allocate(int buffer) {
        Memory& memory = buffers_[buffer];
        if (memory.data) return;
        const jit::Buffer& wanted = plan_.buffers[buffer];
        memory.owner = wanted.start == jit::Buffer::Start::Stamped ? device_.allocate_stamped(wanted.bytes)
                                                                   : device_.allocate(wanted.bytes);
        memory.data = memory.owner.get();
        if (wanted.start == jit::Buffer::Start::Zeroed) device_.zero(memory.data, wanted.bytes);
    }

    // The driver's own wait could not be interrupted. Until the Fault is zeroed, earlier work may be using its memory.
    void wait_for_gpu(bool has_failed = false) {
        if (!device_.target.gpu || !own_.target_.is_stoppable) return;
        CurrentCall::wait_until([this, has_failed, is_done = device_.mark()] {
            if (is_fault_zeroed_ && (has_failed || CurrentCall::is_interrupted()) && is_fault_zeroed_())
                device_.set_at_once(buffers_[plan_.fault].data, jit::Fault::stopped);
            return is_done();
        });
    }

    void download(void* host, int buffer, std::size_t bytes) {
        wait_for_gpu();
        device_.download(host, buffers_[buffer].data, bytes);
    }

    void raise_any_fault() {
        if (plan_.fault < 0) return;
        jit::Fault fault{};
        download(&fault, plan_.fault, sizeof fault);
        if (fault.check == jit::Fault::stopped) CurrentCall::check();
        if (fault.check != 0) own_.trace_.graph->checks.at(fault.check - 1).raise(fault.first, fault.second);
    }

    void perform(const jit::Steps& steps) {
        for (const jit::Step& step : steps) {
            // A full queue would block the next launch, and a long one would run on past a deadline.
            if (launches % launches_between_waits_ == launches_between_waits_ - 1) wait_for_gpu();
            for (const int buffer : step.allocates) allocate(buffer);
            if ((profile || device_.is_watched) && !std::holds_alternative<jit::Replay>(step.work))
                perform_observed(step);
            else
                perform(step);
            CurrentCall::check();
            for (const int buffer : step.releases) buffers_[buffer] = {};
        }
    }

    void perform(const jit::Step& step) {
        std::visit([this](const auto& work) { perform(work); }, step.work);
    }

    void perform_observed(const jit::Step& step) {
        const auto* launch = std::get_if<jit::Launch>(&step.work);
        const std::string name = launch ? launch->description : describe(std::get<jit::LibraryCall>(step.work));
        const Device::Range range(device_, name);
        if (!profile) return perform(step);
        profile->time(device_, name, [&] {
            perform(step);
            wait_for_gpu();
        });
    }

    void perform(const jit::Launch& launch) {
        small_vector<Slot, 32> slots(launch.arguments.size(), boost::container::default_init);
        for (std::size_t i = 0; i < slots.size(); ++i) {
            const jit::Argument& argument = launch.arguments[i];
            if (argument.kind == jit::Argument::Kind::Buffer)
                slots[i].words[0] = reinterpret_cast<std::uintptr_t>(buffers_[argument.number].data);
            else if (argument.kind == jit::Argument::Kind::Counter)
                slots[i].words[0] = iterations_.at(argument.number);
            else
                own_.fill(slots[i], argument, scalars_);
        }
        device_.launch(own_.kernels_[launch.kernel], launch, slots.data(), workers_);
        ++launches;
    }

    void perform(const jit::LibraryCall& call) {
        const bool is_scatter = call.node->op == expr::Op::Scatter;
        const auto operand = [this](const jit::Place& place, NodeRef node) -> Operand {
            return {static_cast<char*>(buffers_[place.buffer].data) + place.offset * size_of(node->dtype), node->shape,
                    place.strides};
        };
        Operands operands, results;
        for (std::size_t i = 0; i < call.operands.size(); ++i)
            operands.push_back(operand(call.operands[i], call.node->inputs[i + is_scatter]));
        for (std::size_t i = 0; i < call.results.size(); ++i)
            results.push_back(operand(call.results[i], is_scatter ? call.node : call.node->results[i]));
        // A library may wait for the kernels before it.
        if (plan_.fault >= 0 && (is_scatter || !multiplies(expr::routine_of(call.node)))) wait_for_gpu();
        device_.call_library(call.node, operands, results, own_.target_, workers_);
        ++launches;
    }

    void perform(const jit::Replay& replay) {
        const NodeRef counted = replay.node->inputs[0];
        std::int64_t count = own_.scalar(counted, scalars_).integer;
        if (replay.count >= 0) download(&count, replay.count, sizeof count);
        std::vector<char> flags(replay.alive >= 0 ? plan_.buffers[replay.alive].bytes : 0);
        for (std::int64_t& iteration = iterations_.at(replay.node->attrs[1]) = 0; iteration < count; ++iteration) {
            if (replay.alive >= 0) {
                download(flags.data(), replay.alive, flags.size());
                if (std::ranges::count(flags, 0) == std::ssize(flags)) break;
                // After a failed check the values mean nothing, and the loop might never end.
                raise_any_fault();
            }
            CurrentCall::check();
            perform(replay.body);
            for (const auto& [current, next] : replay.swaps) std::swap(buffers_[current], buffers_[next]);
        }
    }

    const Executable& own_;
    const jit::Plan& plan_;
    Device& device_;
    const Leaves& leaves_;
    const Scalars& scalars_;
    int workers_;
    std::int64_t launches_between_waits_ =
        own_.target_.is_stoppable && CurrentCall::deadline() != Clock::time_point::max() ? 4 : 256;
    small_vector<Memory, 16> buffers_;
    std::vector<Device*> writers_;
    std::function<bool()> is_fault_zeroed_;
    std::array<std::int64_t, 32> iterations_{};
};

Value Executable::run_steps(const Leaves& leaves, const Scalars& scalars, std::span<kiln_value* const> outputs,
                            int workers, Counters& counters) const {
    if (!outputs.empty()) check_outputs(outputs_, outputs, *device_);
    const Device::Visit visit(*device_);
    const Device::Charging charging(*device_, CurrentCall::ledger());
    for (const kiln_value* out : outputs)
        if (out->tensor.is_unordered_for(*device_)) order(*out->tensor.device, *device_);
    small_vector<Value, 4> arrays;
    if (interpreted_) {
        std::ranges::move(interpret(leaves, scalars, workers), std::back_inserter(arrays));
    } else {
        Run run(*this, leaves, scalars, workers);
        run.profile = counters.profile.get();
        run.borrow(outputs);
        run.perform_all();
        counters.launches += run.launches;
        for (std::size_t i = 0; i < outputs_.size(); ++i) arrays.push_back(run.output(i));
    }
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        const Tensor& out = outputs[i]->tensor;
        if (arrays[i]->tensor.data != out.data && out.size() > 0)
            device_->copy(out.data, arrays[i]->tensor.data, out.bytes());
        if (out.is_unordered_for(*device_)) order(*device_, *out.device);
        arrays[i] = outputs[i];
    }
    Value* next_array = arrays.data();
    return assemble(trace_.result, leaves, scalars, next_array);
}

}  // namespace kiln::runtime

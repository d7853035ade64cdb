#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "jit/compiler.hpp"
#include "jit/plan.hpp"

namespace kiln::runtime {

using expr::DType;
using expr::ErrorKind;
using expr::fail;
using expr::NodeRef;
using expr::Shape;

// One argument of a kernel.
struct alignas(16) Slot {
    std::uint64_t words[2];
};

struct Kernel {
    void* entry = nullptr;
    std::shared_ptr<void> code;
};

// An array as a library sees it.
struct Operand {
    void* data;
    const Shape& shape;
    const Shape& strides;
};
using Operands = std::vector<Operand>;

// The bytes that a scope holds, on all devices.
struct Ledger {
    std::size_t most;
    std::atomic<std::size_t> used = 0;
};

// A place to keep arrays and run kernels. Work is queued in order. Each device is made once and lives as long as the
// process, so tensors can outlive their runtime.
class Device {
public:
    Device(std::string name, std::size_t most_cached_bytes)
        : name(std::move(name)), most_cached_bytes_(most_cached_bytes) {}
    Device(const Device&) = delete;
    virtual ~Device() = default;

    // Makes the device usable on this thread, and afterwards restores what the host program had.
    class Visit {
    public:
        explicit Visit(Device& device) : device_(device), entered_(device.enter()) {}
        Visit(const Visit&) = delete;
        ~Visit() {
            if (entered_) device_.leave();
        }

    private:
        Device& device_;
        bool entered_;
    };

    // Names the work within it for the device's own profilers.
    class Range {
    public:
        Range(Device& device, const std::string& name) : device_(device) { device.begin_range(name.c_str()); }
        Range(const Range&) = delete;
        ~Range() { device_.end_range(); }

    private:
        Device& device_;
    };

    // Charges what this thread allocates here to a ledger, or to none.
    class Charging {
    public:
        Charging(Device& device, const std::shared_ptr<Ledger>& ledger)
            : slot_(device.charged()), before_(std::exchange(slot_, &ledger)) {}
        Charging(const Charging&) = delete;
        ~Charging() { slot_ = before_; }

    private:
        const std::shared_ptr<Ledger>*& slot_;
        const std::shared_ptr<Ledger>* before_;
    };

    // Aligned to at least 64 bytes. Blocks are reused, which is safe because work runs in order.
    std::shared_ptr<void> allocate(std::size_t bytes);
    // Charged to this ledger, if there is one, whatever the thread is Charging.
    std::shared_ptr<void> allocate(std::size_t bytes, const std::shared_ptr<Ledger>& ledger);
    // See jit::Buffer::Start. These need a Visit.
    std::shared_ptr<void> allocate_stamped(std::size_t bytes);
    std::uint32_t next_stamp();
    // See jit::Argument::Kind.
    std::uint32_t next_direction() { return turns_++ % 2; }
    // The most bytes in use at once, beyond those in use at the last reset.
    std::size_t peak_bytes(bool reset);
    // The most bytes in use at once since this was last asked.
    std::size_t recent_peak_bytes();

    // These need a Visit.
    virtual void zero(void* to, std::size_t bytes) = 0;
    virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
    virtual void upload(void* to, const void* host, std::size_t bytes) { copy(to, host, bytes); }
    // Waits for the work before it.
    virtual void download(void* host, const void* from, std::size_t bytes) { copy(host, from, bytes); }
    virtual void synchronize() {}
    // Gives a test of whether the work queued so far is done. Other threads may queue more meanwhile.
    virtual std::function<bool()> mark() {
        return [] { return true; };
    }
    // Writes a word that kernels may be watching, without waiting for them. Prepare before they are launched.
    virtual void prepare_to_stop() {}
    virtual void set_at_once(void* /*word*/, std::int64_t /*value*/) {}
    virtual void order_before(void* /*stream*/) {}
    virtual Kernel load(const std::string& binary) = 0;
    virtual void launch(const Kernel& kernel, const jit::Launch& launch, Slot* arguments, int workers) = 0;
    virtual void call_library(NodeRef node, const Operands& operands, const Operands& results,
                              const jit::Target& target, int workers) = 0;

    // Null if formulas are interpreted.
    virtual const jit::Compiler* compiler() = 0;
    virtual std::string description() = 0;

    std::string name;
    jit::Target target;
    // A GPU's number.
    int ordinal = 0;
    // The host's CUDA stream, if the device works on one.
    void* stream = nullptr;
    // Whether a profiler is attached, so that each kernel is worth a Range.
    bool is_watched = false;

protected:
    virtual void begin_range(const char* /*name*/) {}
    virtual void end_range() noexcept {}
    virtual bool enter() { return false; }
    virtual void leave() noexcept {}
    // Null if there is no room.
    virtual void* acquire(std::size_t bytes) = 0;
    virtual std::size_t free_bytes() = 0;
    virtual void give_back(void* block, std::size_t bytes) noexcept = 0;

private:
    struct Block;
    template <class Count>
    struct InBlock;

    // Virtual, so that the core and the CUDA part, which each have a copy of this class, agree on the variable.
    virtual const std::shared_ptr<Ledger>*& charged();
    std::shared_ptr<void> allocate_charged(std::size_t bytes, const std::shared_ptr<Ledger>& ledger);
    Block*& free_list(std::size_t size);
    Block& take_block(std::size_t bytes);
    void* acquire_or_fail(std::size_t bytes);
    void recycle(Block* block) noexcept;
    void discard(Block* block) noexcept;
    void empty_cache() noexcept;

    std::mutex stamp_mutex_;
    std::vector<std::pair<std::size_t, std::shared_ptr<void>>> stamped_blocks_;
    std::uint32_t stamp_ = 0;
    std::atomic<std::uint32_t> turns_ = 0;

    std::mutex mutex_;
    // Sixteen sizes for each power of two: little is wasted, and a block often fits again.
    std::array<Block*, std::size_t{16} * 64> free_lists_{};
    std::size_t most_cached_bytes_;
    std::size_t cached_ = 0, used_ = 0, peak_ = 0, recent_peak_ = 0, used_at_reset_ = 0;
};

}  // namespace kiln::runtime

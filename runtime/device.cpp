#include "runtime/device.hpp"

#include <bit>

namespace kiln::runtime {
namespace {

// Sixteen sizes for each power of two: little is wasted, and a block often fits again.
std::size_t size_class(std::size_t bytes) {
    const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 16, 256);
    return (std::max<std::size_t>(bytes, 1) + step - 1) / step * step;
}

}  // namespace

const std::shared_ptr<Ledger>*& Device::charged() {
    thread_local const std::shared_ptr<Ledger>* ledger = nullptr;
    return ledger;
}

std::shared_ptr<void> Device::allocate(std::size_t bytes) {
    const std::size_t size = size_class(bytes);
    std::shared_ptr<void> charge;
    if (const auto* current = charged(); current && *current) {
        const std::size_t total = (*current)->used += size;
        charge.reset(current->get(), [ledger = *current, size](void*) { ledger->used -= size; });
        if (total > (*current)->most)
            fail(ErrorKind::Limit, "the call needs {} bytes at once, past its scope's limit of {}", total,
                 (*current)->most);
    }
    void* block = nullptr;
    {
        const std::lock_guard lock(mutex_);
        if (const auto found = free_blocks_.find(size); found != free_blocks_.end() && !found->second.empty()) {
            block = found->second.back();
            found->second.pop_back();
            cached_ -= size;
        } else {
            const Visit visit(*this);
            block = acquire(size);
            if (!block) {
                empty_cache();
                block = acquire(size);
            }
            if (!block)
                fail(ErrorKind::Memory,
                     "{} has no room for another {:.3g} GB: {:.3g} GB is free, and kiln holds {:.3g} GB", name,
                     double(bytes) / 1e9, double(free_bytes()) / 1e9, double(used_) / 1e9);
        }
        peak_ = std::max(peak_, used_ += size);
        recent_peak_ = std::max(recent_peak_, used_);
    }
    return {block, [this, size, charge](void* freed) { recycle(freed, size); }};
}

std::shared_ptr<void> Device::allocate_stamped(std::size_t bytes) {
    const std::lock_guard lock(stamp_mutex_);
    for (const auto& [size, block] : stamped_blocks_)
        if (size >= bytes && block.use_count() == 1) return block;
    // It stays for every later caller.
    const std::shared_ptr<Ledger> nobody;
    const Charging charging(*this, nobody);
    const auto& [size, block] = stamped_blocks_.emplace_back(std::bit_ceil(bytes), allocate(std::bit_ceil(bytes)));
    zero(block.get(), size);
    return block;
}

std::uint32_t Device::next_stamp() {
    const std::lock_guard lock(stamp_mutex_);
    if (++stamp_ != 0) return stamp_;
    for (const auto& [size, block] : stamped_blocks_) zero(block.get(), size);
    return ++stamp_;
}

void Device::recycle(void* block, std::size_t bytes) noexcept {
    const std::lock_guard lock(mutex_);
    used_ -= bytes;
    if (bytes > most_cached_bytes_) return give_back(block, bytes);
    if (cached_ + bytes > most_cached_bytes_) empty_cache();
    free_blocks_[bytes].push_back(block);
    cached_ += bytes;
}

void Device::empty_cache() noexcept {
    for (const auto& [size, blocks] : free_blocks_)
        for (void* block : blocks) give_back(block, size);
    free_blocks_.clear();
    cached_ = 0;
}

std::size_t Device::recent_peak_bytes() {
    const std::lock_guard lock(mutex_);
    return std::exchange(recent_peak_, used_);
}

std::size_t Device::peak_bytes(bool reset) {
    const std::lock_guard lock(mutex_);
    const std::size_t peak = peak_ - used_at_reset_;
    if (reset) peak_ = used_at_reset_ = used_;
    return peak;
}

}  // namespace kiln::runtime

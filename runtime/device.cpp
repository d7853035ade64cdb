#include "runtime/device.hpp"

#include <bit>

namespace kiln::runtime {
namespace {

std::size_t size_class(std::size_t bytes) {
    const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 16, 256);
    return (std::max<std::size_t>(bytes, 1) + step - 1) & ~(step - 1);
}

}  // namespace

const std::shared_ptr<Ledger>*& Device::charged() {
    thread_local const std::shared_ptr<Ledger>* ledger = nullptr;
    return ledger;
}

std::shared_ptr<void> Device::allocate(std::size_t bytes) {
    const auto* current = charged();
    return current ? allocate(bytes, *current) : allocate(bytes, nullptr);
}

std::shared_ptr<void> Device::allocate(std::size_t bytes, const std::shared_ptr<Ledger>& ledger) {
    const std::size_t size = size_class(bytes);
    if (!ledger) return {take_block(bytes), [this, size](void* freed) { recycle(freed, size); }};
    const std::size_t total = ledger->used += size;
    const std::shared_ptr<void> charge(ledger.get(), [ledger, size](void*) { ledger->used -= size; });
    if (total > ledger->most)
        fail(ErrorKind::Limit, "the call needs {} bytes at once, past its scope's limit of {}", total, ledger->most);
    return {take_block(bytes), [this, size, charge](void* freed) { recycle(freed, size); }};
}

Device::FreeList& Device::free_list(std::size_t bytes) {
    const int power = std::bit_width(bytes) - 1;
    return free_lists_[power][(bytes >> (power - 4)) % 16];
}

void* Device::take_block(std::size_t bytes) {
    const std::size_t size = size_class(bytes);
    const std::lock_guard lock(mutex_);
    std::vector<void*>& blocks = free_list(size).blocks;
    void* const block = blocks.empty() ? acquire_or_fail(bytes) : blocks.back();
    if (!blocks.empty()) {
        blocks.pop_back();
        cached_ -= size;
    }
    peak_ = std::max(peak_, used_ += size);
    recent_peak_ = std::max(recent_peak_, used_);
    return block;
}

void* Device::acquire_or_fail(std::size_t bytes) {
    const Visit visit(*this);
    if (void* block = acquire(size_class(bytes))) return block;
    empty_cache();
    if (void* block = acquire(size_class(bytes))) return block;
    fail(ErrorKind::Memory, "{} has no room for another {:.3g} GB: {:.3g} GB is free, and kiln holds {:.3g} GB", name,
         double(bytes) / 1e9, double(free_bytes()) / 1e9, double(used_) / 1e9);
}

std::shared_ptr<void> Device::allocate_stamped(std::size_t bytes) {
    const std::lock_guard lock(stamp_mutex_);
    for (const auto& [size, block] : stamped_blocks_)
        if (size >= bytes && block.use_count() == 1) return block;
    // It stays for every later caller, so nobody is charged.
    const auto& [size, block] =
        stamped_blocks_.emplace_back(std::bit_ceil(bytes), allocate(std::bit_ceil(bytes), nullptr));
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
    FreeList& list = free_list(bytes);
    list.bytes = bytes;
    list.blocks.push_back(block);
    cached_ += bytes;
}

void Device::empty_cache() noexcept {
    for (auto& lists : free_lists_)
        for (FreeList& list : lists)
            for (void* block : std::exchange(list.blocks, {})) give_back(block, list.bytes);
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

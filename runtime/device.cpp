#include "runtime/device.hpp"

#include <bit>

namespace kiln::runtime {
namespace {

inline std::size_t size_class(std::size_t bytes) {
    const std::size_t step = std::max<std::size_t>(std::bit_floor(bytes) / 16, 256);
    return (std::max<std::size_t>(bytes, 1) + step - 1) & ~(step - 1);
}

}  // namespace

struct Device::Block {
    Device* device;
    void* data;
    std::size_t size;
    Block* next = nullptr;
    alignas(void*) std::array<std::byte, 48> count_of_owners = {};
};

// Puts a shared_ptr's count into its block, which spares each allocation a trip to the heap. The block is free once the
// count is.
template <class Count>
struct Device::InBlock {
    using value_type = Count;

    explicit InBlock(Block* block) : block(block) {}
    template <class Other>
    InBlock(const InBlock<Other>& other) : block(other.block) {}

    Count* allocate(std::size_t) const {
        static_assert(sizeof(Count) <= sizeof block->count_of_owners);
        return reinterpret_cast<Count*>(block->count_of_owners.data());
    }
    void deallocate(Count*, std::size_t) const noexcept { block->device->recycle(block); }

    Block* block;
};

const std::shared_ptr<Ledger>*& Device::charged() {
    thread_local const std::shared_ptr<Ledger>* ledger = nullptr;
    return ledger;
}

std::shared_ptr<void> Device::allocate(std::size_t bytes) {
    const auto* current = charged();
    return current ? allocate(bytes, *current) : allocate(bytes, nullptr);
}

std::shared_ptr<void> Device::allocate(std::size_t bytes, const std::shared_ptr<Ledger>& ledger) {
    if (ledger) return allocate_charged(bytes, ledger);
    Block& block = take_block(bytes);
    return {block.data, [](void*) {}, InBlock<char>{&block}};
}

std::shared_ptr<void> Device::allocate_charged(std::size_t bytes, const std::shared_ptr<Ledger>& ledger) {
    const std::size_t size = size_class(bytes), total = ledger->used += size;
    const std::shared_ptr<void> charge(ledger.get(), [ledger, size](void*) { ledger->used -= size; });
    if (total > ledger->most)
        fail(ErrorKind::Limit, "the call needs {} bytes at once, past its scope's limit of {}", total, ledger->most);
    const std::shared_ptr<void> memory = allocate(bytes, nullptr);
    return {memory.get(), [memory, charge](void*) {}};
}

Device::Block*& Device::free_list(std::size_t size) {
    const int power = std::bit_width(size) - 1;
    return free_lists_[16 * power + (size >> (power - 4)) % 16];
}

Device::Block& Device::take_block(std::size_t bytes) {
    const std::size_t size = size_class(bytes);
    const std::lock_guard lock(mutex_);
    Block*& first = free_list(size);
    if (first) cached_ -= size;
    Block* const block = first ? std::exchange(first, first->next) : new Block{this, acquire_or_fail(bytes), size};
    peak_ = std::max(peak_, used_ += size);
    recent_peak_ = std::max(recent_peak_, used_);
    return *block;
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

void Device::recycle(Block* block) noexcept {
    const std::lock_guard lock(mutex_);
    used_ -= block->size;
    if (block->size > most_cached_bytes_) return discard(block);
    if (cached_ + block->size > most_cached_bytes_) empty_cache();
    block->next = std::exchange(free_list(block->size), block);
    cached_ += block->size;
}

void Device::discard(Block* block) noexcept {
    give_back(block->data, block->size);
    delete block;
}

void Device::empty_cache() noexcept {
    for (Block*& first : free_lists_)
        while (first) discard(std::exchange(first, first->next));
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

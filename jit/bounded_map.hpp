#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

namespace kiln::jit {

// A cache that threads can share. It keeps two generations of entries, and drops those that a whole generation did not
// use, so a hit costs one lookup and no bookkeeping.
template <class Entry>
class BoundedMap {
public:
    explicit BoundedMap(std::size_t generation_size) : generation_size_(generation_size) {}

    // An empty Entry if there is none.
    Entry find(std::string_view key) {
        const std::lock_guard lock(mutex_);
        // Comparing is quicker than hashing, and a key often comes again at once.
        if (!latest_ || latest_->first != key) latest_ = look_up(key);
        return latest_ ? latest_->second : Entry{};
    }

    void keep(std::string_view key, Entry entry) {
        Map dropped;
        const std::lock_guard lock(mutex_);
        if (young_.size() >= generation_size_) {
            latest_ = nullptr;
            dropped.swap(old_);
            old_.swap(young_);
        }
        young_[std::string(key)] = std::move(entry);
    }

private:
    struct Hash : std::hash<std::string_view> {
        using is_transparent = void;
    };
    using Map = std::unordered_map<std::string, Entry, Hash, std::equal_to<>>;

    const typename Map::value_type* look_up(std::string_view key) {
        if (const auto found = young_.find(key); found != young_.end()) return &*found;
        auto node = old_.extract(std::string(key));
        return node ? &*young_.insert(std::move(node)).position : nullptr;
    }

    std::mutex mutex_;
    std::size_t generation_size_;
    Map young_, old_;
    // One of the young.
    const typename Map::value_type* latest_ = nullptr;
};

}  // namespace kiln::jit

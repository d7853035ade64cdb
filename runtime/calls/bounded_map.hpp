#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

namespace kiln::runtime {

// A cache that threads can share. It keeps two generations of entries, and drops those that a whole generation did not
// use, so a hit costs one lookup and no bookkeeping.
template <class Entry>
class BoundedMap {
public:
    explicit BoundedMap(std::size_t generation_size) : generation_size_(generation_size) {}

    // An empty Entry if there is none.
    Entry find(const std::string& key) {
        const std::lock_guard lock(mutex_);
        if (const auto found = young_.find(key); found != young_.end()) return found->second;
        auto node = old_.extract(key);
        return node ? young_.insert(std::move(node)).position->second : Entry{};
    }

    void keep(const std::string& key, Entry entry) {
        Map dropped;
        const std::lock_guard lock(mutex_);
        if (young_.size() >= generation_size_) {
            dropped.swap(old_);
            old_.swap(young_);
        }
        young_[key] = std::move(entry);
    }

private:
    using Map = std::unordered_map<std::string, Entry>;

    std::mutex mutex_;
    std::size_t generation_size_;
    Map young_, old_;
};

}  // namespace kiln::runtime

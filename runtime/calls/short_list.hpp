#pragma once

#include <array>
#include <utility>
#include <vector>

namespace kiln::runtime {

// A list of plain items that every call makes. A short one needs no heap, and unlike a small_vector's, its push_back is
// inlined.
template <class T, std::size_t in_place>
class ShortList {
public:
    ShortList() {}  // NOLINT(modernize-use-equals-default): that would let `{}` zero the items.
    ShortList(const ShortList&) = delete;

    void push_back(T item) { *extend(1) = item; }
    // Gives the first of that many new items, which are not set.
    T* extend(std::size_t count) {
        while (std::size_t(limit_ - end_) < count) grow();
        return std::exchange(end_, end_ + count);
    }
    void shorten(std::size_t size) { end_ = begin_ + size; }
    std::size_t size() const { return end_ - begin_; }
    const T& operator[](std::size_t at) const { return begin_[at]; }
    const T* begin() const { return begin_; }
    const T* end() const { return end_; }

private:
    [[gnu::noinline]] void grow() {
        const std::size_t count = size(), room = 2 * (limit_ - begin_);
        if (spilled_.empty()) spilled_.assign(begin_, end_);
        spilled_.resize(room);
        begin_ = spilled_.data();
        end_ = begin_ + count;
        limit_ = begin_ + room;
    }

    std::array<T, in_place> own_;
    std::vector<T> spilled_;
    T *begin_ = own_.data(), *end_ = begin_, *limit_ = begin_ + in_place;
};

}  // namespace kiln::runtime

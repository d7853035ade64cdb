#pragma once

#include <optional>

#include "runtime/ranks/link.hpp"
#include "runtime/value.hpp"

namespace kiln::runtime {

// The processes that do a runtime's work together; or else this one, as rank 0 of 1.
//
// Whatever they do together starts with an exchange of messages. A rank that fails sends its error as its next message,
// so the others learn of it at whichever exchange they reach. From then on each gives that error, and exchanges
// nothing.
class Ranks {
public:
    Ranks() = default;
    Ranks(const Ranks&) = delete;
    ~Ranks();

    // Does nothing unless a launcher started this process.
    void join();

    // While it lives, this process is rank 0 of 1.
    class Alone {
    public:
        explicit Alone(Ranks& ranks) : depth_(ranks.alone_) { ++depth_; }
        Alone(const Alone&) = delete;
        ~Alone() { --depth_; }

    private:
        std::atomic<int>& depth_;
    };

    int rank() const { return are_several() ? link_->rank : 0; }
    int size() const { return are_several() ? link_->size : 1; }
    // The items from `first` up to `second` are this rank's. The first ranks have any that are left over.
    std::pair<std::int64_t, std::int64_t> share_of(std::int64_t count) const;

    Values gather(const Value& own);
    Value all_reduce(const Value& own);
    std::uint64_t shared_seed();
    // Throws the error of the first rank that has one.
    void agree(const std::optional<expr::Error>& own);
    // Whether another rank has failed, and waits for this one.
    bool is_alarmed() const { return link_ && link_->is_alarmed(); }

private:
    enum class Purpose : char { Gather, Reduce, Agree, Leave, Failure, Echo };

    bool are_several() const { return link_ && alone_ == 0; }
    // Each rank's message, which starts with its purpose.
    std::vector<std::string> exchange(std::string own);
    void raise_any_failure(const std::vector<std::string>& messages);
    Value added_up(const Value& leaf);

    std::unique_ptr<Link> link_;
    std::atomic<int> alone_ = 0;
    std::optional<expr::Error> failure_;
};

}  // namespace kiln::runtime

#include "runtime/ranks/ranks.hpp"

#include <algorithm>

#include "runtime/calls/request.hpp"
#include "runtime/cpu/workers.hpp"
#include "runtime/devices.hpp"
#include "runtime/ranks/packing.hpp"
#include "runtime/shared_library.hpp"

namespace kiln::runtime {
namespace {

// Past its purpose.
Value content_of(std::string_view message, Elements elements = Elements::Kept) {
    message.remove_prefix(1);
    return unpack(message, elements);
}

Value require_summable(const Value& leaf) {
    const DType dtype = kind_of(leaf) == KILN_KIND_TENSOR ? real_of(leaf->tensor.dtype) : DType::Bool;
    if (leaf && !is_number(leaf) && dtype != DType::I64 && dtype != DType::F32 && dtype != DType::F64)
        fail(ErrorKind::Type, "the ranks add up numbers and arrays of int64, float32, float64 or complex, not {}",
             describe(leaf));
    return leaf;
}

Value copy_on_host(const Value& leaf) {
    return kind_of(leaf) == KILN_KIND_TENSOR ? make_tensor(leaf->tensor.copied_on_host()) : leaf;
}

}  // namespace

void Ranks::join() {
    if (!std::getenv("OMPI_COMM_WORLD_SIZE") && !std::getenv("PMIX_RANK")) return;
    link_.reset(SharedLibrary(own_folder() / "kiln" / "libkiln_mpi.so",
                              "running under an MPI launcher needs kiln to be built with libopenmpi-dev")
                    .get<Link* (*)()>("kiln_open_link")());
    share_cores(link_->core_sharers);
    prefer_gpu(link_->local_rank);
    if (link_->size == 1) link_.reset();
}

// A rank that still expects this one gets an error, and does not wait for ever.
Ranks::~Ranks() {
    try {
        if (link_) exchange({char(Purpose::Leave)});
    } catch (const expr::Error&) {
        // The others report it.
    }
}

std::pair<std::int64_t, std::int64_t> Ranks::share_of(std::int64_t count) const {
    const auto start = [&](std::int64_t at) { return at * (count / size()) + std::min(at, count % size()); };
    return {start(rank()), start(rank() + 1)};
}

std::vector<std::string> Ranks::exchange(std::string own) {
    if (failure_) throw expr::Error(*failure_);
    std::vector<std::string> messages = link_->all_gather(own);
    raise_any_failure(messages);
    return messages;
}

void Ranks::raise_any_failure(const std::vector<std::string>& messages) {
    for (int from = 0; from < link_->size; ++from) {
        if (Purpose(messages[from][0]) != Purpose::Failure) continue;
        if (from != link_->rank) link_->hear_alarm(from);
        if (failure_) continue;
        const Values parts = content_of(messages[from])->items;
        failure_ = expr::Error::already_placed(ErrorKind(as_int(parts[0])),
                                               (from == 0 ? "" : fmt::format("rank {}: ", from)) + as_string(parts[1]),
                                               int(as_int(parts[2])), int(as_int(parts[3])));
    }
    for (int from = 1; from < link_->size && !failure_; ++from)
        if (messages[from][0] != messages[0][0])
            failure_.emplace(ErrorKind::Value,
                             fmt::format("ranks 0 and {} are out of step; every rank must make the same calls", from));
    if (failure_) throw expr::Error(*failure_);
}

void Ranks::agree(const std::optional<expr::Error>& own) {
    if (!are_several()) {
        if (own) throw expr::Error(*own);
        return;
    }
    // A rank that was only stopped by another's alarm has nothing to tell.
    const bool has_news = own && !failure_ && !(own->kind == ErrorKind::Cancelled && is_alarmed());
    std::string message{char(has_news ? Purpose::Failure : own ? Purpose::Echo : Purpose::Agree)};
    if (has_news) {
        pack(
            make_list({make_int(int(own->kind)), make_string(own->what()), make_int(own->line), make_int(own->column)}),
            Elements::Kept, message);
        link_->raise_alarm();
    }
    exchange(std::move(message));
}

Values Ranks::gather(const Value& own) {
    if (!are_several()) return {own};
    std::string message{char(Purpose::Gather)};
    pack(own, Elements::Kept, message);
    Values all;
    for (std::string& each : exchange(std::move(message)))
        all.push_back(std::ssize(all) == rank() ? own : content_of(std::exchange(each, {})));
    return all;
}

std::uint64_t Ranks::shared_seed() { return std::uint64_t(as_int(gather(make_int(std::int64_t(fresh_seed())))[0])); }

Value Ranks::added_up(const Value& leaf) {
    if (kind_of(leaf) == KILN_KIND_TENSOR) {
        const Tensor& total = leaf->tensor;
        link_->add_up(total.data, total.bytes() / size_of(real_of(total.dtype)), real_of(total.dtype));
    }
    if (!is_number(leaf)) return leaf;
    const bool is_float = leaf->kind == KILN_KIND_FLOAT;
    expr::Scalar total = leaf->number;
    is_float ? link_->add_up(&total.real, 1, DType::F64) : link_->add_up(&total.integer, 1, DType::I64);
    return is_float ? make_float(total.real) : make_int(total.integer);
}

// A rank that failed among the sums would leave the others waiting, so whatever can fail comes before them.
Value Ranks::all_reduce(const Value& own) {
    map_leaves(own, require_summable);
    if (!are_several()) return own;
    Value totals = map_leaves(own, copy_on_host);
    std::string outline{char(Purpose::Reduce)};
    if (own) pack(own, Elements::Dropped, outline);
    std::vector<std::string> outlines = exchange(std::move(outline));
    const bool are_all_there = std::erase_if(outlines, [](const std::string& each) { return each.size() == 1; }) == 0;
    if (outlines.empty()) return nullptr;
    if (std::ranges::count(outlines, outlines[0]) != std::ssize(outlines))
        fail(ErrorKind::Value, "the ranks cannot add up values that differ in their form, shape or dtype");
    if (!own) totals = content_of(outlines[0], Elements::Dropped);
    if (!are_all_there) agree({});
    return map_leaves(totals, [this](const Value& leaf) { return added_up(leaf); });
}

}  // namespace kiln::runtime

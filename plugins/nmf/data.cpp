#include "data.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace nmf {
namespace {

constexpr std::int64_t default_batch_rows = 1024;
const std::string zeros_diverge = "a loss with beta <= 0 diverges at zeros; add a small number to v, or mask them";

void refuse(const Shape& shape, const Fault& fault) {
    const std::string advice = std::isnan(fault.entry)   ? "give a mask that is false at missing entries"
                               : std::isinf(fault.entry) ? "entries must be finite, or left out by a mask"
                               : fault.entry < 0         ? "for data of mixed sign, use nmf.semi"
                                                         : zeros_diverge;
    require(false, entry_text("v", shape, fault) + ": " + advice);
}

}  // namespace

bool is_batched(const Job& job) {
    return job.has("batch") || job.has("file") || job.input("v").kind() == KILN_KIND_SOURCE;
}

Data::Data(Job& job, Sign sign, bool may_split)
    : job_(job),
      v_(job.input("v")),
      mask_(job.input("mask")),
      is_split_(may_split && job.run.runtime.rank_count() > 1) {
    require(job.has("v") != job.has("file"), "give either v, or a file that holds it");
    if (job.has("file")) v_ = kiln::Rows::open(job.input("file").as_string());
    // A source cannot skip the other ranks' rows.
    if (job.has("file") && is_split_) v_ = kiln::load(job.input("file").as_string(), {{"map", true}});
    batch_rows_ = job.has("batch")  ? job.input("batch").as_int()
                  : is_batched(job) ? default_batch_rows
                                    : std::numeric_limits<std::int64_t>::max();
    v_.kind() == KILN_KIND_CSR ? open_sparse(sign) : open_dense(sign);
    batch_rows_ = std::min(batch_rows_, rows_);
}

Batch Data::part_of(std::int64_t first, std::int64_t last) const {
    const kiln::Share share = is_split_ ? job_.run.runtime.share_of(last - first) : kiln::Share{0, last - first};
    if (share.count() == 0) return {{}, first, first + 1, last - first, false};
    return {{}, first + share.first, first + share.last, last - first, true};
}

Value Data::total(const Value& own) const {
    return is_split_ ? job_.run.resident(job_.run.runtime.all_reduce(own)) : own;
}

Value Data::joined(const std::vector<Value>& parts) const {
    if (!is_split_) return job_.joined_rows(parts);
    const std::vector<Value> ranks = job_.run.runtime.gather(kiln::list(parts));
    std::vector<Value> ordered;
    for (std::size_t batch = 0; batch < parts.size(); ++batch)
        for (const Value& rank : ranks)
            if (!rank[batch].is_none()) ordered.push_back(job_.run.resident(rank[batch]));
    return job_.joined_rows(ordered);
}

void Data::each_batch(const std::function<void(const Batch&)>& visit) const {
    for (const Batch& batch : held_) visit(batch);
    if (!held_.empty()) return;
    each_dense_part([&](const Tensor& v, const Value& mask, const Batch& place) {
        require(place.last <= rows_, "v has more rows than it had on the first pass");
        visit(dense_batch(v, mask, place));
    });
}

void Data::each_dense_part(const Visit& visit) const {
    const bool streams = v_.kind() == KILN_KIND_SOURCE;
    const Shape shape = streams ? Shape{} : real_array(v_, "v", 2).shape();
    if (!mask_.is_none() && !streams)
        require(mask_.tensor().shape() == shape,
                "mask has shape " + kiln::text(mask_.tensor().shape()) + ", but v has " + kiln::text(shape));
    for (std::int64_t first = 0; streams || first < shape[0];) {
        const Value part = streams ? kiln::Rows(v_).read(batch_rows_)
                                   : v_.tensor().rows(first, first + std::min(batch_rows_, shape[0] - first));
        if (part.is_none()) return kiln::Rows(v_).finish();
        const Tensor v = real_array(part, "v", 2);
        const std::int64_t last = first + v.shape()[0];
        const Batch place = part_of(first, last);
        Value mask;
        if (!mask_.is_none()) {
            const Shape own = mask_.tensor().shape();
            require(own[0] >= last && own[1] == v.shape()[1], "mask has shape " + kiln::text(own) + ", unlike v");
            mask = mask_.tensor().rows(place.first, place.last);
        }
        job_.work_in_dtype_of(v);
        visit(job_.resident(v.rows(place.first - first, place.last - first)), mask, place);
        first = last;
    }
}

Batch Data::dense_batch(const Tensor& v, const Value& mask, Batch place) const {
    const Fields fields = mask.is_none() ? Fields{{"form", "dense"}, {"v", v}}
                                         : Fields{{"form", "masked"},
                                                  {"v", job_.call("data", "mark_missing", v, mask, job_.dtype())},
                                                  {"mean", mean_}};
    place.data = kiln::record(fields);
    return place;
}

void Data::open_dense(Sign sign) {
    if (!mask_.is_none()) real_array(mask_, "mask", 2);
    Survey survey;
    std::optional<std::tuple<Tensor, Value, Batch>> whole;
    each_dense_part([&](const Tensor& v, const Value& mask, const Batch& place) {
        require(rows_ == 0 || v.shape()[1] == columns_, "the rows of v differ in length");
        rows_ += place.whole_rows;
        columns_ = v.shape()[1];
        if (const auto fault = place.counts ? job_.find_fault(v, mask, sign, survey) : std::nullopt)
            refuse(v.shape(), {fault->position + place.first * columns_, fault->entry});
        if (!is_batched(job_)) whole.emplace(v, mask, place);
    });
    require(rows_ > 0, "v has no rows");
    const Value totals = total(kiln::list({survey.sum, survey.count}));
    survey = {totals[0].as_float(), totals[1].as_float()};
    mean_ = survey.sum / std::max(survey.count, 1.0);
    if (whole) held_.push_back(dense_batch(std::get<0>(*whole), std::get<1>(*whole), std::get<2>(*whole)));
    if (mask_.is_none()) return;
    require(mask_.tensor().shape()[0] == rows_, "mask has more rows than v");
    require(survey.count > 0, "the mask leaves no entry of v; it is true where an entry is known");
}

void Data::open_sparse(Sign sign) {
    require(mask_.is_none(), "a mask needs a dense v; the entries that a sparse v leaves out are zeros");
    const Tensor values = v_[0].tensor();
    const Shape shape = v_.shape();
    rows_ = shape[0];
    columns_ = shape[1];
    require(rows_ > 0 && columns_ > 0, "v is empty: it has shape " + kiln::text(shape));
    require(std::max(rows_, columns_) <= std::numeric_limits<std::int32_t>::max(),
            "a sparse v can have at most 2147483647 rows and columns");
    require(values.dtype() < kiln::complex64, "v must be real, not complex; take its abs");
    const auto starts = v_[2].to_vector<std::int64_t>();
    require(std::ssize(starts) == rows_ + 1 && starts.front() >= 0 && std::ranges::is_sorted(starts) &&
                starts.back() <= values.size(),
            "v's indptr must rise, and stay inside its data");
    const std::int64_t count = starts.back() - starts.front();
    require(sign != Sign::Positive || count >= rows_ * columns_, "v is sparse: " + zeros_diverge);
    job_.work_in_dtype_of(values);

    Survey survey;
    const auto fault =
        count == 0 ? std::nullopt
                   : job_.find_fault(job_.resident(values.rows(starts.front(), starts.back())), {}, sign, survey);
    if (fault) {
        const std::int64_t entry = starts.front() + fault->position;
        const std::int64_t row = std::ranges::upper_bound(starts, entry) - starts.begin() - 1;
        const std::int64_t column = v_[1].tensor().rows(entry, entry + 1).to_vector<std::int64_t>()[0];
        refuse(shape, {row * columns_ + column, fault->entry});
    }
    mean_ = survey.sum / double(rows_) / double(columns_);
    for (std::int64_t first = 0; first < rows_; first += held_.back().whole_rows)
        held_.push_back(sparse_batch(starts, part_of(first, first + std::min(batch_rows_, rows_ - first))));
}

Batch Data::sparse_batch(const std::vector<std::int64_t>& starts, Batch place) const {
    const std::int64_t first = place.first, last = place.last, begin = starts[first], end = starts[last];
    const Value part =
        kiln::csr(v_[0].tensor().rows(begin, end), v_[1].tensor().rows(begin, end),
                  job_.call("data", "rebased", v_[2].tensor().rows(first, last + 1)), last - first, columns_);
    const auto [by_rows, by_columns] = job_.call("data", "sparse_forms", part, job_.dtype()).unpack<2>();
    if (end - begin > 1) {
        const auto [repeats, row, column] = job_.call("data", "first_repeat", by_columns).unpack<3>();
        require(!repeats.as_bool(), "v stores [" + std::to_string(first + row.as_int()) + ", " +
                                        std::to_string(column.as_int()) + "] twice; sum its duplicates first");
    }
    place.data = kiln::record({{"form", "sparse"}, {"by_rows", by_rows}, {"by_columns", by_columns}});
    return place;
}

}  // namespace nmf

#include "data.hpp"

namespace elm {
namespace {

constexpr std::int64_t scanned_elements = 1 << 22;

}  // namespace

Table::Table(const Job& job, std::string name, Split split)
    : name(std::move(name)),
      ranks(split == Split::No ? 1 : job.run.runtime.rank_count()),
      job_(job),
      value_(job.input(this->name)) {
    require(value_.kind() != KILN_KIND_CSR, "elm: ", this->name, " must be dense; use its toarray()");
    if (is_text()) {
        shape = {std::int64_t(value_.count())};
    } else if (value_.kind() == KILN_KIND_SOURCE) {
        const kiln::Rows source(value_);
        require(source.row_count() > 0, "elm: the source of ", this->name, " has no rows, or does not count them");
        source.finish();
        const Tensor row = source.read(1).tensor();
        std::tie(shape, dtype) = std::pair(row.shape(), row.dtype());
        shape[0] = source.row_count();
        rows_read_ = 1;
    } else {
        std::tie(shape, dtype) = std::pair(value_.tensor().shape(), value_.tensor().dtype());
    }
    require(shape.size() == 1 || shape.size() == 2, "elm: ", this->name, " needs one row per sample, but has shape ",
            shape);
    require(rows() > 0 && columns() > 0, "elm: ", this->name, " is empty, with shape ", shape);
    require(dtype < kiln::complex64, "elm: ", this->name, " must be real, not complex");
    share = ranks == 1 ? kiln::Share{0, rows()} : job.run.runtime.share_of(rows());
}

Value Table::batch(std::int64_t first, std::int64_t last) const {
    if (value_.kind() == KILN_KIND_TENSOR) return job_.run.resident(value_.tensor().rows(first, last));
    if (is_text()) {
        std::vector<Value> texts;
        for (std::int64_t row = first; row < last; ++row) texts.push_back(value_[row]);
        return kiln::list(texts, KILN_KIND_TEXTS);
    }
    const kiln::Rows source(value_);
    const auto read_up_to = [&](std::int64_t end) {
        const Value piece = source.read(end - rows_read_);
        require(!piece.is_none() && piece.tensor().shape()[0] == end - std::exchange(rows_read_, end),
                "elm: the source of ", name, " ended before row ", end);
        return piece.tensor();
    };
    if (first == 0 || first < rows_read_) {
        source.finish();
        rows_read_ = 0;
    }
    while (rows_read_ < first) read_up_to(std::min(first, rows_read_ + scanned_elements / columns() + 1));
    return job_.run.resident(read_up_to(last));
}

void Table::scan(const std::function<void(std::int64_t, const Value&)>& work) const {
    // What is on the GPU already needs no room, and is quicker in fewer launches.
    const bool is_on_gpu = value_.kind() == KILN_KIND_TENSOR && value_.tensor().device() != "cpu";
    const std::int64_t step = (is_on_gpu ? 4 : 1) * scanned_elements / columns() + 1;
    for (std::int64_t first = share.first; first < share.last; first += step)
        work(first, batch(first, std::min(first + step, share.last)));
}

std::vector<Value> Table::gather(const Value& own) const {
    std::vector<Value> all = ranks == 1 ? std::vector{own} : job_.run.runtime.gather(own);
    all.resize(std::min(ranks, rows()));
    return all;
}

Value Table::total(const Value& own) const {
    return ranks == 1 ? own : job_.run.resident(job_.run.runtime.all_reduce(share.count() > 0 ? own : Value()));
}

Value Table::extents() const {
    Value own, all;
    scan([&](std::int64_t, const Value& piece) { own = job_("data.kiln", "widen", own, piece); });
    for (const Value& part : gather(own)) all = all.is_none() ? part : job_("data.kiln", "join_extents", all, part);
    return all;
}

void Table::refuse_any(const std::string& is_wrong, const std::string& rule) const {
    scan([&](std::int64_t first, const Value& piece) {
        const std::vector<double> found =
            job_("data.kiln", "find", piece, job_.plugin.formula("data.kiln", is_wrong)).to_vector<double>();
        const auto at = std::int64_t(found[0]);
        require(at < 0, "elm: ", name, " is ", found[1] == found[1] ? kiln::text(found[1]) : "NaN", " in row ",
                first + at / columns(), shape.size() == 2 ? kiln::text(", column ", at % columns()) : "",
                " (counting from 0), but must be ", rule);
    });
}

Value Batch::fold(const Job& job, std::int64_t fold, std::int64_t folds) const {
    const std::int64_t skipped = (fold + folds - first % folds) % folds;
    return folds == 1 ? rows : first + skipped < last ? job("data.kiln", "every", rows, skipped, folds) : Value();
}

Data::Data(const Job& job, Split split) : x(job, "x", split), job_(job) {
    require(!x.is_text(), "elm: x must be numbers, not text");
    if (job.has("y")) y.emplace(job, "y", split);
    if (job.has("sample_weight")) weight.emplace(job, "sample_weight", split);
    for (const std::optional<Table>& other : {std::cref(y), std::cref(weight)})
        if (other)
            require(other->rows() == x.rows(), "elm: x has shape ", x.shape, " and ", other->name, " ", other->shape,
                    ", but they need the same number of rows");

    extents = x.extents();
    if (!job("data.kiln", "is_bounded", extents).as_bool()) x.refuse_any("is_not_finite", "finite");
    if (y && y->dtype >= kiln::float16) y->refuse_any("is_not_finite", "finite");
    if (!weight) return;
    require(weight->columns() == 1 && !weight->is_text(), "elm: sample_weight needs one number per sample");
    weight->refuse_any("is_not_a_weight", "finite, and 0 or more");
}

void Data::each_batch(std::int64_t width, const std::function<void(const Batch&)>& work, std::int64_t done,
                      const std::function<void(std::int64_t)>& after) const {
    // Long enough that adding a batch's sums to the totals costs little beside finding them.
    // A CPU gains nothing from more, and pays for each page that it first touches.
    const bool on_gpu = job_.run.is_on_gpu();
    const std::int64_t elements = on_gpu ? 1 << 27 : 1 << 26, most_rows = on_gpu ? 1 << 16 : 1 << 14;
    const std::int64_t step =
        job_.has("batch")
            ? job_.input("batch").as_int()
            : std::clamp<std::int64_t>(elements / std::max(width, x.columns()) / 256 * 256, 256, most_rows);
    for (const std::int64_t longest_share = (x.rows() - 1) / x.ranks + 1; done < longest_share;) {
        const std::int64_t first = x.share.first + done;
        done += std::min(step, longest_share - done);
        if (const std::int64_t last = std::min(x.share.first + done, x.share.last); first < last)
            work({first, last,
                  kiln::record({{"x", x.batch(first, last)},
                                {"y", y ? y->batch(first, last) : Value()},
                                {"weight", weight ? weight->batch(first, last) : Value()}})});
        if (after) after(done);
        job_.run.progress(double(done) / double(longest_share));
    }
}

Value Data::pick(const Value& positions) const {
    Value own, all;
    x.scan(
        [&](std::int64_t first, const Value& piece) { own = job_("data.kiln", "pick", own, positions, first, piece); });
    for (const Value& part : x.gather(kiln::list({x.share.first, own})))
        all = all.is_none() ? part[1] : job_("data.kiln", "join_picks", all, positions, part[0], part[1]);
    return all;
}

}  // namespace elm

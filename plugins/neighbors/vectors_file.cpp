// Word vectors as text: on each line a word and its numbers. word2vec and fastText put the two counts on a line before.

#include <charconv>
#include <cmath>
#include <unordered_set>

#include "ops.hpp"

namespace neighbors {
namespace {

using Fields = std::vector<std::string_view>;

void split_at_spaces(std::string_view line, Fields& fields) {
    const auto is_space = [](char letter) { return letter == ' ' || letter == '\t'; };
    fields.clear();
    for (auto at = line.begin(); (at = std::find_if_not(at, line.end(), is_space)) != line.end();) {
        const auto end = std::find_if(at, line.end(), is_space);
        fields.emplace_back(at, end);
        at = end;
    }
}

template <class Number>
std::optional<Number> number_in(std::string_view field) {
    if (field.starts_with('+')) field.remove_prefix(1);
    Number number{};
    const auto [end, error] = std::from_chars(field.data(), field.data() + field.size(), number);
    return error == std::errc() && end == field.data() + field.size() ? std::optional(number) : std::nullopt;
}

class VectorsFile {
public:
    VectorsFile(const Job& job, const std::string& path)
        : job_(job), path_(path), text_(kiln::read_text(path)), rest_(text_.as_view()) {}

    Value read(std::int64_t limit) {
        std::int64_t rows = 0;
        bool has_line = next_line();
        const std::optional<std::int64_t> promised = has_line ? read_counts() : std::nullopt;
        if (promised) has_line = next_line();
        for (; has_line && std::ssize(words_) < limit; has_line = next_line(), ++rows) {
            read_word();
            if (rows % 4096 == 0) job_.run.progress(1 - double(rest_.size()) / double(text_.as_view().size()));
        }
        if (words_.empty()) refuse_file("has no words");
        if (promised && !has_line && rows != *promised)
            refuse_file("has ", rows, " words, but its first line says ", *promised);
        if (rows > std::ssize(words_))
            job_.run.warn(kiln::text(path_, ": left out the later vectors of words that repeat: ",
                                     rows - std::ssize(words_), ", from line ", first_repeat_, " on"));
        return kiln::record({{"words", kiln::list(words_, KILN_KIND_TEXTS)},
                             {"vectors", kiln::own(std::move(numbers_), {std::ssize(words_), std::int64_t(width_)})}});
    }

private:
    template <class... Parts>
    [[noreturn]] void refuse_file(const Parts&... parts) const {
        throw kiln::Error(KILN_ERROR_FILE, kiln::text(path_, ": ", parts...));
    }
    template <class... Parts>
    [[noreturn]] void refuse_line(const Parts&... parts) const {
        throw kiln::Error(KILN_ERROR_FILE, kiln::text(path_, ":", number_, ": ", parts...), number_, 1);
    }

    // Passes over blank lines, and is false at the end.
    bool next_line() {
        for (fields_.clear(); fields_.empty() && !rest_.empty(); ++number_)
            split_at_spaces(kiln::take_line(rest_), fields_);
        return !fields_.empty();
    }

    // The number of words, if this line has the counts.
    std::optional<std::int64_t> read_counts() {
        const auto count = number_in<std::int64_t>(fields_.front()), width = number_in<std::int64_t>(fields_.back());
        if (fields_.size() != 2 || !count || !width || *width < 1) return {};
        width_ = std::size_t(*width);
        return count;
    }

    void read_word() {
        if (width_ == 0) width_ = fields_.size() - 1;
        if (width_ == 0) refuse_line("expected a word and then its numbers, with spaces between them");
        // Some of GloVe's words have spaces in them, so the numbers are counted from the end.
        const std::size_t first = fields_.size() - std::min(width_, fields_.size());
        if (first == 0 || (first > 1 && number_in<double>(fields_[first - 1])))
            refuse_line("expected a word and ", width_, " numbers, but there are ", fields_.size() - 1,
                        " fields after the first");
        const std::string_view word(fields_[0].begin(), fields_[first - 1].end());
        for (std::size_t i = first; i < fields_.size(); ++i) {
            const auto number = float(number_in<double>(fields_[i]).value_or(NAN));
            if (!std::isfinite(number)) refuse_line("'", fields_[i], "' is not a finite number, as 0.25 and -1e-3 are");
            numbers_.push_back(number);
        }
        if (seen_.insert(word).second) {
            words_.emplace_back(word);
        } else {
            numbers_.resize(numbers_.size() - width_);
            if (first_repeat_ == 0) first_repeat_ = number_;
        }
    }

    const Job& job_;
    std::string path_;
    Value text_;
    std::string_view rest_;
    Fields fields_;
    int number_ = 0, first_repeat_ = 0;
    std::size_t width_ = 0;
    std::vector<Value> words_;
    std::unordered_set<std::string_view> seen_;
    std::vector<float> numbers_;
};

}  // namespace

Value read_vectors(const Job& job, const std::string& path) {
    return VectorsFile(job, path).read(job.has("limit") ? job.input("limit").as_int() : INT64_MAX);
}

}  // namespace neighbors

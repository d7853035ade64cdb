#include "runtime/plugins/digest.hpp"

#include <bit>
#include <fstream>

#include "runtime/abi/boundary.hpp"
#include "runtime/calls/limits.hpp"

namespace kiln::runtime {
namespace {

constexpr std::int64_t digested_piece = 16 << 20;

class Digest {
public:
    explicit Digest(Ranks& ranks) : ranks_(ranks) {}

    void add_bytes(std::string_view bytes) {
        add_word(bytes.size());
        for (std::size_t at = 0; at < bytes.size(); at += sizeof(std::uint64_t)) {
            std::uint64_t word = 0;
            bytes.copy(reinterpret_cast<char*>(&word), sizeof word, at);
            add_word(word);
        }
        CurrentCall::check();
    }

    void add(const Value& value) {
        const kiln_kind kind = kind_of(value);
        add_word(kind);
        if (kind == KILN_KIND_NONE) return;
        if (is_number(value))
            return add_word(kind == KILN_KIND_FLOAT ? std::bit_cast<std::uint64_t>(as_float(value)) : as_int(value));
        if (kind == KILN_KIND_TENSOR) return add_tensor(value->tensor);
        if (kind == KILN_KIND_SOURCE) return add_source(value);
        if (kind == KILN_KIND_FUNCTION) add_bytes(value->formula->program->source->text);
        add_bytes(value->text);
        add_word(value->items.size());
        for (const std::string& name : value->names) add_bytes(name);
        for (const Value& item : value->items) add(item);
    }

    std::int64_t of_all_ranks() {
        for (const Value& part : ranks_.gather(make_int(std::int64_t(std::exchange(state_, 0)))))
            add_word(as_int(part));
        return std::int64_t(state_);
    }

private:
    void add_word(std::uint64_t word) {
        state_ = (state_ ^ word) * 0x9e3779b97f4a7c15 + 1;
        state_ ^= state_ >> 29;
    }

    void add_elements(const Tensor& tensor) {
        const Tensor dense = tensor.dense_on_host();
        add_bytes({static_cast<const char*>(dense.data), dense.bytes()});
    }

    void add_tensor(const Tensor& tensor) {
        add_bytes(name_of(tensor.dtype));
        for (const std::int64_t extent : tensor.shape()) add_word(extent);
        if (tensor.shape().empty() || tensor.size() == 0) return add_elements(tensor);
        const std::int64_t step = digested_piece / (std::int64_t(tensor.bytes()) / tensor.shape()[0]) + 1;
        for (auto [first, last] = ranks_.share_of(tensor.shape()[0]); first < last; first += step)
            add_elements(tensor.rows(first, std::min(first + step, last)));
    }

    void add_source(const Value& source) {
        rethrow(kiln_finish_rows(source.get()));
        for (kiln_value* rows = nullptr; rethrow(kiln_read_rows(source.get(), 1024, &rows)), rows;)
            add(Value(rows, false));
        rethrow(kiln_finish_rows(source.get()));
    }

    Ranks& ranks_;
    std::uint64_t state_ = 0;
};

}  // namespace

std::int64_t digest_of(const Value& value, Ranks& ranks) {
    Digest digest(ranks);
    digest.add(value);
    return digest.of_all_ranks();
}

std::int64_t digest_of_file(const fs::path& path, Ranks& ranks) {
    Digest digest(ranks);
    std::ifstream in = open_to_read(path);
    auto [first, last] = ranks.share_of(std::int64_t(fs::file_size(path)));
    in.seekg(first);
    for (std::string piece; first < last; first += digested_piece) {
        piece.resize(std::size_t(std::min(digested_piece, last - first)));
        if (!in.read(piece.data(), std::ssize(piece))) fail(ErrorKind::Io, "{} ended early", path.string());
        digest.add_bytes(piece);
    }
    return digest.of_all_ranks();
}

}  // namespace kiln::runtime

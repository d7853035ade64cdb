// Words that are near one another.

#include "ops.hpp"

namespace neighbors {
namespace {

constexpr const char* vectors_kind = "neighbors.vectors";
constexpr std::int64_t vectors_version = 1;

std::string in_lower_case(std::string word) {
    for (char& letter : word) letter = letter >= 'A' && letter <= 'Z' ? char(letter - 'A' + 'a') : letter;
    return word;
}

std::int64_t row_of(const Job& job, const Value& words, const std::string& wanted) {
    for (std::size_t row = 0; row < words.count(); ++row)
        if (words[row].as_view() == wanted) return std::int64_t(row);
    std::string hint;
    for (std::size_t row = 0; row < words.count() && hint.empty(); ++row)
        if (in_lower_case(words[row].as_string()) == in_lower_case(wanted))
            hint = "; did you mean '" + words[row].as_string() + "'?";
    job.require(false, "'", wanted, "' is not among the ", words.count(), " words", hint);
    return -1;
}

Value model_of(const Job& job) {
    job.require(job.has("model") != job.has("file"), "give either a model or a file");
    if (job.has("file")) return read_vectors(job, job.input("file").as_string());
    job.require(!job.has("limit"), "limit is for a file, not a model");
    Value model = job.input("model");
    const kiln_kind words = model.get("words").kind();
    job.require(
        (words == KILN_KIND_TEXTS || words == KILN_KIND_LIST) && model.contains("vectors"),
        "the model needs `words`, a column of text, and their `vectors`; give a GloVe or word2vec .txt as file");
    if (model.contains("version")) kiln::require_version(model, vectors_version, "neighbors: the model");
    return model;
}

}  // namespace

Value load_vectors(Job& job) {
    return kiln::record({{"kind", vectors_kind}, {"version", vectors_version}})
        .with_fields(read_vectors(job, job.input("path").as_string()).fields());
}

Value most_similar(Job& job) {
    job.require(job.input("positive").count() + job.input("negative").count() > 0,
                "give a positive or a negative word");
    const Value model = model_of(job), words = model["words"];
    job.choose_dtype({model["vectors"]});
    const Tensor vectors = job.rows(model["vectors"], "vectors");
    job.require(length_of(vectors) == std::int64_t(words.count()), "the model has ", words.count(),
                " words, and vectors of shape ", vectors.shape());

    std::vector<std::int64_t> given, signs;
    for (const auto& [name, sign] : {std::pair{"positive", 1}, {"negative", -1}})
        for (const Value& word : job.input(name).items()) {
            given.push_back(row_of(job, words, word.as_string()));
            signs.push_back(sign);
        }
    const auto [query, length] =
        job("words.kiln", "direction", vectors, job.array(given), job.array(signs)).unpack<2>();
    job.require(length.as_float() > 1e-6, "the words' vectors add up to zero, which has no direction");

    const std::int64_t k = std::min(job.input("k").as_int(), length_of(vectors));
    const Neighbours found =
        search(job, vectors, query.tensor(), job.metric("cosine"), std::min(k + std::ssize(given), length_of(vectors)));
    const std::vector<std::int64_t> rows = found.indices.to_vector<std::int64_t>();
    const std::vector<double> distances = found.distances.to_vector<double>();
    std::vector<Value> similar;
    std::vector<double> similarities;
    for (std::size_t i = 0; i < rows.size() && std::ssize(similar) < k; ++i) {
        if (std::ranges::count(given, rows[i]) > 0) continue;
        similar.push_back(words[rows[i]]);
        similarities.push_back(1 - distances[i]);
    }
    return kiln::record({{"words", kiln::list(similar, KILN_KIND_TEXTS)},
                         {"similarities", job("rows.kiln", "cast", job.array(similarities), job.dtype)}});
}

}  // namespace neighbors

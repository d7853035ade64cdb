#include "expr/trace/einsum.hpp"

#include <algorithm>
#include <cctype>

#include "expr/graph/build.hpp"

namespace kiln::expr {
namespace {

std::int64_t letter_count(std::string_view part) {
    return std::ssize(part) - (part.find("...") == std::string_view::npos ? 0 : 3);
}

// Letters are their own codes. Axes under "..." count up to -1.
Shape read_labels(std::string_view part, std::int64_t unnamed) {
    Shape labels;
    for (std::size_t i = 0; i < part.size(); ++i) {
        if (i == part.find("...")) {
            for (std::int64_t label = -unnamed; label < 0; ++label) labels.push_back(label);
            i += 2;
        } else if (std::isalpha(static_cast<unsigned char>(part[i]))) {
            labels.push_back(part[i]);
        } else {
            fail(ErrorKind::Value, "einsum's subscripts '{}' hold something other than letters and one '...'", part);
        }
    }
    return labels;
}

}  // namespace

Term einsum_labels(Graph& graph, std::string subscripts, const Shape& ranks) {
    std::erase(subscripts, ' ');
    const std::size_t arrow = subscripts.find("->");
    std::string_view inputs = std::string_view(subscripts).substr(0, arrow);
    if (const auto named = std::ranges::count(inputs, ',') + 1; named != std::ssize(ranks))
        fail(ErrorKind::Value, "einsum's subscripts name {} operands, but it was given {}", named, ranks.size());

    std::vector<Shape> labels;
    std::map<std::int64_t, int> uses;
    std::int64_t most_unnamed = 0;
    for (const std::int64_t rank : ranks) {
        const std::string_view part = inputs.substr(0, inputs.find(','));
        inputs.remove_prefix(std::min(part.size() + 1, inputs.size()));
        most_unnamed = std::max(most_unnamed, rank - letter_count(part));
        labels.push_back(read_labels(part, rank - letter_count(part)));
        if (std::ssize(labels.back()) != rank)
            fail(ErrorKind::Value, "einsum's subscripts '{}' do not fit an operand of {} dimensions", part, rank);
        for (const std::int64_t label : labels.back()) ++uses[label];
    }

    Shape& result = labels.emplace_back();
    if (arrow != std::string::npos) result = read_labels(subscripts.substr(arrow + 2), most_unnamed);
    for (const auto& [label, count] : uses) {
        if (arrow == std::string::npos && (label < 0 || count == 1)) result.push_back(label);
        if (label < 0 && std::ranges::count(result, label) == 0)
            fail(ErrorKind::Value, "einsum's operands have '...', so its result needs one too");
    }
    for (const std::int64_t label : result)
        if (!uses.contains(label) || std::ranges::count(result, label) > 1)
            fail(ErrorKind::Value, "einsum's result has '{}' twice, or no operand has it", static_cast<char>(label));

    Terms tuples;
    for (const Shape& each : labels) {
        Terms items;
        for (const std::int64_t label : each) items.emplace_back(literal(graph, label));
        tuples.emplace_back(Term::Kind::Tuple, std::move(items));
    }
    return {Term::Kind::Tuple, std::move(tuples)};
}

}  // namespace kiln::expr

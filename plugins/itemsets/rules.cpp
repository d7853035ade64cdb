// Association rules: each way to part a frequent itemset in two that has enough confidence.

#include "ops.hpp"
#include "tree.hpp"

namespace itemsets {
namespace {

using kiln::require;

constexpr Node itemsets_between_reports = 1 << 12;

// A model's row r is node r + 1.
Tree tree_of(const Tensor& members) {
    const auto all = members.to_vector<Item>();
    const std::int64_t width = members.shape()[1];
    Tree tree;
    for (std::int64_t row = 0; row < members.shape()[0]; ++row) {
        const auto first = all.begin() + row * width;
        const std::span items(first, std::find(first, first + width, -1));
        const Node parent = items.empty() ? Tree::missing : tree.find(Tree::root, items.first(items.size() - 1));
        require(parent != Tree::missing && tree.can_add(parent, items.back()), "row ", row,
                " of the model's members is out of order, or its subsets were removed");
        tree.add(parent, items.back());
    }
    return tree;
}

struct Splitter {
    // Moves each of the items from `first` on to the consequent. That never raises the confidence, so a rule that
    // fails ends its branch.
    void split(Node whole, std::vector<Item>& kept, std::size_t first, Node moved) {
        for (std::size_t k = first; k < kept.size() && kept.size() > 1; ++k) {
            const Item item = kept[k];
            kept.erase(kept.begin() + std::ptrdiff_t(k));
            const Node antecedent = tree.find(Tree::root, kept), consequent = tree.find(moved, item);
            if (antecedent == Tree::missing || consequent == Tree::missing)
                require(false, "the model lacks a subset of its row ", whole - 1);
            if (double(counts[whole - 1]) / double(counts[antecedent - 1]) >= min_confidence) {
                add(antecedent, consequent, whole);
                split(whole, kept, k, consequent);
            }
            kept.insert(kept.begin() + std::ptrdiff_t(k), item);
        }
    }

    void add(Node antecedent, Node consequent, Node whole) {
        if (std::ssize(wholes) == max_rules)
            throw kiln::Error(
                KILN_ERROR_LIMIT,
                kiln::text("more than ", max_rules, " rules are confident enough; raise min_confidence or max_rules"));
        antecedents.push_back(antecedent - 1);
        consequents.push_back(consequent - 1);
        wholes.push_back(whole - 1);
    }

    Tree tree;
    std::vector<std::int64_t> counts;
    double min_confidence;
    std::int64_t max_rules;
    // Rows of the model.
    std::vector<std::int32_t> antecedents = {}, consequents = {}, wholes = {};
};

Value picked(const Value& texts, const Value& rows) {
    std::vector<Value> some;
    for (const std::int64_t row : rows.to_vector<std::int64_t>()) some.push_back(texts[row]);
    return kiln::list(some, KILN_KIND_TEXTS);
}

}  // namespace

Value rules(const Job& job) {
    const Value model = job.input("model");
    require(kiln::kind_of(model) == model_kind, "model must be what itemsets.apriori gave");
    kiln::require_version(model, model_version, "itemsets: the model");
    const Tensor members = model["members"].tensor(), counts = model["table"]["count"].tensor();
    require(members.ndim() == 2 && counts.shape() == kiln::Shape{members.shape()[0]}, "the model's members have shape ",
            members.shape(), ", and its counts ", counts.shape());

    Splitter found{tree_of(members), counts.to_vector<std::int64_t>(), job.input("min_confidence").as_float(),
                   job.input("max_rules").as_int()};
    for (Node whole = 1; whole < found.tree.size(); ++whole) {
        std::vector<Item> items = found.tree.items(whole);
        found.split(whole, items, 0, Tree::root);
        if (whole % itemsets_between_reports == 0) job.run.progress(double(whole) / found.tree.size());
    }
    const Value measures = job("rules.kiln", "ranked", counts, model["transactions"], job.array(found.antecedents),
                               job.array(found.consequents), job.array(found.wholes), job.input("min_lift"));
    const Value texts = model["table"]["itemset"];
    return kiln::record({{"antecedent", picked(texts, measures["antecedent_row"])},
                         {"consequent", picked(texts, measures["consequent_row"])}})
        .with_fields(measures.fields());
}

}  // namespace itemsets

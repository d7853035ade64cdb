// Apriori (Agrawal and Srikant, 1994): a set can be frequent only if all its subsets are.

#include "bitsets.hpp"

namespace itemsets {
namespace {

// A batch's limits: its candidates, the words that they read, and the words of their prefixes.
constexpr std::int64_t most_candidates = 1 << 20, most_words = std::int64_t{1} << 30, most_prefix_words = 1 << 22;

// Sets of one length that are yet to be counted. Each is a prefix and one more item.
struct Candidates {
    std::vector<Node> prefix_nodes;
    // A row for each prefix.
    std::vector<Item> prefix_items;
    std::vector<std::int32_t> prefix;
    std::vector<Item> item;
};

// Its tree's items are rows of the bitsets.
class Search {
public:
    explicit Search(const Job& job) : job_(job), data_(bitsets_of(job)), counts_{data_.transactions} {
        const auto counts = job("counting.kiln", "count_items", data_.bits).to_vector<std::int32_t>();
        for (Item item = 0; item < std::ssize(counts); ++item) keep_if_frequent(Tree::root, item, counts[item]);
    }

    void run() {
        const std::int64_t max_len = job_.has("max_len") ? job_.input("max_len").as_int() : data_.bits.shape()[0];
        for (Node first = 1, end = tree_.size(); first < end && length_ < max_len;
             first = std::exchange(end, tree_.size())) {
            ++length_;
            for (Node node = first; node < end;) {
                Candidates batch;
                while (node < end && !is_full(batch)) propose(node++, batch);
                count(batch);
                // The number of levels is not known, so each takes a share of what is left.
                job_.run.progress(1 - 2 / (double(length_) + double(node - first) / double(end - first)));
            }
        }
    }

    Value model() const {
        const std::int64_t found = tree_.size() - 1, longest = std::ssize(tree_.items(tree_.size() - 1));
        if (found == 0) job_.run.warn("no item is frequent; lower min_support");
        std::vector<Item> members(found * longest, -1);
        std::vector<std::string> texts(found);
        std::vector<std::int64_t> lengths;
        std::vector<double> supports;
        // Each set is an earlier one and one more item.
        for (std::int64_t row = 0; row < found; ++row) {
            const std::int64_t earlier = tree_.parent(Node(row + 1)) - 1, shared = earlier < 0 ? 0 : lengths[earlier];
            const Item item = data_.columns[tree_.last_item(Node(row + 1))];
            if (shared > 0) std::copy_n(&members[earlier * longest], shared, &members[row * longest]);
            members[row * longest + shared] = item;
            texts[row] = shared > 0 ? texts[earlier] + ", " + data_.names[item] : data_.names[item];
            lengths.push_back(shared + 1);
            supports.push_back(double(counts_[row + 1]) / double(data_.transactions));
        }
        const Value table = kiln::record({{"itemset", kiln::texts(texts)},
                                          {"length", job_.array(lengths)},
                                          {"count", job_.array(std::vector(counts_.begin() + 1, counts_.end()))},
                                          {"support", job_.array(supports)}});
        return kiln::record({{"kind", model_kind},
                             {"version", model_version},
                             {"table", table},
                             {"members", job_.array(members, {found, longest})},
                             {"names", kiln::texts(data_.names)},
                             {"transactions", data_.transactions}});
    }

private:
    bool is_full(const Candidates& batch) const {
        const std::int64_t words = data_.bits.shape()[1], size = std::ssize(batch.item);
        return size >= most_candidates || size * words >= most_words ||
               std::ssize(batch.prefix_nodes) * words >= most_prefix_words;
    }

    // Joins a set with each later one that differs only in its last item, unless a subset of the two is not frequent.
    void propose(Node node, Candidates& batch) const {
        if (node + 1 == tree_.end_of_siblings(node)) return;
        const std::vector<Item> items = tree_.items(node);
        const std::span all(items);
        const std::size_t before = batch.item.size();
        for (Node sibling = node + 1; sibling < tree_.end_of_siblings(node); ++sibling)
            batch.item.push_back(tree_.last_item(sibling));
        Node start = Tree::root;
        for (std::size_t k = 0; k + 1 < items.size() && batch.item.size() > before;
             start = tree_.find(start, items[k++])) {
            const Node subset = tree_.find(start, all.subspan(k + 1));
            const auto is_rare = [&](Item item) { return tree_.find(subset, item) == Tree::missing; };
            batch.item.erase(std::remove_if(batch.item.begin() + std::ptrdiff_t(before), batch.item.end(), is_rare),
                             batch.item.end());
        }
        if (batch.item.size() == before) return;
        batch.prefix.resize(batch.item.size(), std::int32_t(batch.prefix_nodes.size()));
        batch.prefix_nodes.push_back(node);
        batch.prefix_items.insert(batch.prefix_items.end(), items.begin(), items.end());
    }

    void count(const Candidates& batch) {
        if (batch.item.empty()) return;
        const Tensor prefixes = job_.array(batch.prefix_items, {std::ssize(batch.prefix_nodes), length_ - 1});
        const auto counts = job_("counting.kiln", "count_candidates", data_.bits, prefixes, job_.array(batch.prefix),
                                 job_.array(batch.item))
                                .to_vector<std::int32_t>();
        for (std::size_t i = 0; i < counts.size(); ++i)
            keep_if_frequent(batch.prefix_nodes[batch.prefix[i]], batch.item[i], counts[i]);
    }

    void keep_if_frequent(Node prefix, Item item, std::int64_t count) {
        if (count < data_.min_count) return;
        if (tree_.size() > max_itemsets_)
            throw kiln::Error(KILN_ERROR_LIMIT,
                              kiln::text("more than ", max_itemsets_, " itemsets of up to ", length_,
                                         " items are frequent; raise min_support or max_itemsets, or give max_len"));
        tree_.add(prefix, item);
        counts_.push_back(count);
    }

    const Job& job_;
    const std::int64_t max_itemsets_ = job_.input("max_itemsets").as_int();
    Bitsets data_;
    Tree tree_;
    // For each node.
    std::vector<std::int64_t> counts_;
    // Of the sets being counted.
    std::int64_t length_ = 1;
};

}  // namespace

Value apriori(const Job& job) {
    Search search(job);
    search.run();
    return search.model();
}

}  // namespace itemsets

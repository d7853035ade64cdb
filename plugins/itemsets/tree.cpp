#include "tree.hpp"

#include <algorithm>

namespace itemsets {

bool Tree::can_add(Node parent, Item item) const {
    return parent != missing && item > last_item(parent) &&
           std::pair(parent, item) > std::pair(nodes_.back().parent, nodes_.back().item);
}

void Tree::add(Node parent, Item item) {
    if (parent != nodes_.back().parent) nodes_[parent].first_child = size();
    nodes_.push_back({parent, item});
    nodes_[parent].end_of_children = size();
}

std::vector<Item> Tree::items(Node node) const {
    std::size_t length = 0;
    for (Node above = node; above != root; above = parent(above)) ++length;
    std::vector<Item> all(length);
    for (; node != root; node = parent(node)) all[--length] = last_item(node);
    return all;
}

Node Tree::find(Node from, Item item) const {
    if (from == missing) return missing;
    const auto last = nodes_.begin() + nodes_[from].end_of_children;
    const auto found =
        std::ranges::lower_bound(nodes_.begin() + nodes_[from].first_child, last, item, {}, &Entry::item);
    return found != last && found->item == item ? Node(found - nodes_.begin()) : missing;
}

Node Tree::find(Node from, std::span<const Item> items) const {
    for (const Item item : items) from = find(from, item);
    return from;
}

}  // namespace itemsets

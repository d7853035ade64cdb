#pragma once

// Itemsets as a prefix tree: each is its parent with one greater item.

#include <cstdint>
#include <span>
#include <vector>

namespace itemsets {

using Item = std::int32_t;
using Node = std::int32_t;

// Nodes are numbered by length, and then in the order of their items. So a node's children are neighbours.
class Tree {
public:
    // The root is the empty set.
    static constexpr Node root = 0, missing = -1;

    // Whether that set comes after all those that are here, as `add` needs.
    bool can_add(Node parent, Item item) const;
    void add(Node parent, Item item);

    Node size() const { return Node(nodes_.size()); }
    Node parent(Node node) const { return nodes_[node].parent; }
    Item last_item(Node node) const { return nodes_[node].item; }
    Node end_of_siblings(Node node) const { return nodes_[parent(node)].end_of_children; }
    // Rising.
    std::vector<Item> items(Node node) const;
    // `from` with these items, or `missing`.
    Node find(Node from, Item item) const;
    Node find(Node from, std::span<const Item> items) const;

private:
    struct Entry {
        Node parent;
        Item item;
        Node first_child = 0, end_of_children = 0;
    };
    std::vector<Entry> nodes_{{missing, -1}};
};

}  // namespace itemsets

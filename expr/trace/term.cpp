#include "expr/trace/term.hpp"

#include <algorithm>

#include "expr/limits.hpp"

namespace kiln::expr {

using Is = Term::Kind;

constexpr std::size_t most_searched_fields = 64;

void Term::Parts::measure_from(std::size_t first) {
    for (const Term& item : std::span(items).subspan(first)) {
        weight += item.whole_weight();
        depth = std::max(depth, item.depth() + 1);
    }
    if (depth > max_nesting) fail(ErrorKind::Limit, "this value is past the limit of nesting 200 deep");
    check_items(weight);
}

Term::Term(Kind kind, Terms items, std::vector<std::string> names)
    : kind(kind), parts_(std::make_shared<Parts>(Parts{.items = std::move(items), .names = std::move(names)})) {
    for (const std::string& name : parts_->names) parts_->weight += name.size() / 64;
    parts_->measure_from(0);
    if (parts_->names.size() <= most_searched_fields) return;
    for (const std::string& name : parts_->names) parts_->positions.emplace(name, &name - parts_->names.data());
}

bool Term::extend(const Terms& more) {
    if (parts_.use_count() != 1) return false;
    parts_->items.insert(parts_->items.end(), more.begin(), more.end());
    parts_->measure_from(parts_->items.size() - more.size());
    return true;
}

int Term::depth() const { return std::max(parts_ ? parts_->depth : 0, closure ? closure->defaults.depth() : 0); }

Term Term::texts(NodeRef fingerprints) {
    Term term(fingerprints);
    term.kind = Kind::Texts;
    return term;
}

Term Term::of(DType dtype, bool python) {
    Term term(Kind::DType, python ? "python" : "");
    term.dtype = dtype;
    return term;
}

const Terms& Term::items() const {
    static const Terms nothing;
    return parts_ ? parts_->items : nothing;
}

const Term* Term::field(std::string_view name) const {
    if (const auto known = parts_->positions.find(name); known != parts_->positions.end())
        return &items()[known->second];
    const auto found = std::ranges::find(names(), name);
    return found == names().end() ? nullptr : &items()[found - names().begin()];
}

Term Term::with_items(Terms replaced) const {
    Term copy = *this;
    copy.parts_ = Term(kind, std::move(replaced), parts_ ? names() : std::vector<std::string>{}).parts_;
    return copy;
}

void check_items(std::size_t count) {
    if (count >= max_items) fail(ErrorKind::Limit, "this value is past the limit of 2**20 items");
}

bool same_term(const Term& a, const Term& b) {
    return a.kind == b.kind && a.node == b.node && a.dtype == b.dtype && a.text == b.text && a.closure == b.closure &&
           (a.parts_ == b.parts_ ||
            ((!a.is(Is::Record) || a.names() == b.names()) && std::ranges::equal(a.items(), b.items(), same_term)));
}

bool same_container(const Term& a, const Term& b) {
    return a.kind == b.kind && (a.is(Is::Tuple) || a.is(Is::Record)) && a.items().size() == b.items().size() &&
           a.names() == b.names();
}

bool same_form(const Term& a, const Term& b) {
    if (same_container(a, b)) return std::ranges::equal(a.items(), b.items(), same_form);
    return (a.is(Is::Array) && b.is(Is::Array)) || same_term(a, b);
}

Term map_leaves(const Term& term, const std::function<Term(const Term&)>& change) {
    if (term.is(Is::Array) || term.is(Is::List)) return change(term);
    if (!term.is(Is::Tuple) && !term.is(Is::Record)) return term;
    Terms items;
    for (const Term& item : term.items()) items.push_back(map_leaves(item, change));
    return term.with_items(std::move(items));
}

void append_arrays(const Term& term, Nodes& nodes) {
    map_arrays(term, [&](const Term& leaf) { return nodes.emplace_back(leaf.node); });
}

Nodes arrays_in(const Term& term) {
    Nodes nodes;
    append_arrays(term, nodes);
    return nodes;
}

std::string describe(const Term& term) {
    switch (term.kind) {
    case Is::None: return "None";
    case Is::Array: return term.node->rank() == 0 ? "a number" : "an array of shape " + describe(term.node->shape);
    case Is::Text: return fmt::format("the text '{}'", term.text);
    case Is::Texts: return "a column of text";
    case Is::Tuple: return fmt::format("a tuple of {}", term.items().size());
    case Is::List: return fmt::format("a list of {}", term.items().size());
    case Is::Record: return fmt::format("a record of {}", term.names().empty() ? "nothing" : join(term.names()));
    case Is::Sparse: return "a CSR matrix";
    case Is::Function: return "a function";
    case Is::DType: return fmt::format("the dtype {}", name_of(term.dtype));
    case Is::Slice: return "a slice";
    case Is::Range: return "a range";
    case Is::Ellipsis: return "'...'";
    default: return "no value";
    }
}

std::string spell(const Term& term) {
    if (term.is(Is::Text)) return term.text;
    if (term.is(Is::DType)) return std::string(name_of(term.dtype));
    if (term.is(Is::Array) && term.node->on_host()) return describe(term.node->value, term.node->dtype);
    if (!term.is_sequence()) return describe(term);
    std::vector<std::string> parts(term.items().size());
    std::ranges::transform(term.items(), parts.begin(), spell);
    return fmt::format("({}{})", join(parts), parts.size() == 1 ? "," : "");
}

}  // namespace kiln::expr

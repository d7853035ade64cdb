#pragma once

#include <yaml-cpp/yaml.h>

#include "runtime/files/files.hpp"

namespace kiln::runtime {

// A node of a YAML file that knows its place, so that every complaint about it can point there.
class Yaml {
public:
    using Entries = std::vector<std::pair<Yaml, Yaml>>;

    static Yaml parse(expr::Source source);

    // False for a key that is absent or has no value.
    explicit operator bool() const { return node_.IsDefined() && !node_.IsNull(); }
    bool is_scalar() const { return node_.IsScalar(); }
    bool is_sequence() const { return node_.IsSequence(); }
    bool is_map() const { return node_.IsMap(); }

    // Each refuses a node of another form; but no value gives no items or entries, and a scalar is its only item.
    const std::string& text() const;
    const std::string& identifier() const;
    bool flag() const;
    std::vector<Yaml> items() const;
    std::size_t item_count() const;
    Yaml item(std::size_t position) const;
    Entries entries() const;

    Yaml operator[](std::string_view key) const;
    Yaml required(std::string_view key) const;
    // Refuses any other key, naming the nearest of these.
    void allow(const std::vector<std::string>& keys) const;
    // The same, for this node as a key.
    void require_among(const std::vector<std::string>& keys) const;
    // YAML reads `{f: lambda x: x}` and `[lambda x: x]` as maps.
    void refuse_unquoted_lambda() const;
    // Refuses a `key` that is not this `version`.
    void require_version(std::string_view key, int version) const;

    // The node as a formula, placed in its file. A sequence is a list and a map a record.
    expr::Source formula() const;
    // Numbers, bools, text, lists and records. `read_text` may make something else of each text.
    Value plain_value(const std::function<Value(const Yaml&)>& read_text = {}) const;
    expr::Span span() const;

    template <class... Args>
    [[noreturn]] void refuse(ErrorKind kind, fmt::format_string<Args...> format, Args&&... args) const {
        expr::fail_at(span(), kind, format, std::forward<Args>(args)...);
    }

private:
    struct File : expr::Source {
        std::vector<std::size_t> line_starts;
    };

    Yaml(const YAML::Node& node, std::shared_ptr<const File> source, int offset);
    std::string formula_text() const;

    // Const, since assigning to a YAML::Node changes the document.
    const YAML::Node node_;
    std::shared_ptr<const File> source_;
    int offset_;
};

// The number or the bool that YAML would make of a text, or null.
Value number_spelled(const std::string& text);

}  // namespace kiln::runtime

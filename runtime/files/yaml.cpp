#include "runtime/files/yaml.hpp"

#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <sstream>

#include "expr/limits.hpp"
#include "expr/syntax/lexer.hpp"

namespace kiln::runtime {
namespace {

constexpr std::string_view unquoted_lambda =
    "this lambda must be in quotes, since YAML takes its colon and commas for its own";

// Measures a text before any tree is built, since aliases let a short file stand for a huge or endless one.
class Measurer final : public YAML::EventHandler {
public:
    explicit Measurer(std::shared_ptr<const expr::Source> source) : source_(std::move(source)) {}

    // How many documents there are up to the only one that is not empty; 0 if all are.
    std::size_t measure() {
        std::istringstream in(source_->text);
        for (YAML::Parser parser(in); parser.HandleNextDocument(*this);) {
        }
        return filled_;
    }

private:
    struct Size {
        std::size_t nodes = 0, bytes = 0;
        int depth = 0;
    };
    struct Open {
        YAML::anchor_t anchor;
        Size before;
        int depth = 0;
    };

    expr::Span at(const YAML::Mark& mark) const {
        return {source_, std::uint32_t(mark.pos), std::uint32_t(mark.pos + 1)};
    }

    void add(const YAML::Mark& mark, Size size, YAML::anchor_t anchor = YAML::NullAnchor) {
        total_.nodes += size.nodes;
        total_.bytes += size.bytes;
        if (std::ssize(open_) + size.depth > expr::max_nesting)
            fail_at(at(mark), ErrorKind::Limit, "the YAML is past the limit of nesting 200 deep");
        if (total_.nodes > expr::max_nodes || total_.bytes > expr::max_source_bytes)
            fail_at(at(mark), ErrorKind::Limit,
                    "the YAML is past the limit of 200,000 nodes or 1 MiB of text, with its aliases written out");
        if (!open_.empty()) open_.back().depth = std::max(open_.back().depth, size.depth);
        if (anchor != YAML::NullAnchor) anchors_[anchor] = size;
    }

    void add_content(const YAML::Mark& mark, Size size, YAML::anchor_t anchor = YAML::NullAnchor) {
        if (open_.empty() && std::exchange(filled_, documents_) > 0)
            fail_at(at(mark), ErrorKind::Syntax, "a second YAML document starts here, and kiln reads one");
        add(mark, size, anchor);
    }

    void open(const YAML::Mark& mark, YAML::anchor_t anchor) {
        const Size before = total_;
        add_content(mark, {1, 0, 1});
        open_.push_back({anchor, before});
    }

    void close() {
        const Open done = open_.back();
        open_.pop_back();
        if (!open_.empty()) open_.back().depth = std::max(open_.back().depth, done.depth + 1);
        anchors_[done.anchor] = {total_.nodes - done.before.nodes, total_.bytes - done.before.bytes, done.depth + 1};
    }

    void OnDocumentStart(const YAML::Mark& mark) override {
        // yaml-cpp never gets past a stray comma: it gives empty documents for ever.
        if (std::exchange(start_, mark.pos) == mark.pos)
            throw YAML::ParserException(mark, "nothing can start with this");
        anchors_.clear();
        ++documents_;
    }
    void OnDocumentEnd() override {}
    void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { add(mark, {1}, anchor); }
    void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
        if (!anchors_.contains(anchor))
            fail_at(at(mark), ErrorKind::Limit,
                    "this alias is inside what it names, and so is past the limit of nesting 200 deep");
        add(mark, anchors_.at(anchor));
    }
    void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  const std::string& text) override {
        add_content(mark, {1, text.size()}, anchor);
    }
    void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                         YAML::EmitterStyle::value /*style*/) override {
        open(mark, anchor);
    }
    void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                    YAML::EmitterStyle::value /*style*/) override {
        open(mark, anchor);
    }
    void OnSequenceEnd() override { close(); }
    void OnMapEnd() override { close(); }

    std::shared_ptr<const expr::Source> source_;
    std::map<YAML::anchor_t, Size> anchors_;
    std::vector<Open> open_;
    Size total_;
    int start_ = -1;
    std::size_t documents_ = 0, filled_ = 0;
};

template <class Number>
std::optional<Number> whole_text_as(std::string_view text) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

}  // namespace

Yaml::Yaml(const YAML::Node& node, std::shared_ptr<const File> source, int offset)
    : node_(node), source_(std::move(source)), offset_(*this ? node.Mark().pos : offset) {}

Yaml Yaml::parse(expr::Source source) {
    if (source.text.size() > expr::max_source_bytes)
        throw expr::Error(ErrorKind::Limit, "is past the limit of 1 MiB").at(source.name);
    const auto shared = std::make_shared<File>(File{std::move(source), {0}});
    for (std::size_t at = 0; at < shared->text.size(); ++at)
        if (shared->text[at] == '\n') shared->line_starts.push_back(at + 1);
    try {
        const std::size_t documents = Measurer(shared).measure();
        return {documents == 0 ? YAML::Node() : YAML::LoadAll(shared->text)[documents - 1], shared, 0};
    } catch (const YAML::Exception& error) {
        const std::string& text = shared->text;
        const auto at = std::uint32_t(std::clamp<std::ptrdiff_t>(error.mark.pos, 0, std::ssize(text)));
        const std::size_t start = std::string_view(text).substr(0, at).rfind('\n') + 1;
        const std::string_view line = std::string_view(text).substr(start, text.find('\n', at) - start);
        if (const std::size_t word = line.find("lambda"); word != std::string_view::npos && word > 0 &&
                                                          line[word - 1] == ' ' &&
                                                          line.find(':', word) != std::string_view::npos)
            fail_at({shared, std::uint32_t(start + word), std::uint32_t(start + word + 6)}, ErrorKind::Syntax, "{}",
                    unquoted_lambda);
        const char* advice = line.find('\t') != std::string_view::npos ? "; indent with spaces, not tabs"
                             : text.find("\xC2\xA0") != std::string::npos
                                 ? "; the file has no-break spaces, so retype them"
                             : line.find("lambda") != std::string_view::npos || line.find('[') != std::string_view::npos
                                 ? "; put a formula that has ': ', or that is inside { }, in quotes"
                                 : "";
        fail_at({shared, at, at + 1}, ErrorKind::Syntax, "this is not valid YAML: {}{}", error.msg, advice);
    }
}

expr::Span Yaml::span() const {
    const auto begin = std::uint32_t(std::max(offset_, 0));
    return {source_, begin, begin + std::uint32_t(*this && is_scalar() ? node_.Scalar().size() : 1)};
}

const std::string& Yaml::text() const {
    if (!*this || !is_scalar())
        refuse(ErrorKind::Type, "expected one word or line here{}", *this ? ", not a list or a map" : "");
    return node_.Scalar();
}

const std::string& Yaml::identifier() const {
    if (!expr::is_identifier(text()))
        refuse(ErrorKind::Name, "'{}' is not a name: use letters, digits and underscores", text());
    return text();
}

bool Yaml::flag() const {
    bool value = false;
    if (!YAML::convert<bool>::decode(node_, value)) refuse(ErrorKind::Type, "expected true or false");
    return value;
}

std::size_t Yaml::item_count() const {
    if (!*this) return 0;
    if (!is_scalar() && !is_sequence()) refuse(ErrorKind::Type, "expected a list here");
    return is_scalar() ? 1 : node_.size();
}

Yaml Yaml::item(std::size_t position) const { return is_scalar() ? *this : Yaml(node_[position], source_, offset_); }

std::vector<Yaml> Yaml::items() const {
    std::vector<Yaml> items;
    for (std::size_t position = 0, count = item_count(); position < count; ++position) items.push_back(item(position));
    return items;
}

Yaml::Entries Yaml::entries() const {
    if (!*this) return {};
    if (!is_map()) refuse(ErrorKind::Type, "expected `name: value` pairs here");
    Entries entries;
    std::set<std::string> seen;
    for (const auto& entry : node_) {
        const Yaml key(entry.first, source_, offset_);
        if (!seen.insert(key.text()).second) key.refuse(ErrorKind::Syntax, "'{}' is given twice", key.text());
        entries.emplace_back(key, Yaml(entry.second, source_, key.offset_));
    }
    return entries;
}

Yaml Yaml::operator[](std::string_view key) const {
    for (const auto& [name, value] : entries())
        if (name.text() == key) return value;
    return {YAML::Node(), source_, offset_};
}

Yaml Yaml::required(std::string_view key) const {
    Yaml value = (*this)[key];
    if (!value) value.refuse(ErrorKind::Value, "'{}' is missing", key);
    return value;
}

void Yaml::allow(const std::vector<std::string>& keys) const {
    for (const auto& [key, value] : entries()) key.require_among(keys);
}

void Yaml::require_among(const std::vector<std::string>& keys) const {
    if (std::ranges::count(keys, text()) == 0)
        refuse(ErrorKind::Name, "unknown key '{}'{}", text(), expr::suggest_or_list(text(), keys));
}

void Yaml::refuse_unquoted_lambda() const {
    if (*this && is_sequence())
        for (const Yaml& item : items()) item.refuse_unquoted_lambda();
    const auto refuse_if = [](const Yaml& node, bool is_cut) {
        if (is_cut && (node.text().starts_with("lambda ") || node.text() == "lambda"))
            node.refuse(ErrorKind::Syntax, "{}", unquoted_lambda);
    };
    if (*this && is_scalar())
        refuse_if(*this, text() != "lambda" && text().find(':') == std::string::npos && node_.Tag() != "!");
    for (const auto& [key, value] : *this&& is_map() ? entries() : Entries{}) refuse_if(key, key.text() != "lambda");
}

void Yaml::require_version(std::string_view key, int version) const {
    const Yaml given = (*this)[key];
    if (!given)
        refuse(ErrorKind::Value, "the file must have the line '{}: {}', the version of its format", key, version);
    if (given.text() != std::to_string(version))
        given.refuse(ErrorKind::Value, "this kiln reads format version {}, not {}", version, given.text());
}

std::string Yaml::formula_text() const {
    if (!*this) return "None";
    if (is_scalar()) return text() == "true" ? "True" : text() == "false" ? "False" : text();
    std::vector<std::string> parts;
    if (is_sequence())
        for (const Yaml& item : items()) parts.push_back(item.formula_text());
    else
        for (const auto& [key, value] : entries())
            parts.push_back(json_string(key.text()) + ": " + value.formula_text());
    return (is_sequence() ? "[" : "{") + expr::join(parts) + (is_sequence() ? "]" : "}");
}

expr::Source Yaml::formula() const {
    const std::string_view file = source_->text;
    std::size_t start = std::min<std::size_t>(span().begin, file.size());
    if (start < file.size() && (file[start] == '"' || file[start] == '\''))
        ++start;
    else if (start < file.size() && (file[start] == '|' || file[start] == '>'))
        start = std::min(file.find_first_not_of(" \r\n", file.find('\n', start)), file.size());
    const auto line = std::ranges::upper_bound(source_->line_starts, start) - 1;
    return {source_->name, formula_text(), source_->line + int(line - source_->line_starts.begin()),
            int(start - *line) + 1};
}

Value Yaml::plain_value(const std::function<Value(const Yaml&)>& read_text) const {
    if (!*this) return nullptr;
    if (is_sequence()) {
        Values values;
        for (const Yaml& item : items()) values.push_back(item.plain_value(read_text));
        return make_list(std::move(values));
    }
    if (is_map()) {
        Fields fields;
        for (const auto& [key, value] : entries()) fields.emplace_back(key.text(), value.plain_value(read_text));
        return make_record(std::move(fields));
    }
    // A quoted scalar has the tag "!".
    const auto as_text = [&] { return read_text ? read_text(*this) : make_string(text()); };
    if (node_.Tag() == "!") return as_text();
    const Value number = number_spelled(text());
    return number ? number : as_text();
}

Value number_spelled(const std::string& text) {
    if (const auto integer = whole_text_as<std::int64_t>(text)) return make_int(*integer);
    if (const auto real = whole_text_as<double>(text)) return make_float(*real);
    return text == "true" || text == "false" ? make_bool(text == "true") : nullptr;
}

}  // namespace kiln::runtime

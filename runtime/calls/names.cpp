#include "runtime/calls/names.hpp"

#include <algorithm>
#include <map>

#include "expr/limits.hpp"
#include "expr/trace/vocabulary.hpp"

namespace kiln::runtime {
namespace {

// What a free name may stand for, in the order that the tracer tries them.
std::vector<std::string> spellings(const expr::FreeName& name) {
    if (name.path.size() == 1) return name.path;
    return {name.path[0] + "." + name.path[1], name.path[0]};
}

std::pair<std::string, Value> find_registered(const expr::FreeName& name, const Vocabulary& vocabulary) {
    if (expr::qualified_name(name.path)) return {};
    for (const std::string& spelling : spellings(name))
        if (Value found = vocabulary.find(spelling)) return {spelling, std::move(found)};
    return {};
}

// A null entry of `frozen` is a function that is being frozen.
Value freeze(const Value& function, const Vocabulary& vocabulary, std::map<std::string, Value>& frozen, int depth) {
    if (depth > expr::max_nesting) fail(ErrorKind::Limit, "functions are past the limit of nesting 200 deep");
    if (!function->text.empty()) check_names(*function, vocabulary);
    Fields captures = fields_of(function);
    std::vector<std::string> captured = function->names;
    for (const expr::FreeName& name : expr::free_names(*function->formula->program)) {
        if (is_among(name, captured)) continue;
        const auto [spelling, found] = find_registered(name, vocabulary);
        if (!found) continue;
        const auto [entry, fresh] = frozen.try_emplace(spelling);
        if (fresh) entry->second = freeze(found, vocabulary, frozen, depth + 1);
        if (!entry->second)
            fail_at(name.span, ErrorKind::Syntax, "{}() calls itself; recursion is not supported, use a loop",
                    spelling);
        captures.emplace_back(spelling, entry->second);
        captured.push_back(spelling);
    }
    return make_function(function->formula, function->text, std::move(captures));
}

}  // namespace

bool is_among(const expr::FreeName& name, const std::vector<std::string>& names) {
    return std::ranges::any_of(spellings(name),
                               [&](const std::string& spelling) { return std::ranges::count(names, spelling) > 0; });
}

bool is_built_in(const expr::FreeName& name) {
    const auto qualified = expr::qualified_name(name.path);
    return expr::is_built_in(qualified ? qualified->word : name.path[0]);
}

void check_name(const expr::FreeName& name, const kiln_value& function, const Vocabulary& vocabulary,
                const std::vector<std::string>& given) {
    if (is_built_in(name) || is_among(name, given) || is_among(name, function.names) ||
        find_registered(name, vocabulary).second)
        return;
    std::vector<std::string> known = expr::built_in_names();
    if (const auto qualified = expr::qualified_name(name.path))
        fail_at(name.span, ErrorKind::Name, "unknown name '{}'{}", expr::join(name.path, "."),
                expr::suggest(qualified->word, known));
    const std::vector<std::string> registered = vocabulary.names();
    for (const auto* more : {&registered, &function.names, &given})
        known.insert(known.begin(), more->begin(), more->end());
    known.insert(known.begin(), name.nearby->begin(), name.nearby->end());
    const auto in_same_plugin = [&](const std::string& other) { return other.starts_with(name.path[0] + "."); };
    const std::string unknown = std::ranges::any_of(registered, in_same_plugin) ? spellings(name)[0] : name.path[0];
    fail_at(name.span, ErrorKind::Name, "unknown name '{}'{}", unknown, expr::suggest(unknown, known));
}

void check_names(const kiln_value& function, const Vocabulary& vocabulary, const std::vector<std::string>& given) {
    const std::set<std::string_view> captured(function.names.begin(), function.names.end());
    for (const expr::FreeName& name : expr::free_names(*function.formula->program))
        if (!captured.contains(name.path[0])) check_name(name, function, vocabulary, given);
}

Value freeze(const Value& function, const Vocabulary& vocabulary) {
    std::map<std::string, Value> frozen;
    return freeze(function, vocabulary, frozen, 0);
}

Value bind_names(const Value& function, const Vocabulary& vocabulary) {
    if (kind_of(function) != KILN_KIND_FUNCTION) fail(ErrorKind::Type, "{} is not a function", describe(function));
    check_names(*function, vocabulary);
    const Value frozen = freeze(function, vocabulary);
    const expr::Program& program = *frozen->formula->program;
    if (!program.statements.empty()) return frozen;
    const auto named = std::ranges::find(frozen->names, expr::join(expr::dotted_path(program.result), "."));
    const Value meant = named == frozen->names.end() ? nullptr : frozen->items[named - frozen->names.begin()];
    return kind_of(meant) == KILN_KIND_FUNCTION ? meant : frozen;
}

}  // namespace kiln::runtime

#include "runtime/registry.hpp"

#include <algorithm>
#include <set>

#include "expr/syntax/lexer.hpp"
#include "expr/trace/vocabulary.hpp"

namespace kiln::runtime {

void check_new_name(const std::string& name, bool may_be_built_in) {
    if (!expr::is_identifier(name))
        fail(ErrorKind::Name, "'{}' is not a name: use letters, digits and underscores", name);
    if (expr::is_built_in(name) && !may_be_built_in)
        fail(ErrorKind::Name, "'{}' is built in; give yours another name", name);
}

void Registry::define(const std::string& name, const Value& function, bool replaces_built_in) {
    check_new_name(name, replaces_built_in || !function);
    if (function && function->kind != KILN_KIND_FUNCTION)
        fail(ErrorKind::Type, "'{}' must be defined as a function, not {}", name, describe(function));
    const std::lock_guard lock(mutex_);
    function ? void(definitions_[name] = function) : void(definitions_.erase(name));
    ++changes_;
}

bool Registry::allows(const std::string& name) const {
    const auto matches = [&](const std::string& entry) {
        return entry == "*" || entry == name || name.starts_with(entry + ".");
    };
    return std::ranges::any_of(allowed_, matches);
}

Value Registry::find(const std::string& name) {
    {
        const std::lock_guard lock(mutex_);
        if (const auto found = definitions_.find(name); found != definitions_.end()) return found->second;
    }
    if (!host_) return name.find('.') != std::string::npos ? plugins_.function(name) : nullptr;
    // What the host's function calls is the host's affair, whatever the scope defines or is allowed.
    const Value found = allows(name) ? host_->find(name) : nullptr;
    return found ? freeze(found, host_->vocabulary()) : nullptr;
}

std::vector<std::string> Registry::names() {
    std::set<std::string> all;
    for (const std::string& name : host_ ? host_->names() : plugins_.function_names())
        if (allows(name)) all.insert(name);
    const std::lock_guard lock(mutex_);
    for (const auto& [name, function] : definitions_) all.insert(name);
    return {all.begin(), all.end()};
}

Vocabulary Registry::vocabulary() {
    const auto version = [this] {
        std::uint64_t total = plugins_.changes;
        for (const Registry* level = this; level; level = level->host_) total += level->changes_;
        return total;
    };
    return {[this](const std::string& name) { return find(name); }, [this] { return names(); }, version};
}

Value describe_function(const Value& function) {
    if (kind_of(function) != KILN_KIND_FUNCTION) fail(ErrorKind::Type, "{} is not a function", describe(function));
    const expr::Program& program = *function->formula->program;
    const expr::Definition* definition = program.result.definition.get();
    for (const expr::Statement& statement : program.statements)
        if (statement.value.definition && !statement.targets.empty() && statement.targets[0].text == function->text)
            definition = statement.value.definition.get();
    std::vector<std::string> parameters, optional;
    for (std::size_t i = 0; definition && i < definition->parameters.size(); ++i) {
        const expr::Parameter& parameter = definition->parameters[i];
        if (parameter.name.starts_with('$')) continue;
        parameters.push_back(parameter.name);
        if (parameter.fallback.kind != expr::Expression::Kind::Missing) optional.push_back(parameter.name);
    }
    if (!definition)
        for (const expr::FreeName& name : expr::free_names(program))
            if (!is_built_in(name) && !is_among(name, function->names) &&
                std::ranges::count(parameters, name.path[0]) == 0)
                parameters.push_back(name.path[0]);
    return make_record({{"parameters", make_strings(parameters)},
                        {"optional", make_strings(optional)},
                        {"source", make_string(program.source->text)},
                        {"entry", make_string(function->text)}});
}

}  // namespace kiln::runtime

#include "expr/syntax/names.hpp"

#include <algorithm>

namespace kiln::expr {
namespace {

using Form = Expression::Kind;
using Names = std::set<std::string>;

void add_target_names(const Expression& target, Names& names) {
    if (target.kind == Form::Name) {
        names.insert(target.text);
    } else if (target.kind == Form::Subscript || target.kind == Form::Attribute) {
        add_target_names(target.children[0], names);
    } else {
        for (const Expression& part : target.children) add_target_names(part, names);
    }
}

void add_assigned(std::span<const Statement> block, Names& names) {
    for (const Statement& statement : block) {
        for (const Expression& target : statement.targets) add_target_names(target, names);
        add_assigned(statement.body, names);
        add_assigned(statement.otherwise, names);
    }
}

struct FreeNameFinder {
    void visit(const Block& block) {
        for (const Statement& statement : block) {
            for (const Expression& target : statement.targets) visit(target);
            visit(statement.value);
            visit(statement.body);
            visit(statement.otherwise);
        }
    }

    void visit(const Expression& expression) {
        if (expression.kind == Form::Lambda) return visit(*expression.definition);
        std::vector<std::string> path = dotted_path(expression);
        if (path.empty()) {
            for (const Expression& child : expression.children) visit(child);
        } else if (std::ranges::none_of(scopes, [&](const auto& scope) { return scope->contains(path[0]); })) {
            if (seen.insert(path).second) found.push_back({std::move(path), expression.span, scopes.back()});
        }
    }

    void visit(const Definition& definition) {
        Names locals = assigned_names(definition.body);
        for (const Parameter& parameter : definition.parameters) {
            visit(parameter.fallback);
            locals.insert(parameter.name);
        }
        scopes.push_back(std::make_shared<const Names>(std::move(locals)));
        visit(definition.body);
        scopes.pop_back();
    }

    std::vector<std::shared_ptr<const Names>> scopes;
    std::vector<FreeName> found = {};
    std::set<std::vector<std::string>> seen = {};
};

}  // namespace

std::vector<FreeName> free_names(const Program& program) {
    std::call_once(program.memo.found, [&] {
        FreeNameFinder finder{.scopes = {std::make_shared<const Names>(assigned_names(program.statements))}};
        finder.visit(program.statements);
        finder.visit(program.result);
        program.memo.names = std::make_shared<const std::vector<FreeName>>(std::move(finder.found));
    });
    return *program.memo.names;
}

Names assigned_names(std::span<const Statement> block) {
    Names names;
    add_assigned(block, names);
    return names;
}

std::vector<std::string> dotted_path(const Expression& expression) {
    if (expression.kind == Form::Name) return {expression.text};
    if (expression.kind != Form::Attribute) return {};
    std::vector<std::string> path = dotted_path(expression.children[0]);
    if (!path.empty()) path.push_back(expression.text);
    return path;
}

}  // namespace kiln::expr

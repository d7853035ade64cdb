#include "expr/ops.hpp"

#include <array>
#include <map>
#include <sstream>

namespace kiln::expr {
namespace {

constexpr std::array rows{
#define KILN_OP(id, names, arity, kinds, result, cost, partials, ...) \
    OpRow{names, arity, kinds, ResultRule::result, cost, partials, #__VA_ARGS__},
#include "expr/ops.def"
#undef KILN_OP
};

constexpr std::array other_names{"cast",     "where",      "guarded", "mark",    "check",       "constant", "size",
                                 "argument", "input",      "table",   "arange",  "lane",        "random",   "view",
                                 "reshape",  "gather",     "reduce",  "scan",    "concatenate", "update",   "scatter",
                                 "routine",  "raw kernel", "loop",    "carried", "counter",     "result"};
static_assert(rows.size() + other_names.size() == static_cast<std::size_t>(Op::Result) + 1);

const auto& ops_by_name() {
    static const auto table = [] {
        std::map<std::string, Op, std::less<>> names;
        for (std::size_t i = 0; i < rows.size(); ++i) {
            std::istringstream words{std::string(rows[i].names)};
            for (std::string word; words >> word;) names.emplace(word, static_cast<Op>(i));
        }
        return names;
    }();
    return table;
}

}  // namespace

const OpRow& row_of(Op op) { return rows.at(static_cast<std::size_t>(op)); }

std::optional<Op> op_named(std::string_view name) {
    const auto found = ops_by_name().find(name);
    if (found == ops_by_name().end()) return std::nullopt;
    return found->second;
}

std::vector<std::string> op_names() {
    std::vector<std::string> names;
    for (const auto& [name, op] : ops_by_name()) names.push_back(name);
    return names;
}

std::string_view name_of(Op op) {
    if (!in_table(op)) return other_names.at(static_cast<std::size_t>(op) - rows.size());
    std::string_view names = row_of(op).names;
    if (names.starts_with('_')) names.remove_prefix(1);
    return names.substr(0, names.find(' '));
}

std::string_view name_of(Reduction reduction) {
    return std::array{"sum", "prod", "min", "max", "argmin", "argmax"}.at(static_cast<std::size_t>(reduction));
}

Op combiner_of(Reduction reduction) {
    return std::array{Op::Add, Op::Multiply, Op::Minimum, Op::Maximum}.at(static_cast<std::size_t>(reduction));
}

}  // namespace kiln::expr

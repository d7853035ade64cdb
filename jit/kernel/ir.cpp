#include "jit/kernel/ir.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace kiln::jit {
namespace {

using Kind = Value::Kind;

// Leaves room for a loop's last step past its end.
constexpr double largest_narrow_index = 0x1p31 - 0x1p22;
constexpr const char* lane_code = "lane(l, $0)";

}  // namespace

Affine& Affine::add(const Affine& other, std::int64_t factor) {
    constant += other.constant * factor;
    for (const auto& [id, coefficient] : other.terms)
        if ((terms[id] += coefficient * factor) == 0) terms.erase(id);
    return *this;
}

Affine flatten(const Index& index, const Shape& strides, std::int64_t offset) {
    Affine flat{offset};
    for (std::size_t axis = 0; axis < index.size(); ++axis) flat.add(index[axis], strides[axis]);
    return flat;
}

void Ir::inherit(Value& value, Id operand) const {
    const Value& from = values[operand];
    value.scope = deeper(value.scope, from.scope);
    value.wave = std::max(value.wave, from.wave);
    if (value.kind == Kind::Collective) return;
    value.spread = std::max(value.spread, from.spread);
    if (value.left == no_value) value.left = from.left;
}

void Ir::allow(double magnitude) { wide |= magnitude > largest_narrow_index; }

Id Ir::add(Value value) {
    for (const Id operand : value.operands) inherit(value, operand);
    const Id id = Id(values.size());
    if (value.kind != Kind::Parameter) {
        const auto [found, fresh] =
            interned_.try_emplace({value.kind, value.scope, value.type, value.code, value.operands}, id);
        if (!fresh) return found->second;
    }
    values.push_back(std::move(value));
    return id;
}

Id Ir::expression(std::string type, std::string code, std::vector<Id> operands, double cost) {
    return add({.type = std::move(type), .code = std::move(code), .operands = std::move(operands), .cost = cost});
}

Id Ir::literal(std::string type, std::string code) {
    return add({.kind = Kind::Literal, .type = std::move(type), .code = std::move(code), .cost = 0});
}

Id Ir::parameter(std::string type, Argument argument) {
    return add({.kind = Kind::Parameter, .type = std::move(type), .cost = 0, .argument = argument});
}

Id Ir::size(std::int64_t value, bool always_parameter) {
    allow(std::abs(double(value)));
    if (std::abs(value) <= largest_literal && !always_parameter) return literal("idx", fmt::format("idx({})", value));
    return parameter("idx", {Argument::Kind::Integer, value});
}

Id Ir::index_value(std::string code, std::vector<Id> operands, std::int64_t limit, std::int64_t multiple,
                   Spread spread) {
    allow(double(limit));
    return add({.type = "idx",
                .code = std::move(code),
                .operands = std::move(operands),
                .spread = spread,
                .limit = limit,
                .multiple = multiple});
}

int Ir::add_loop(int parent, Id begin, Id end, std::int64_t step, std::int64_t limit, double trips) {
    allow(double(limit));
    const int loop = int(scopes.size());
    scopes.push_back({.parent = parent,
                      .depth = scopes[parent].depth + 1,
                      .counter = Id(values.size()),
                      .begin = begin,
                      .end = end,
                      .step = step,
                      .trips = scopes[parent].trips * trips});
    values.push_back({.kind = Kind::Counter,
                      .type = "idx",
                      .operands = {begin, end},
                      .spread = values[begin].spread,
                      .scope = loop,
                      .limit = limit,
                      .multiple = std::gcd(step, values[begin].multiple)});
    return loop;
}

Id Ir::variable(int loop, std::string type, Id start, Spread spread, Id left) {
    values.push_back({.kind = Kind::Variable,
                      .type = std::move(type),
                      .operands = {start, scopes[loop].counter},
                      .spread = spread,
                      .scope = loop,
                      .left = left,
                      .wave = values[start].wave});
    return Id(values.size()) - 1;
}

void Ir::set_next(Id variable, Id next) {
    // A copy, so that variables can be assigned one after another even if they swap.
    const Value& target = values[variable];
    next = add({.type = target.type,
                .code = "$0",
                .operands = {next},
                .spread = target.spread,
                .scope = target.scope,
                .cost = 0});
    values[variable].operands.insert(values[variable].operands.begin() + 1, next);
}

Id Ir::final_value(Id variable, int wave) {
    const Value& inside = values[variable];
    values.push_back({.kind = Kind::Final,
                      .type = inside.type,
                      .operands = {variable},
                      .spread = inside.spread,
                      .scope = scopes[inside.scope].parent,
                      .cost = 0,
                      .left = inside.left,
                      .wave = wave});
    return Id(values.size()) - 1;
}

Affine Ir::lanes_from(const Affine& first, Id end, std::int64_t limit) {
    const Id left =
        add({.type = "idx", .code = "$0 - $1", .operands = {end, value_of(first)}, .spread = Spread::Thread});
    const Id lane = add({.type = "idx",
                         .code = lane_code,
                         .operands = {left},
                         .spread = Spread::Lane,
                         .left = left,
                         .limit = std::min(limit, layout.tile())});
    return Affine::of(lane).add(first);
}

Id Ir::is_real(Id left) {
    if (left == no_value) return literal("bool", "true");
    return add(
        {.type = "bool", .code = "lane_offset(l) < $0", .operands = {left}, .spread = Spread::Lane, .left = left});
}

Id Ir::value_of(const Affine& affine) {
    if (affine.constant == 0 && affine.terms.size() == 1 && affine.terms.begin()->second == 1)
        return affine.terms.begin()->first;
    if (const auto found = sums_.find(affine); found != sums_.end()) return found->second;
    if (affine.terms.empty()) return sums_[affine] = size(affine.constant);
    double magnitude = std::abs(double(affine.constant));
    for (const auto& [id, coefficient] : affine.terms)
        magnitude += std::abs(double(coefficient)) * double(values[id].limit);
    allow(magnitude);

    // The term that changes most often is added last, so that the rest is hoisted and shared.
    Affine rest = affine;
    const auto last = *std::ranges::max_element(affine.terms, {}, [this](const auto& term) {
        return std::tuple(values[term.first].spread == Spread::Lane, scopes[values[term.first].scope].depth,
                          term.first);
    });
    Id sum = no_value;
    if (affine.constant != 0) {
        rest.constant = 0;
        sum = expression("idx", "$0 + $1", {value_of(rest), size(affine.constant)});
    } else {
        rest.terms.erase(last.first);
        sum = last.second == 1 ? last.first : expression("idx", "$0 * $1", {last.first, size(last.second)});
        if (!rest.terms.empty()) sum = expression("idx", "$0 + $1", {value_of(rest), sum});
    }
    return sums_[affine] = sum;
}

bool Ir::is_multiple(const Affine& affine, std::int64_t of) const {
    return affine.constant % of == 0 && std::ranges::all_of(affine.terms, [&](const auto& term) {
               return term.second * values[term.first].multiple % of == 0;
           });
}

std::optional<std::pair<Affine, Id>> Ir::as_packed(const Affine& address) const {
    std::optional<std::pair<Affine, Id>> packed;
    for (const auto& [id, coefficient] : address.terms) {
        if (values[id].spread != Spread::Lane) continue;
        if (packed || coefficient != 1 || values[id].code != lane_code) return std::nullopt;
        packed.emplace(address, values[id].left);
        packed->first.terms.erase(id);
    }
    return packed;
}

// The dividend is never negative.
Affine Ir::quotient(const Affine& dividend, std::int64_t divisor) {
    if (divisor == 1) return dividend;
    Affine exact{dividend.constant / divisor};
    double lowest = double(dividend.constant % divisor), highest = lowest, largest = double(dividend.constant);
    for (const auto& [id, coefficient] : dividend.terms) {
        const double reach = double(coefficient) * double(values[id].limit - 1);
        largest += std::max(reach, 0.0);
        if (coefficient % divisor == 0)
            exact.terms[id] = coefficient / divisor;
        else
            (reach < 0 ? lowest : highest) += reach;
    }
    if (lowest >= 0 && highest < double(divisor) && (!exact.terms.empty() || dividend.terms.empty())) return exact;

    // An aligned pack does not straddle a multiple of its length.
    if (const auto packed = as_packed(dividend); packed && layout.packs == 1 && !layout.has_idle_threads &&
                                                 divisor % layout.pack == 0 && is_multiple(packed->first, layout.pack))
        return quotient(packed->first, divisor);

    const auto [found, fresh] = quotients_.try_emplace({dividend, divisor}, no_value);
    if (!fresh) return Affine::of(found->second);
    const auto limit = std::int64_t(largest / double(divisor)) + 1;
    const Id top = value_of(dividend), bottom = size(divisor);
    if (values[bottom].kind == Kind::Literal) {
        found->second = index_value("idx(Wrap<idx>($0) / Wrap<idx>($1))", {top, bottom}, limit);
    } else {
        // Exact for dividends below 2^31 (Granlund and Montgomery, 1994).
        const int shift = std::min(31 + int(std::bit_width(std::uint64_t(divisor - 1))), 62);
        const Id factor =
            parameter("u32", {Argument::Kind::Integer, expr::ceil_div(std::int64_t{1} << shift, divisor)});
        found->second = index_value("divide($0, $1, $2, $3)", {top, bottom, factor, size(shift, true)}, limit);
    }
    values[found->second].cost = 4;
    return Affine::of(found->second);
}

// Each axis is a difference of quotients. Multiplied by dense strides they cancel, which is how dimensions collapse.
Index Ir::unflatten(const Affine& flat, const Shape& shape) {
    Index index(shape.size());
    const Shape strides = expr::dense_strides(shape);
    Affine outer;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == 1) continue;
        const Affine inner = quotient(flat, strides[axis]);
        index[axis] = Affine(inner).add(outer, -shape[axis]);
        outer = inner;
    }
    return index;
}

Value Ir::context_of(const Index& index) const {
    Value context;
    for (const Affine& axis : index)
        for (const auto& term : axis.terms) inherit(context, term.first);
    return context;
}

std::vector<bool> Ir::live_values() const {
    std::vector<bool> live(values.size());
    std::vector<Id> pending;
    for (Id id = 0; id < std::ssize(values); ++id)
        if (values[id].is_effect()) pending.push_back(id);
    while (!pending.empty()) {
        const Id id = pending.back();
        pending.pop_back();
        if (id == no_value || live[id]) continue;
        live[id] = true;
        const Scope& scope = scopes[values[id].scope];
        pending.insert(pending.end(), values[id].operands.begin(), values[id].operands.end());
        pending.insert(pending.end(), {scope.counter, scope.fault});
        if (values[id].kind == Kind::Counter) pending.insert(pending.end(), scope.alive.begin(), scope.alive.end());
    }
    return live;
}

}  // namespace kiln::jit

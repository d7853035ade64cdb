#pragma once

#include <array>
#include <deque>
#include <functional>
#include <optional>
#include <set>
#include <utility>

#include "expr/graph/build.hpp"
#include "expr/machine.hpp"
#include "expr/trace/term.hpp"

namespace kiln::expr {

// Thrown when typing cannot go on without the value of a scalar that a device computes. The caller computes it and
// traces again with the answer; nodes up to this one then get the same ids.
struct NeedsValue {
    NodeRef node;
};

struct TraceOptions {
    // The dtype of generators and float lists.
    DType float_dtype = DType::F64;
    // uint64 scalars that key random draws.
    NodeRef seed = nullptr;
    NodeRef stream = nullptr;
    // Finds a registered function by its name, which may have a dot in it.
    std::function<std::optional<Term>(const std::string&)> registered = {};
    // By node id.
    std::map<std::uint32_t, Scalar> answers = {};
    // Asked only when it matters, since finding out may load a compiler.
    std::function<Machine()> machine = [] { return Machine{}; };
};

// Runs a formula on terms, and so builds its typed graph. Calls are inlined. Both sides of a condition that the host
// cannot decide are traced, under a mask, and their variables are merged by selects.
class Tracer {
public:
    Tracer(Graph& graph, TraceOptions options);

    // Runs a program's top level. Gives its function `entry` or, if that is empty, its closing expression.
    Term instantiate(const Program& program, std::string_view entry, Variables captures);
    Term call(const Term& function, Arguments arguments);
    // Turns lists into arrays, and refuses what a call cannot return.
    Term as_result(const Term& term);

    // The scalars, made from the call's arguments, whose values decided a shape or a branch.
    const Nodes& assumptions() const { return assumptions_; }

    // What follows serves the primitives.
    Graph& graph() { return graph_; }
    DType float_dtype() const { return options_.float_dtype; }
    Machine machine() const { return options_.machine(); }
    bool is_transforming() const { return transforms_ > 0; }
    std::int64_t fresh_identity() { return ++identities_; }
    Term call_built_in(const std::string& name, Terms arguments) {
        return call(built_in(name), {std::move(arguments)});
    }
    Term stop_gradient(const Term& term);
    NodeRef as_array(const Term& term);
    // The value of a scalar that shapes or branches depend on.
    Scalar known(NodeRef node);
    std::int64_t as_integer(const Term& term);
    // An integer, or a sequence of them.
    Shape as_integers(const Term& term);
    Term shape_of(NodeRef node);
    NodeRef where(NodeRef condition, NodeRef chosen, NodeRef otherwise);
    // `value`, but an error where `fault` holds on the side of a condition that is taken.
    NodeRef check(NodeRef value, NodeRef fault, ErrorKind kind, std::string message, Nodes numbers = {});
    // Whether `condition` holds for any element on the side of a condition that is taken.
    NodeRef holds_anywhere(NodeRef condition);
    NodeRef draw(DType dtype, std::optional<Shape> shape, const Term& stream, const Term& offset);
    // `array` after array[key] = values, or after np.add.at.
    NodeRef put(NodeRef array, const Term& key, NodeRef values, bool adds);

private:
    // Counts a step of work and a level of recursion against their limits.
    class Descent {
    public:
        explicit Descent(Tracer& tracer);
        Descent(const Descent&) = delete;
        ~Descent() { --tracer_.depth_; }

    private:
        Tracer& tracer_;
    };

    // Sets a member for the length of a scope.
    template <class T>
    class Setting {
    public:
        Setting(T& member, T value) : member_(member), before_(std::exchange(member, std::move(value))) {}
        Setting(const Setting&) = delete;
        ~Setting() { member_ = std::move(before_); }

    private:
        T& member_;
        T before_;
    };

    // Thrown when a loop's body needs the value of something that changes with the loop.
    struct NeedsUnrolling {
        std::uint32_t loops;
    };

    class Transform;
    struct Selection;
    struct LoopTrace;
    using Action = std::function<void()>;
    using Names = std::set<std::string>;
    using Reads = std::map<std::string_view, int>;

    // One subscript or field of an assignment's target. A path has those of a target, from its name on.
    struct Part {
        const Expression* target;
        Term container, key;
    };
    using Path = std::vector<Part>;

    struct Frame {
        const Closure* closure;
        const Frame* caller;
        // How often its body reads each name, once a loop has asked.
        std::optional<Reads> reads = {};
    };

    // calls.cpp
    Term look_up(const Expression& expression, const std::vector<std::string>& path);
    Term built_in(const std::string& name);
    Term make_closure(const std::shared_ptr<const Definition>& definition);
    Term call_closure(const Closure& closure, Arguments arguments);
    Term call_op(Op op, const Terms& arguments);
    Term evaluate_call(const Expression& expression);

    // expressions.cpp
    Term evaluate(const Expression& expression);
    Term evaluate_form(const Expression& expression);
    Terms evaluate_items(const std::vector<Expression>& expressions);
    Term evaluate_record(const Expression& expression);
    Term evaluate_comparison(const Expression& expression);
    Term evaluate_logical(const Expression& expression);
    Term attribute(const Term& term, const std::string& name);
    Terms unpack(const Term& term);
    void append(Terms& items, const Terms& more);
    NodeRef stack_items(const Term& sequence);

    // operators.cpp
    Term unary(std::string_view symbol, const Term& operand);
    Term binary(std::string_view symbol, const Term& left, const Term& right);
    NodeRef compare(std::string_view symbol, const Term& left, const Term& right);
    NodeRef power(NodeRef base, NodeRef exponent);
    NodeRef unless_overflowing(NodeRef result, Op op, NodeRef a, NodeRef b);
    NodeRef truth_of(const Term& term);

    // indexing.cpp
    Term subscript(const Term& term, const Term& key);
    Term with_subscript(const Term& term, const Term& key, const Term& value);
    Terms index_items(NodeRef array, const Term& key);
    Selection select_part(NodeRef array, const Term& key);
    NodeRef pick(NodeRef array, const Selection& selection);
    std::array<std::int64_t, 3> slice_bounds(const Term& slice, std::int64_t length);

    // conditions.cpp
    std::optional<bool> decide(NodeRef condition);
    void under(NodeRef condition, const Action& action);
    void on_side(NodeRef condition, bool holds, const Action& action);
    Term choose(NodeRef condition, const std::function<Term()>& chosen, const std::function<Term()>& otherwise);
    void branch(NodeRef condition, const std::function<Names()>& assigned, const Action& chosen,
                const Action& otherwise);
    Term merge(NodeRef condition, const Term& chosen, const Term& otherwise);
    Term mark_conditional(const Term& term);
    NodeRef mask_for(const Shape& shape);
    NodeRef first_mask(NodeRef subject) const;

    // statements.cpp
    void run(std::span<const Statement> block);
    void run(const Statement& statement);
    Path path_to(const Expression& target);
    Term read(const Part& part);
    void write(const Path& path, Term value);
    void assign(const Expression& target, const Term& value);
    void augment(const Statement& statement);
    NodeRef exit_flag(const Variables& variables, std::string_view name);
    NodeRef has_exited(const Variables& variables);
    void unless_exited(const std::function<Names()>& assigned, const Action& action);
    // Conditions and loops copy only the names that they assign and the flags, and so cost the same in any scope.
    Variables snapshot(const Names& assigned);
    void restore(const Names& assigned, const Variables& earlier);

    // loops.cpp
    void run_loop(const Statement& statement);
    void repeat(const Statement& statement, const Term& range);
    bool run_iteration(const Statement& statement, const Term* item, std::int64_t number);
    void unroll(const Statement& statement, const Term& items);
    void peel(const Statement& statement, const Term& range);
    bool is_read_outside(LoopTrace& loop, const std::string& name);
    bool roll(const Statement& statement, const Term& range);
    bool trace_iteration(LoopTrace& loop);
    bool is_measured(const LoopTrace& loop, NodeRef carried);
    bool settle(LoopTrace& loop, const std::string& name, const Term& next, const Nodes& reads);
    NodeRef trip_count(const Term& range);
    NodeRef range_item(const Term& range, NodeRef position);

    // transforms.cpp
    Term call_transform(const Terms& settings, Arguments arguments);

    Variables& variables() { return scope_->variables; }

    Graph& graph_;
    TraceOptions options_;
    Nodes assumptions_;
    Variables built_ins_;
    Variables registered_;
    std::deque<Scope> scopes_;
    Scope* scope_ = nullptr;
    Frame* frame_ = nullptr;
    // Whether the statements being run are a program's own, and no function's.
    bool is_top_level_ = true;
    // The user's text being evaluated, for errors that kernels find.
    const Span* place_ = nullptr;

    // True where the statements being traced take effect.
    NodeRef mask_;
    // For the mask of a loop's whole body, the mask of its first iteration.
    std::map<NodeRef, NodeRef> first_masks_;
    std::int64_t region_ = 0;
    // The region in which the running function was called. There its own names change for every element alike.
    std::int64_t callers_region_ = 0;
    // The counters of the enclosing loops, and the shape of the elements that loop on their own.
    Nodes counters_;
    Shape element_shape_;
    // Those counters, with the numbers of unrolled iterations among them.
    Nodes iterations_;
    // The numbers that change with a loop, and whose shapes were asked for.
    Nodes measured_numbers_;
    // A Lane of each open vmap, and how many transforms of any kind are open.
    Nodes lanes_;
    int transforms_ = 0;
    NodeRef stream_;
    std::int64_t draws_ = 0;

    std::int64_t identities_ = 0;
    int depth_ = 0;
};

// Control flow is kept in variables, under names that no formula can write, so that conditions and loops merge and
// carry it like any other. A flag that is absent is false.
inline constexpr const char* result_variable = "$result";
inline constexpr const char* returned_flag = "$returned";
inline constexpr const char* broke_flag = "$broke";
inline constexpr const char* continued_flag = "$continued";

// The text of a transformed function. Its items are the transform's name, the function, and two settings.
inline constexpr const char* transform_word = "$transformed";

// The functions that the standard library is built on.
bool is_primitive(std::string_view name);
Term call_primitive(Tracer& tracer, std::string_view name, const Terms& arguments);

}  // namespace kiln::expr

#pragma once

// The kernel IR: a graph of values in a tree of loops. Equal values are one value, and each lies in the outermost loop
// that its operands allow, so sharing and hoisting need no passes.
//
// A thread works on several elements at once, its lanes. A team is the threads that share a row; on a CPU it is one.

#include <map>
#include <optional>
#include <tuple>

#include "jit/plan.hpp"

namespace kiln::jit {

using Id = int;
inline constexpr Id no_value = -1;
// The number of the unit of work, from which all positions follow.
inline constexpr const char* unit_code = "idx(unit)";
// The code of a CPU's packed store that goes round the cache.
inline constexpr const char* streamed = "streamed";

// The widest group across which a value is the same.
enum class Spread : std::uint8_t { Team, Thread, Lane };

struct Value {
    enum class Kind : std::uint8_t {
        Literal,
        Parameter,
        Expression,
        Counter,     // Of the loop `scope`.
        Variable,    // Goes round the loop `scope`. operands: its start, its next value
        Final,       // A Variable, after its loop.
        PackedLoad,  // The lanes' neighbouring elements. operands: pointer, address, elements left. code: its manner
        Collective,  // Takes whole arrays of lanes. If it gives one, its code names that `$r`.
        // The rest are run for their effects.
        Statement,
        Ordered,      // Run lane after lane, for those where operand 0 holds.
        PackedStore,  // operands: pointer, address, elements left, value. code: its manner
    };

    Kind kind = Kind::Expression;
    std::string type = {};
    // `$0` stands for operand 0, and `l` for the lane.
    std::string code = {};
    std::vector<Id> operands = {};
    Spread spread = Spread::Team;
    int scope = 0;
    double cost = 1;

    // For a Lane value, how many elements are left from the thread's first. Lanes past the end repeat valid ones.
    Id left = no_value;
    // How many loops must have ended, one after another, before it is known.
    int wave = 0;
    // For an index: it lies in [0, limit) and is a multiple of this.
    std::int64_t limit = 0;
    std::int64_t multiple = 1;
    Argument argument = {};

    bool is_effect() const { return kind >= Kind::Statement; }
};

struct Scope {
    int parent = 0;
    int depth = 0;
    Id counter = no_value;
    Id begin = no_value;
    Id end = no_value;
    std::int64_t step = 1;
    // If there are any, the loop ends once none of them holds in any lane.
    std::vector<Id> alive = {};
    // The Fault, if the loop ends once that is set.
    Id fault = no_value;
    double trips = 1;
    // How many iterations of a short body a GPU writes out.
    int unrolling = 1;
};

// A thread's lanes are `packs` runs of `pack` neighbours; the threads of its team fill the gaps between runs.
struct Layout {
    int pack = 1;
    int packs = 1;
    int team = 1;
    int block = 1;
    // Every pack is whole or absent, so loads need no second path.
    bool whole_packs = false;
    // Threads past the end stay, to take part in what their team does.
    bool has_idle_threads = false;
    // The blocks that must fit on a multiprocessor, which limits their registers; or 0.
    int least_blocks = 0;
    // A GPU's kernel is so small, with one lane and no loop, that it may be stitched from pieces.
    bool is_straight = false;
    // A GPU's threads swap halves of packs of 32 bytes, so that each store fills whole sectors.
    bool stores_in_pairs = false;

    int lanes() const { return pack * packs; }
    std::int64_t tile() const { return std::int64_t{lanes()} * team; }
};

// An integer combination of index values.
struct Affine {
    std::int64_t constant = 0;
    std::map<Id, std::int64_t> terms = {};

    static Affine of(Id value) { return {0, {{value, 1}}}; }
    Affine& add(const Affine& other, std::int64_t factor = 1);
    auto operator<=>(const Affine&) const = default;
};
using Index = std::vector<Affine>;

Affine flatten(const Index& index, const Shape& strides, std::int64_t offset = 0);

class Ir {
public:
    explicit Ir(Layout layout) : layout(layout) {}

    const Value& operator[](Id id) const { return values[id]; }

    // Finds or adds a value; its scope and spread are at least those of its operands.
    Id add(Value value);
    Id expression(std::string type, std::string code, std::vector<Id> operands, double cost = 1);
    Id literal(std::string type, std::string code);
    Id parameter(std::string type, Argument argument);
    // Small sizes are spelled out, and others are parameters, so that one kernel serves many shapes.
    Id size(std::int64_t value, bool always_parameter = false);
    Id index_value(std::string code, std::vector<Id> operands, std::int64_t limit, std::int64_t multiple = 1,
                   Spread spread = Spread::Team);

    int add_loop(int parent, Id begin, Id end, std::int64_t step, std::int64_t limit, double trips);
    Id variable(int loop, std::string type, Id start, Spread spread, Id left = no_value);
    void set_next(Id variable, Id next);
    Id final_value(Id variable, int wave);

    // The positions `first` + lane, of which those from `end` on are not real.
    Affine lanes_from(const Affine& first, Id end, std::int64_t limit);
    Id is_real(Id left);
    Id value_of(const Affine& affine);
    Affine quotient(const Affine& dividend, std::int64_t divisor);
    Index unflatten(const Affine& flat, const Shape& shape);
    // If the lanes of `address` are neighbours, the address of the first, and how many are left.
    std::optional<std::pair<Affine, Id>> as_packed(const Affine& address) const;
    bool is_multiple(const Affine& affine, std::int64_t of) const;
    // A blank value with the scope, spread, lanes and wave that `index` gives to what depends on it.
    Value context_of(const Index& index) const;
    int deeper(int a, int b) const { return scopes[a].depth >= scopes[b].depth ? a : b; }

    // The values that the effects need.
    std::vector<bool> live_values() const;

    Layout layout;
    std::vector<Value> values;
    std::vector<Scope> scopes{Scope{}};
    // Whether some index needs 64 bits.
    bool wide = false;
    // Whether a GPU's launches take the units forwards and backwards in turn.
    bool turns = false;
    std::int64_t largest_literal = 8;

private:
    void inherit(Value& value, Id operand) const;
    void allow(double magnitude);

    std::map<std::tuple<Value::Kind, int, std::string, std::string, std::vector<Id>>, Id> interned_;
    std::map<Affine, Id> sums_;
    std::map<std::pair<Affine, std::int64_t>, Id> quotients_;
};

// One of the bodies of a kernel, which take its units in turn. They have one layout, and a CPU's kernel has one body.
struct Part {
    const Ir* ir;
    std::int64_t units;
};

std::string emit(const std::vector<Part>& parts, const Target& target, std::vector<Argument>& arguments);
// The body alone, of IR that has no parameters; and what must come before any such `code`.
std::string emit_statements(const Ir& ir, const Target& target);
std::string preamble(const Layout& layout, bool wide, const Target& target, const std::string& code);

}  // namespace kiln::jit

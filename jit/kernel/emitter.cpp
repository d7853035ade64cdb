// Prints the IR as C++ for either compiler. A loop's body is a series of phases, each of them: what is the same in
// every lane; packed loads; one loop over the lanes; packed stores; and the loops inside it.

#include <algorithm>

#include "jit/compiler.hpp"
#include "jit/kernel/ir.hpp"

namespace kiln::jit {
namespace {

using Kind = Value::Kind;

bool calls_maths(const std::string& code) {
    for (expr::Op op{}; in_table(op); op = expr::Op(int(op) + 1)) {
        const std::string_view spelling = row_of(op).spelling, call = spelling.substr(0, spelling.find('(') + 1);
        const bool is_basic = op == expr::Op::Add || op == expr::Op::Subtract || op == expr::Op::Multiply;
        if (!is_basic && !call.empty() && code.find(call) != std::string::npos) return true;
    }
    return false;
}

class Emitter {
public:
    Emitter(const Ir& ir, const Target& target)
        : ir_(ir),
          target_(target),
          live_(ir.live_values()),
          phase_(ir.values.size()),
          scope_phase_(ir.scopes.size()),
          in_array_(ir.values.size()),
          names_(ir.values.size()),
          members_(ir.scopes.size()) {
        for (Id id = 0; id < std::ssize(live_); ++id)
            if (live_[id]) members_[ir[id].scope].push_back(id);
        while (raise_phases()) {
        }
        find_arrays();
    }

    struct Text {
        // What comes once before a thread's units, and the work on one of them.
        std::string hints, body;
    };

    // Adds its own parameters to those of the kernel.
    Text text(int depth, std::vector<std::string>& parameters, std::vector<Argument>& arguments) {
        first_parameter_ = arguments.size();
        depth_ = depth;
        print_scope(0);
        std::string hints;
        for (const Id id : parameters_) {
            const Value& value = ir_[id];
            const bool is_pointer = value.type.ends_with('*');
            if (target_.gpu) {
                parameters.push_back(fmt::format("{}{} {}", value.type, is_pointer ? " __restrict__" : "", names_[id]));
                if (value.multiple == 16) hints += fmt::format("    {0} = aligned({0});\n", names_[id]);
            } else {
                hints += fmt::format("    const auto {} = argument<{}>(arguments, {});\n", names_[id], value.type,
                                     arguments.size());
            }
            arguments.push_back(value.argument);
        }
        return {std::move(hints), std::move(body_)};
    }

    std::string statements() {
        depth_ = 1;
        print_scope(0);
        return body_;
    }

private:
    static bool in_lane_loop(const Value& value) {
        return value.spread == Spread::Lane && (value.kind == Kind::Expression || value.kind == Kind::Statement);
    }

    // Puts each value and loop after what it needs. False once nothing moves.
    bool raise_phases() {
        bool moved = false;
        const auto raise = [&](int& phase, int least) {
            if (phase < least) std::tie(phase, moved) = std::pair(least, true);
        };
        for (Id id = 0; id < std::ssize(live_); ++id) {
            if (!live_[id]) continue;
            const Value& value = ir_[id];
            if (value.kind == Kind::Final) {
                raise(phase_[id], scope_phase_[ir_[value.operands[0]].scope] + 1);
                continue;
            }
            for (const Id operand : value.operands) {
                int scope = value.scope;
                if (ir_[operand].scope != scope) {
                    while (ir_.scopes[scope].parent != ir_[operand].scope && scope != 0)
                        scope = ir_.scopes[scope].parent;
                    raise(scope_phase_[scope], phase_[operand]);
                } else if (value.kind != Kind::Variable) {
                    raise(phase_[id], phase_[operand] + (value.kind == Kind::Collective && in_lane_loop(ir_[operand])));
                }
            }
        }
        return moved;
    }

    // A value of a lane loop needs an array only if something outside that loop reads it.
    void find_arrays() {
        last_phase_.assign(ir_.scopes.size(), 0);
        for (Id id = 0; id < std::ssize(live_); ++id) {
            if (!live_[id]) continue;
            const Value& value = ir_[id];
            last_phase_[value.scope] = std::max(last_phase_[value.scope], phase_[id]);
            const int parent = ir_.scopes[value.scope].parent;
            // Checks may read a variable, so it is assigned in a later phase.
            if (value.kind == Kind::Ordered && value.scope != 0)
                last_phase_[value.scope] = std::max(last_phase_[value.scope], phase_[id] + 1);
            if (value.kind == Kind::Counter)
                last_phase_[parent] = std::max(last_phase_[parent], scope_phase_[value.scope] + 1);
        }
        for (Id id = 0; id < std::ssize(live_); ++id) {
            if (!live_[id]) continue;
            const Value& value = ir_[id];
            if (value.spread == Spread::Lane && !in_lane_loop(value)) in_array_[id] = true;
            const bool reads_in_loop =
                in_lane_loop(value) || value.kind == Kind::PackedStore || value.kind == Kind::Variable;
            const int phase = value.kind == Kind::Variable ? last_phase_[value.scope] : phase_[id];
            for (const Id operand : value.operands)
                if (ir_[operand].spread == Spread::Lane &&
                    (!reads_in_loop || ir_[operand].scope != value.scope || phase_[operand] != phase))
                    in_array_[operand] = true;
        }
    }

    // Names are given in the order of first use, so equal kernels have equal text.
    const std::string& name(Id id) {
        const Value& value = ir_[id];
        if (value.kind == Kind::Literal) return value.code;
        if (value.kind == Kind::Final) return name(value.operands[0]);
        if (names_[id].empty()) {
            names_[id] = value.kind == Kind::Parameter ? fmt::format("p{}", first_parameter_ + parameters_.size())
                                                       : fmt::format("v{}", named_++);
            if (value.kind == Kind::Parameter) parameters_.push_back(id);
        }
        return names_[id];
    }

    std::string element(Id id) { return in_array_[id] ? name(id) + "[l]" : name(id); }

    // A loop's only flag holds all through its body, which compilers do not always see.
    std::string read(Id id) {
        return !in_array_[id] && ir_.scopes[ir_[id].scope].alive == std::vector{id} ? "true" : element(id);
    }

    std::string code_of(Id id) {
        const Value& value = ir_[id];
        std::string text;
        for (std::size_t at = 0; at < value.code.size(); ++at) {
            if (value.code[at] != '$')
                text += value.code[at];
            else if (value.code[++at] == 'r')
                text += name(id);
            else if (value.kind == Kind::Collective)
                text += name(value.operands[value.code[at] - '0']);
            else
                text += read(value.operands[value.code[at] - '0']);
        }
        return text;
    }

    template <class... Args>
    void line(fmt::format_string<Args...> format, Args&&... args) {
        const std::string text = fmt::format(format, std::forward<Args>(args)...);
        if (text.starts_with('}')) --depth_;
        body_.append(4 * std::size_t(depth_), ' ').append(text).push_back('\n');
        if (text.ends_with('{')) ++depth_;
    }

    void print_value(Id id) {
        const Value& value = ir_[id];
        const std::string code = code_of(id);
        if (value.kind == Kind::Statement)
            line("{};", code);
        else if (in_array_[id])
            line("{} = {};", element(id), code);
        else  // Clang tries to fold each const by recursing through all before it, and a long chain overflows its
              // stack.
            line("{}{} {} = {};", target_.gpu ? "const " : "", value.type, name(id), code);
    }

    std::string address_of(Id access) {
        const std::string pointer = name(ir_[access].operands[0]);
        return pointer + " + " + name(ir_[access].operands[1]);
    }

    // On a GPU, accesses with the same end share one test of it, so that they are all in flight together.
    void print_transfers(const std::vector<Id>& accesses, std::string_view verb) {
        std::map<Id, std::vector<Id>> by_end;
        for (const Id id : accesses) by_end[ir_[id].operands[2]].push_back(id);
        for (const auto& [left, ids] : by_end) {
            const auto print_all = [&](std::string_view suffix) {
                for (const Id id : ids) {
                    const std::string address = address_of(id), own = name(id);
                    line("{}_{}<{}>({}, {}, {});", verb, suffix, ir_[id].code, own, address, name(left));
                }
            };
            if (ir_.layout.whole_packs) {
                print_all("packs");
                continue;
            }
            line("if (is_full({})) {{", name(left));
            print_all("packs");
            line("}} else {{");
            print_all("tail");
            line("}}");
        }
    }

    void print_packed_setup(const std::vector<Id>& loads, const std::vector<Id>& stores) {
        for (const std::vector<Id>* accesses : {&loads, &stores}) {
            for (const Id id : *accesses) {
                const std::string own = name(id), address = target_.gpu ? "" : address_of(id);
                if (target_.gpu || ir_[id].code == streamed)
                    line("{} {}[lanes];", ir_[id].type, own);
                else
                    line("{0} {1}_tail[lanes]; auto* const {1} = {2}({1}_tail, {3}, {4});", ir_[id].type, own,
                         accesses == &loads ? "source" : "sink", address, name(ir_[id].operands[2]));
            }
        }
        if (target_.gpu) print_transfers(loads, "load");
    }

    void print_ordered(Id id) {
        const Id condition = ir_[id].operands[0];
        const std::string code = code_of(id);
        if (ir_[id].spread != Spread::Lane) return line("if ({}) {};", name(condition), code);
        line("if (any_lane({})) KILN_EACH_LANE if ({}) {};", name(condition), element(condition), code);
    }

    // In a CPU's short inner loop, minding the end of the row can be half of the work.
    Id end_worth_testing(int scope, const std::vector<Id>& lanewise) const {
        double cost = 0;
        Id left = no_value;
        for (const Id id : lanewise) {
            cost += ir_[id].cost;
            if (ir_[id].operands.size() == 1 && ir_[id].operands[0] == ir_[id].left) left = ir_[id].left;
        }
        return !target_.gpu && scope != 0 && cost < 40 ? left : no_value;
    }

    void print_phase(int scope, int phase) {
        std::vector<Id> loads, stores, lanewise, ordered, variables;
        for (const Id id : members_[scope]) {
            const Value& value = ir_[id];
            if (value.kind == Kind::Variable && phase == last_phase_[scope]) variables.push_back(id);
            if (phase_[id] != phase) continue;
            if (in_lane_loop(value)) {
                lanewise.push_back(id);
                if (in_array_[id]) line("{} {}[lanes];", value.type, name(id));
            } else if (value.kind == Kind::PackedLoad || value.kind == Kind::PackedStore) {
                (value.kind == Kind::PackedLoad ? loads : stores).push_back(id);
            } else if (value.kind == Kind::Ordered) {
                ordered.push_back(id);
            } else if (value.kind == Kind::Collective && in_array_[id]) {
                line("{} {}[lanes];", value.type, name(id));
                line("{};", code_of(id));
            } else if (value.kind == Kind::Expression || value.kind == Kind::Statement ||
                       value.kind == Kind::Collective) {
                print_value(id);
            }
        }
        const auto assign = [&](bool per_lane) {
            for (const Id id : variables)
                if (in_array_[id] == per_lane) line("{} = {};", element(id), element(ir_[id].operands[1]));
        };
        const bool assigns_lanes = std::ranges::any_of(variables, [&](Id id) { return bool(in_array_[id]); });
        print_packed_setup(loads, stores);
        const auto print_lanes = [&] {
            line("KILN_LANES {{");
            for (const Id id : lanewise) print_value(id);
            for (const Id id : stores) line("{} = {};", element(id), element(ir_[id].operands[3]));
            assign(true);
            line("}}");
        };
        if (const Id left = end_worth_testing(scope, lanewise); left != no_value) {
            // Inside, the name of what is left is a constant, so clamps and masks fold away.
            line("if (is_full({})) {{", name(left));
            line("constexpr Plenty {};", name(left));
            print_lanes();
            line("}} else {{");
            print_lanes();
            line("}}");
        } else if (!lanewise.empty() || !stores.empty() || assigns_lanes) {
            print_lanes();
        }
        if (target_.gpu)
            print_transfers(stores, "store");
        else
            for (const Id id : stores)
                line("{}, {}, {});", ir_[id].code == streamed ? "stream(" + name(id) : "flush(" + name(id) + "_tail",
                     address_of(id), name(ir_[id].operands[2]));
        for (const Id id : ordered) print_ordered(id);
        assign(false);
    }

    void print_loop(int scope) {
        const Scope& loop = ir_.scopes[scope];
        for (const Id id : members_[scope]) {
            if (ir_[id].kind != Kind::Variable) continue;
            const std::string own = name(id), start = element(ir_[id].operands[0]);
            if (in_array_[id])
                line("{0} {1}[lanes]; KILN_LANES {1}[l] = {2};", ir_[id].type, own, start);
            else
                line("{} {} = {};", ir_[id].type, own, start);
        }
        const std::string counter = name(loop.counter), begin = name(loop.begin), end = name(loop.end);
        std::vector<std::string> alive;
        for (const Id id : loop.alive) alive.push_back("any_lane(" + name(id) + ")");
        const std::string condition = alive.empty() ? "" : " && (" + expr::join(alive, " || ") + ")";
        const std::string type = ir_[loop.counter].type;
        const bool is_innermost = std::ranges::count(ir_.scopes, scope, &Scope::parent) == 0;
        const auto print_unrolling = [&] {
            const bool is_short = is_innermost && members_[scope].size() < 64;
            if (target_.gpu) line("#pragma unroll {}", is_short ? loop.unrolling : 1);
        };
        if (loop.fault == no_value) {
            print_unrolling();
            line("for ({0} {1} = {2}; {1} < {3}{4}; {1} += {5}) {{", type, counter, begin, end, condition, loop.step);
            print_scope(scope);
            return line("}}");
        }
        // It looks at the Fault between runs of iterations, so that those cost no more. The first run always happens,
        // since later kernels may rely on what a reduction gives, such as an index.
        line("for ({} {}_first = {};;) {{", type, counter, begin);
        line("const int {0}_run = run_from({0}_first, {1}, {2});", counter, end, loop.step * (is_innermost ? 256 : 1));
        print_unrolling();
        line("for (int {0}_step = 0; {0}_step < {0}_run{1}; {0}_step += {2}) {{", counter, condition, loop.step);
        line("const {0} {1} = {1}_first + {1}_step;", type, counter);
        print_scope(scope);
        line("}}");
        line("if (!(({0}_first += {0}_run) < {1}{2} && goes_on({3}, pauses))) break;", counter, end, condition,
             name(loop.fault));
        line("}}");
    }

    void print_scope(int scope) {
        for (int phase = 0; phase <= last_phase_[scope]; ++phase) {
            print_phase(scope, phase);
            for (int inner = 1; inner < std::ssize(ir_.scopes); ++inner)
                if (ir_.scopes[inner].parent == scope && scope_phase_[inner] == phase && !members_[inner].empty())
                    print_loop(inner);
        }
    }

    const Ir& ir_;
    const Target& target_;
    std::vector<bool> live_;
    std::vector<int> phase_, scope_phase_, last_phase_;
    std::vector<bool> in_array_;
    std::vector<std::string> names_;
    std::vector<std::vector<Id>> members_;
    std::vector<Id> parameters_;
    std::size_t first_parameter_ = 0;
    std::string body_;
    int named_ = 0;
    int depth_ = 0;
};

}  // namespace

// Parsing the prelude is a good part of compiling a small kernel, so each gets only what it uses.
std::string preamble(const Layout& layout, bool wide, const Target& target, const std::string& code) {
    const auto uses = [&](std::initializer_list<const char*> words) {
        return std::ranges::any_of(words, [&](const char* word) { return code.find(word) != std::string::npos; });
    };
    const std::string device = target.gpu ? "gpu" : "cpu";
    std::vector<std::string> files{"types"};
    if (uses({"from_f16", "from_bf16", "to_f16", "to_bf16", "to_integer"})) files.emplace_back("conversions");
    const bool is_complex = uses({"c64", "c128"}), has_team = uses({"::lift", "::merge", "fold<", "scan_tile<"});
    const bool has_own_maths = is_complex || uses({"exp(", "log(", "erfc(", "inverse_from_one_up(", "draw"});
    if (has_own_maths) files.emplace_back("float32");
    if (has_own_maths || has_team || calls_maths(code) || uses({"_of_normal("})) files.emplace_back("maths");
    if (is_complex) files.emplace_back("complex");
    files.insert(files.end(), {"lanes", device});
    if (target.gpu && uses({"_packs<"})) files.emplace_back("gpu_packs");
    if (target.gpu && uses({"report(", "add_atomically("})) files.emplace_back("gpu_atomics");
    if (!target.gpu && uses({"reciprocal_root("})) files.emplace_back("cpu_roots");
    if (uses({"brief_quotient("})) files.emplace_back("gpu_quotient");
    if (uses({"goes_on("})) files.emplace_back("stopping");
    if (uses({"draw"})) files.insert(files.end(), {"random", "draws"});
    if (has_team) files.insert(files.end(), {"reducers", device + "_team"});
    std::string text = fmt::format(
        "namespace kiln::prelude {{\nusing idx = {};\nconstexpr int pack = {}, packs = {}, team = {}, block = {};\n"
        "constexpr bool whole_packs = {};\n}}\n",
        wide ? "long long" : "int", layout.pack, layout.packs, layout.team, layout.block, layout.whole_packs);
    if (!target.gpu) text += "#define KILN_CPU_KERNEL\n";
    if (target.fast_maths) text += "#define KILN_FAST_MATHS\n";
    if (layout.is_straight && !wide) text += stitching_mark;
    if (layout.stores_in_pairs) text += "#define KILN_STORES_IN_PAIRS\n";
    if (uses({"hidden_zero"})) text += "#define KILN_HIDES_ZERO\n";
    for (const std::string& file : files) text += "#include \"" + file + ".h\"\n";
    return text;
}

std::string emit_statements(const Ir& ir, const Target& target) { return Emitter(ir, target).statements(); }

std::string emit(const std::vector<Part>& parts, const Target& target, std::vector<Argument>& arguments) {
    std::vector<std::string> parameters;
    std::string hints, body;
    for (const Part& part : parts) {
        const bool is_last = &part == &parts.back();
        const auto text = Emitter(*part.ir, target).text(target.gpu && is_last ? 1 : 2, parameters, arguments);
        hints += text.hints;
        if (is_last) {
            body += text.body;
            continue;
        }
        body += fmt::format("    if (unit < p{0}) {{\n{1}        return;\n    }}\n    unit -= p{0};\n",
                            arguments.size(), text.body);
        parameters.push_back(fmt::format("idx p{}", arguments.size()));
        arguments.push_back({Argument::Kind::Integer, part.units});
    }
    if (body.find("goes_on(") != std::string::npos) hints += "    u32 pauses = 0;\n";
    const Ir& first = *parts[0].ir;
    const std::string direction = first.turns ? "backwards" : "";
    if (first.turns) {
        parameters.push_back("u32 " + direction);
        arguments.push_back({Argument::Kind::Direction});
    }
    const std::string start = preamble(first.layout, first.wide, target, expr::join(parameters) + hints + body) +
                              "namespace kiln::prelude {\n";
    if (target.gpu)
        return start + fmt::format(
                           "extern \"C\" __global__ void __launch_bounds__(block{}) kernel({}) {{\n"
                           "    if (!await_earlier_work()) return;\n    idx unit = team_number({});\n{}{}}}\n}}\n",
                           first.layout.least_blocks ? fmt::format(", {}", first.layout.least_blocks) : "",
                           expr::join(parameters), direction, hints, body);
    // Streamed stores are not ordered with the store that says that the task is done.
    const char* end = body.find("stream(") == std::string::npos ? "" : "    __atomic_thread_fence(__ATOMIC_SEQ_CST);\n";
    return start + fmt::format(
                       "extern \"C\" void kernel(const Slot* arguments, i64 first, i64 last) {{\n{}"
                       "    for (i64 unit = first; unit < last; ++unit) {{\n{}    }}\n{}}}\n}}\n",
                       hints, body, end);
}

}  // namespace kiln::jit

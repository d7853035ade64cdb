#include "problems.hpp"

namespace estimate {
namespace {

constexpr const char* problems_file = "problems.kiln";
constexpr std::int64_t result_version = 1;

// Applies `change` to the arrays of records that are laid out alike.
template <class Change, class... More>
Value map_arrays(const Change& change, const Value& first, const More&... more) {
    if (first.kind() != KILN_KIND_RECORD) return change(first, more...);
    kiln::Fields fields = first.fields();
    for (auto& [name, value] : fields) value = map_arrays(change, value, more[name]...);
    return kiln::record(fields);
}

}  // namespace

// The normal equations are always in float64, so the option is applied by hand.
Problems::Problems(const kiln::Plugin& plugin, kiln::Context& run, const Value& inputs, std::string op,
                   std::string formula)
    : kiln::Job{plugin, run, inputs},
      op_(std::move(op)),
      formula_(std::move(formula)),
      asked_(std::exchange(run.options.dtype, KILN_NO_DTYPE)) {}

void Problems::choose_dtype(const std::vector<std::string>& names) {
    std::vector<Value> arrays = input("each").items();
    for (const Value& param : input("params").items()) arrays.push_back(param);
    for (const std::string& name : names) arrays.push_back(input(name));
    dtype = kiln_dtype_name(kiln::working_dtype(asked_, arrays));
}

Tensor Problems::numbers(const std::string& name, const std::string& as, int axes, std::int64_t size) const {
    require(input(name).kind() == KILN_KIND_TENSOR && input(name).tensor().dtype() < kiln::complex64, name,
            " must be a dense array of real numbers");
    const Tensor array = (*this)(problems_file, "cast", input(name), as).tensor();
    const kiln::Shape shape = array.shape();
    if (axes == 1 && shape.empty())
        return (*this)(problems_file, "stretched", array, std::max<std::int64_t>(size, 1)).tensor();
    require(array.size() > 0, name, " is empty: its shape is ", shape);
    require(array.ndim() == axes || array.ndim() == axes + 1, name, " must be a ", axes == 1 ? "vector" : "matrix",
            ", or have one for each problem, but has shape ", shape);
    const bool fits = size == 0 || (shape.back() == size && shape[array.ndim() - axes] == size);
    require(fits, name, " has shape ", shape, ", but each problem needs ", kiln::Shape(axes, size));
    return array;
}

void Problems::refuse_first(const std::string& finder, const Tensor& array, const std::string& name,
                            const char* rule) const {
    if (const std::int64_t place = (*this)(problems_file, finder, array).as_int(); place >= 0)
        require(false, name, kiln::index_text(place, array.shape()), " is ",
                (*this)(problems_file, "element", array, place).as_float(), ", but ", rule);
}

void Problems::count_problems(const Tensor& array, const std::string& name) {
    const std::int64_t count = array.shape()[0];
    require(counted_by_.empty() || count == count_, name, " is for ", count, " problems, but ", counted_by_, " is for ",
            count_);
    require(count > 0, name, " is for no problems: its shape is ", array.shape());
    if (counted_by_.empty()) counted_by_ = name;
    count_ = count;
}

void Problems::provide(const std::string& field, const Tensor& array, int axes, const std::string& input_name) {
    if (array.ndim() > axes) count_problems(array, input_name);
    (array.ndim() > axes ? own_ : shared_).emplace_back(field, array);
}

Value Problems::argument(const Value& given, const std::string& name) const {
    Value value = run.evaluated(given, "estimate." + op_ + ": in the value of " + name);
    if (value.kind() == KILN_KIND_LIST) value = (*this)(problems_file, "listed", value);
    if (value.kind() != KILN_KIND_TENSOR) return value;
    const kiln::DType own = value.tensor().dtype();
    const bool is_cast = kiln::is_floating(own) && kiln_dtype_name(own) != dtype;
    return is_cast ? (*this)(problems_file, "cast", value, dtype) : run.resident(value.tensor());
}

std::int64_t Problems::bind_formula(const Tensor& z) {
    const kiln::Function formula = run.runtime.callable(input(formula_));
    require(formula.is_definition(), formula_, " must be a function of the unknowns, such as lambda z: ...");
    const std::vector<std::string> names = formula.parameters();
    kiln::Fields params = input("params").fields(), each = input("each").fields();
    for (kiln::Fields* fields : {&params, &each})
        for (auto& [name, value] : *fields) {
            require(!names.empty() && std::find(names.begin() + 1, names.end(), name) != names.end(), formula_,
                    " has no argument '", name, "' after its first, which is the unknowns");
            value = argument(value, name);
        }
    for (const auto& [name, value] : each) {
        require(!input("params").contains(name), "'", name, "' is in both params and each");
        require(value.kind() == KILN_KIND_TENSOR && value.tensor().ndim() > 0, "'", name,
                "' in each must be an array with an item or a row for each problem");
        count_problems(value.tensor(), "'" + name + "' in each");
    }
    shared_.insert(shared_.end(), {{"model", formula}, {"params", kiln::record(params)}});
    (each.empty() ? shared_ : own_).emplace_back("each", kiln::record(each));
    const auto first = [&](const Value& array) { return (*this)(problems_file, "taken", array, 0); };
    const Value size = (*this)(problems_file, "size_of_model", formula, z.ndim() == 1 ? Value(z) : first(z),
                               kiln::record(params), map_arrays(first, kiln::record(each)));
    require(size.as_int() > 0, formula_, " gives an empty array");
    return size.as_int();
}

Value Problems::solve(std::int64_t elements, const std::vector<std::string>& outputs) {
    // Something must tell vmap how many problems there are.
    if (own_.empty()) own_.emplace_back("only", array(std::vector{0}));
    // A CPU does best if a batch stays in its cache, and a GPU with few launches.
    const std::int64_t budget = run.is_on_gpu() ? 1 << 26 : 1 << 20;
    const Value found = solve_rows(0, count_, std::max<std::int64_t>(budget / elements, 16));
    report_troubles(found);
    kiln::Fields fields{{"kind", "estimate." + op_}, {"version", result_version}};
    for (const std::string& name : outputs)
        fields.emplace_back(name, counted_by_.empty() ? (*this)(problems_file, "taken", found[name], 0) : found[name]);
    return kiln::record(fields);
}

Value Problems::solve_rows(std::int64_t first, std::int64_t last, std::int64_t most) const {
    if (last - first > most) {
        const std::int64_t middle = first + (last - first + most) / most / 2 * most;
        const Value before = solve_rows(first, middle, most);
        return map_arrays([&](const Value& a, const Value& b) { return (*this)(problems_file, "joined", a, b); },
                          before, solve_rows(middle, last, most));
    }
    const Value shared = kiln::record(shared_);
    const Value own =
        map_arrays([&](const Value& array) -> Value { return array.tensor().rows(first, last); }, kiln::record(own_));
    const Value state = iterate(own, (*this)(problems_file, "for_each", method("begin"), shared, own),
                                input("max_iter").as_int(), double(first) / double(count_));
    return (*this)(problems_file, "conclude", method("finish"), shared, own, state)
        .with_fields({{"iterations", state["iterations"]}, {"is_going", state["is_going"]}});
}

Value Problems::iterate(const Value& own, Value state, std::int64_t steps, double progress) const {
    const std::int64_t count = state["is_going"].tensor().size(), few = count / 4;
    const Value shared = kiln::record(shared_);
    for (std::int64_t going = count; going > 0 && steps > 0; --steps) {
        // The last few go on by themselves, so that they do not cost a whole batch's work.
        if (going <= few && few >= 16) {
            const Value rows = (*this)(problems_file, "going_first", state["is_going"], few);
            const auto take = [&](const Value& array) { return (*this)(problems_file, "taken", array, rows); };
            const auto mend = [&](const Value& whole, const Value& part) {
                return (*this)(problems_file, "mended", whole, rows, part);
            };
            return map_arrays(mend, state, iterate(map_arrays(take, own), map_arrays(take, state), steps, progress));
        }
        const Value next = (*this)(problems_file, "advance", method("step"), shared, own, state);
        state = next[0];
        going = next[1].as_int();
        run.progress(progress);
    }
    return state;
}

void Problems::report_troubles(const Value& found) const {
    const std::array troubles{
        formula_ + " or its derivative is NaN or infinite at the start",
        kiln::text("not converged after max_iter = ", input("max_iter").as_int(), " steps"),
        "stopped short of a minimum, where no step lowered the cost; " + formula_ +
            " may have a kink, a jump or the edge of its domain there, or rounding may hide the gain",
        std::string("the residuals do not determine every unknown, so the covariance is infinite")};
    const std::vector<std::int64_t> tally = (*this)(problems_file, "troubles", found).to_vector<std::int64_t>();
    require(tally[0] < count_, troubles[0]);
    for (std::size_t i = 0; i < troubles.size(); ++i) {
        const std::string which = kiln::text(tally[2 * i], " of ", count_, " problems, of which the first is number ",
                                             tally[2 * i + 1], ": ");
        if (tally[2 * i] > 0) run.warn((counted_by_.empty() ? "" : which) + troubles[i]);
    }
}

}  // namespace estimate

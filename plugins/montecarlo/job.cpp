#include "job.hpp"

#include <algorithm>
#include <cmath>
#include <set>

namespace montecarlo {
namespace {

constexpr double endless = std::numeric_limits<double>::max(), tiny = std::numeric_limits<double>::min();
constexpr std::int64_t most_assets = 128;

struct Parameter {
    const char* name;
    double least = -endless, most = endless;
};

std::vector<Parameter> parameters_of(const std::string& model) {
    if (model == "gbm") return {{"spot", tiny}, {"vol", 0}, {"dividend"}};
    if (model == "heston")
        return {{"spot", tiny}, {"v0", 0}, {"kappa", 0}, {"theta", 0}, {"xi", 0}, {"rho", -1, 1}, {"dividend"}};
    if (model == "merton")
        return {{"spot", tiny}, {"vol", 0}, {"intensity", 0}, {"jump_mean"}, {"jump_sd", 0}, {"dividend"}};
    return {};
}

void require_free(const std::string& name, const char* where) {
    static const std::set<std::string> taken{"s",  "average", "geometric", "low",   "high", "t",
                                             "dt", "step",    "z",         "log_s", "rate", "maturity"};
    require(!taken.contains(name), "'", name, "' cannot be a name in ", where,
            name == "rate" || name == "maturity" ? "; it is an input of its own" : "; a path has that name already");
}

class Reader {
public:
    Reader(Job& job, kiln::Context& run, const Formulas& formulas, const Value& inputs)
        : job_(job), run_(run), formulas_(formulas), inputs_(inputs), model_(inputs["model"].as_string()) {}

    void read() {
        read_dates();
        read_params();
        read_model();
        read_track();
        read_payoffs();
        if (inputs_.contains("payoff")) warn_of_unread_params();
        kiln::Fields params;
        for (const auto& [name, array] : job_.params)
            params.emplace_back(
                name, integers_.contains(name) ? integers_.at(name) : array.on(run_.runtime, run_.options.device));
        fields_.insert(fields_.end(), {{"params", kiln::record(params)},
                                       {"name", model_},
                                       {"model", formulas_.at(model_)},
                                       {"steps", job_.steps}});
        job_.record = kiln::record(fields_);
    }

private:
    Value input(const std::string& name) const { return inputs_.get(name); }
    bool has(const std::string& name) const { return !input(name).is_none(); }
    void set(const std::string& name, double number) {
        require(std::isfinite(number), name, " cannot be ", number);
        job_.params.emplace(name, Array({}, {number}));
    }

    void read_dates() {
        double maturity = has("maturity") ? input("maturity").as_float() : 1;
        job_.has_dates = has("dates");
        Value dates, lengths;
        if (job_.has_dates) {
            require(!has("steps"), "give steps or dates, not both");
            Array given(input("dates"));
            Numbers& times = given.values;
            require(given.shape.size() <= 1 && !times.empty(), "dates must be a vector that is not empty");
            times.insert(times.begin(), 0);
            for (std::size_t i = 1; i < times.size(); ++i) {
                require(times[i] > times[i - 1] && std::isfinite(times[i]),
                        "dates must rise, from after today, but date ", i, " is ", times[i]);
                job_.lengths.push_back(times[i] - times[i - 1]);
            }
            require(!has("maturity") || std::abs(maturity / times.back() - 1) < 1e-6, "the last date is ", times.back(),
                    ", but maturity is ", maturity);
            maturity = times.back();
            job_.steps = std::ssize(job_.lengths);
            dates = Array({job_.steps + 1}, times).on(run_.runtime, run_.options.device);
            lengths = Array({job_.steps}, job_.lengths).on(run_.runtime, run_.options.device);
        } else {
            require(maturity > 0, "maturity must be above 0, not ", maturity);
            if (!has("steps") && (model_ == "heston" || model_ == "custom"))
                run_.warn("the model " + model_ + " is not exact over one long step; give steps");
            job_.steps = has("steps") ? input("steps").as_int() : 1;
            job_.lengths.assign(job_.steps, maturity / double(job_.steps));
        }
        fields_.insert(fields_.end(), {{"dates", dates}, {"lengths", lengths}});
        set("maturity", maturity);
        set("rate", input("rate").as_float());
    }

    // A map's values are numbers, arrays, lists of those, or formulas as text.
    Array array_of(const Value& given, const std::string& name) {
        if (given.kind() == KILN_KIND_STRING) {
            try {
                return array_of(
                    run_.runtime.eval(given.as_string(), {},
                                      {.device = run_.options.device, .seed = run_.options.seed, .stream = --stream_}),
                    name);
            } catch (const kiln::Error& error) {
                throw kiln::Error(error.kind, text("montecarlo: in the value of ", name, ": ", error.what()));
            }
        }
        const bool is_list = given.kind() == KILN_KIND_LIST;
        require(is_list || (given.kind() >= KILN_KIND_BOOL && given.kind() <= KILN_KIND_TENSOR), name,
                " must be a number or an array");
        if (!is_list) return Array(given);
        Array whole({}, {});
        for (const Value& item : given.items()) {
            const Array part = array_of(item, name);
            require(whole.values.empty() || part.shape == whole.shape, "the rows of ", name, " differ in length");
            whole.shape = part.shape;
            whole.values.insert(whole.values.end(), part.values.begin(), part.values.end());
        }
        whole.shape.insert(whole.shape.begin(), std::int64_t(given.count()));
        return whole;
    }

    void read_params() {
        for (const auto& [name, value] : input("params").fields()) {
            require_free(name, "params");
            const Array& array = job_.params.emplace(name, array_of(value, name)).first->second;
            require(!array.values.empty(), name, " is empty");
            require(std::ranges::none_of(array.values, [](double number) { return std::isnan(number); }), name,
                    " is NaN");
            // It may be an index.
            if (value.kind() == KILN_KIND_INT || value.kind() == KILN_KIND_BOOL) integers_[name] = value;
        }
        if (model_ != "custom") set("dividend", 0);
        for (const auto& [name, least, most] : parameters_of(model_)) {
            require(job_.params.contains(name), "the model ", model_, " needs '", name, "' in params");
            const Array& array = job_.params.at(name);
            require(array.shape.size() <= (model_ == "gbm"), name, " must be ",
                    model_ == "gbm" ? "a number or a vector" : "one number");
            for (const double number : array.values)
                require(number >= least && number <= most, name, " is ", number, ", but must be ",
                        least == tiny ? "above 0"
                        : least == 0  ? "0 or more"
                        : least == -1 ? "between -1 and 1"
                                      : "finite");
            integers_.erase(name);
        }
    }

    // Zero for one asset that is not in a vector.
    std::int64_t count_assets() const {
        std::int64_t assets = 0;
        for (const char* name : {"spot", "vol", "dividend", "correlation"}) {
            if (!job_.params.contains(name) || job_.params.at(name).shape.empty()) continue;
            const std::int64_t own = job_.params.at(name).shape[0];
            require(assets == 0 || own == assets, name, " is for ", own, " assets, but other params are for ", assets);
            assets = own;
        }
        require(assets <= most_assets, assets, " assets are past the limit of ", most_assets);
        return assets;
    }

    void check_correlation(std::int64_t n) const {
        const Array& given = job_.params.at("correlation");
        require(n > 0, "a correlation needs several assets: make spot a vector");
        require(given.shape.empty() || given.shape == Shape{n, n}, "correlation must be one number, or a matrix of ", n,
                " by ", n);
        Numbers matrix(n * n);
        for (std::int64_t i = 0; i < n * n; ++i) {
            const bool on_diagonal = i % (n + 1) == 0;
            matrix[i] = !given.shape.empty() ? given.values[i] : on_diagonal ? 1 : given.values[0];
            require(std::abs(matrix[i]) <= 1 + 1e-6 && (!on_diagonal || matrix[i] >= 1 - 1e-6), "correlation[", i / n,
                    ", ", i % n, "] cannot be ", matrix[i]);
            require(i / n <= i % n || std::abs(matrix[i] - matrix[i % n * n + i / n]) < 1e-6,
                    "correlation is not symmetric at [", i / n, ", ", i % n, "]");
        }
        const double least = formulas_.at("least_eigenvalue")
                                 .with({.device = run_.options.device})(kiln::wrap(matrix.data(), {n, n}))
                                 .as_float();
        require(least > -1e-6, "correlation is not positive semi-definite: it has the eigenvalue ", least);
    }

    void read_model() {
        require(has("step") == (model_ == "custom") && (model_ == "custom" || !has("start")),
                "model: custom needs a step, and no other model takes a start or a step");
        require(model_ != "custom" || has("start") || job_.params.contains("spot"),
                "a custom model needs a start, or a spot in params");
        const std::int64_t assets = model_ == "gbm" ? count_assets() : 0;
        is_correlated_ = model_ == "gbm" && job_.params.contains("correlation");
        if (is_correlated_) check_correlation(assets);
        if (model_ == "merton")
            require(job_.params.at("intensity").values[0] * std::ranges::max(job_.lengths) <= 500,
                    "one step would expect more than 500 jumps; take more steps");
        is_continuous_ = has("monitoring") && input("monitoring").as_string() == "continuous";
        require(!is_continuous_ || model_ == "gbm", "continuous monitoring is for gbm alone, not ", model_);
        job_.assets = std::max<std::int64_t>(assets, 1);
        job_.factors = model_ == "gbm"      ? job_.assets * (1 + is_continuous_)
                       : model_ == "heston" ? 2
                       : model_ == "merton" ? 3
                                            : input("factors").as_int();
        fields_.insert(fields_.end(), {{"assets", assets},
                                       {"is_correlated", is_correlated_},
                                       {"is_continuous", is_continuous_},
                                       {"start", input("start")},
                                       {"step", input("step")}});
    }

    // Text may be a lambda, or just its body.
    Value rule_of(const Value& given, const std::string& name) {
        if (given.kind() != KILN_KIND_STRING) {
            const bool is_plain =
                given.kind() == KILN_KIND_FUNCTION || given.kind() == KILN_KIND_BOOL || given.kind() == KILN_KIND_INT;
            return is_plain ? given : array_of(given, name).on(run_.runtime, run_.options.device);
        }
        const kiln::Function formula = run_.runtime.function(given.as_string());
        const Value defined = run_.runtime.definitions();
        if (formula.is_definition() || defined.contains(given.as_string())) return formula.bound();
        std::string names;
        for (const std::string& parameter : formula.parameters())
            if (!defined.contains(parameter)) names += parameter + ",";
        return run_.runtime.function("lambda " + names + ": (" + given.as_string() + "\n)").bound();
    }

    void read_track() {
        kiln::Fields track;
        for (const auto& [name, rule] : input("track").fields()) {
            require_free(name, "track");
            require(!job_.params.contains(name), "'", name, "' is in both params and track");
            require(rule.count() == 2 && rule.contains("start") && rule.contains("update"), "'", name,
                    "' in track needs a start and an update, and nothing else");
            const Value start = rule_of(rule["start"], name), update = rule_of(rule["update"], name);
            require(update.kind() == KILN_KIND_FUNCTION, "the update of '", name, "' must be a formula");
            note_names(update, tracked_names_);
            rules_.insert(rules_.end(), {start, update});
            track.emplace_back(name, kiln::record({{"start", start}, {"update", update}}));
        }
        fields_.emplace_back("track", kiln::record(track));
    }

    void note_names(const Value& formula, std::set<std::string>& names) const {
        if (formula.kind() != KILN_KIND_FUNCTION || !is_continuous_) return;
        for (const std::string& name : run_.runtime.callable(formula).bound().parameters()) names.insert(name);
    }

    // The bridge gives one extreme or the averages exactly, but not how those depend on one another.
    void check_monitoring(const Value& formula) const {
        std::set<std::string> names = tracked_names_;
        note_names(formula, names);
        note_names(input("cashflow"), names);
        const int extremes = int(names.count("low") + names.count("high"));
        require(
            extremes + (names.contains("average") || names.contains("geometric")) <= 1,
            "continuous monitoring gives a payoff low, or high, or the averages, but not two of those; use more steps");
        require(extremes == 0 || !is_correlated_,
                "continuous monitoring cannot give the extremes of correlated assets; use more steps");
    }

    void read_payoffs() {
        const Value given = input("payoff");
        const bool is_several = given.kind() == KILN_KIND_LIST || given.kind() == KILN_KIND_RECORD;
        require(!is_several || given.count() > 0, "the list of payoffs is empty");
        for (const Value& payoff : is_several ? given.items() : std::vector{given}) check_monitoring(payoff);
        if (has("control")) check_monitoring(input("control"));
        fields_.insert(fields_.end(), {{"payoff", is_several ? kiln::list(given.items()) : given},
                                       {"cashflow", input("cashflow")},
                                       {"control", input("control")},
                                       {"basis", input("basis")},
                                       {"policy", {}}});
    }

    // A misspelt correlation or dividend would otherwise only change the price.
    void warn_of_unread_params() const {
        std::set<std::string> read{"rate", "maturity", "spot", model_ == "gbm" ? "correlation" : ""};
        for (const Parameter& parameter : parameters_of(model_)) read.insert(parameter.name);
        std::vector<Value> formulas = rules_;
        for (const char* name : {"payoff", "cashflow", "control", "basis", "start", "step"})
            formulas.push_back(input(name));
        if (input("payoff").kind() != KILN_KIND_FUNCTION)
            std::ranges::copy(input("payoff").items(), std::back_inserter(formulas));
        for (const Value& formula : formulas) {
            if (formula.kind() != KILN_KIND_FUNCTION) continue;
            for (const std::string& name : run_.runtime.callable(formula).parameters()) read.insert(name);
        }
        for (const auto& [name, value] : job_.params)
            if (!read.contains(name)) run_.warn("neither the model nor any formula reads '" + name + "' of params");
    }

    Job& job_;
    kiln::Context& run_;
    const Formulas& formulas_;
    const Value& inputs_;
    std::string model_;
    // Each formula among the params draws numbers of its own.
    std::uint64_t stream_ = run_.options.stream;
    kiln::Fields fields_;
    std::map<std::string, Value> integers_;
    std::set<std::string> tracked_names_;
    std::vector<Value> rules_;
    bool is_correlated_ = false, is_continuous_ = false;
};

}  // namespace

Job::Job(kiln::Context& run, const Formulas& formulas, const Value& inputs) {
    Reader(*this, run, formulas, inputs).read();
}

}  // namespace montecarlo

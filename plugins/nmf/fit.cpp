// V = W H, plain and convolutive. The maths is in updates.kiln.

#include <algorithm>
#include <cmath>

#include "ops.hpp"
#include "rule.hpp"
#include "start.hpp"
#include "stopping.hpp"

namespace nmf {
namespace {

class Factoriser : public Solver {
public:
    Factoriser(const Job& job, const Data& data, Rule rule, const Factors& start)
        : job_(job),
          data_(data),
          rule_(std::move(rule)),
          is_online_(is_batched(job)),
          update_(job.formula("updates", data.is_split() ? "update_w" : "iterate")),
          total_loss_(job.formula("updates", "total_loss")) {
        now_.ht = start.ht;
        data.each_batch([&](const Batch& batch) {
            const bool is_whole = batch.last - batch.first == data.rows();
            now_.w.push_back(is_whole ? start.w : start.w.tensor().rows(batch.first, batch.last));
            counts_.push_back(batch.counts);
        });
        if (is_online_) {
            const Shape shape = start.ht.tensor().shape();
            const Value ones = job.call("start", "level_factor", kiln::list({shape[0], shape[1]}), 1.0, job.dtype());
            now_.sums = kiln::list({start.ht, ones});
            return;
        }
        if (rule_.loss != "frobenius" || rule_.fixed == "none") return;
        const bool finds_w = rule_.fixed == "h";
        data.each_batch([&](const Batch& batch) {
            known_ = job.call("updates", "whole_numerator", batch.data, rule_for(batch), finds_w ? "w" : "h",
                              finds_w ? now_.w[0] : start.ht, finds_w ? start.ht : now_.w[0]);
        });
    }

    Factors factors() const {
        std::vector<Value> parts(now_.w.size());
        for (std::size_t batch = 0; batch < parts.size(); ++batch)
            if (counts_[batch]) parts[batch] = now_.w[batch];
        return {data_.joined(parts), now_.ht};
    }

    void iterate() override {
        each_batch([&](const Batch& batch, Value& w) {
            const Value rule = rule_for(batch);
            auto [next_w, rest] =
                (data_.is_split() ? job_.run(update_, batch.data, rule, w, now_.ht, known_)
                                  : job_.run(update_, batch.data, rule, w, now_.ht, known_, now_.sums, kept_share()))
                    .unpack<2>();
            if (data_.is_split())
                rest = job_.call("updates", "update_h", rule, now_.ht, data_.total(batch.counts ? rest : Value()),
                                 now_.sums, kept_share());
            w = next_w;
            now_.ht = rest[0];
            now_.sums = rest[1];
            violation_ = rest[2];
        });
        if (first_violation_.is_none()) first_violation_ = violation_;
    }

    double loss() override {
        double own = 0;
        each_batch([&](const Batch& batch, const Value& w) {
            if (batch.counts) own += job_.run(total_loss_, batch.data, rule_.loss_record(), w, now_.ht).as_float();
        });
        return data_.total(own).as_float();
    }

    Value state() const override {
        return kiln::record({{"now", now_.to_value()},
                             {"best", best_.to_value()},
                             {"best_objective", best_objective_},
                             {"power", rule_.power},
                             {"first_violation", first_violation_}});
    }

    void restore(const Value& state) override {
        now_ = State::of(state["now"]);
        best_ = State::of(state["best"]);
        best_objective_ = state["best_objective"].as_float();
        rule_.power = state["power"].as_float();
        first_violation_ = state["first_violation"];
    }

    // Nothing proves that the update lowers a user's loss, so a stretch that raised it is redone with shorter steps.
    bool retreats(double loss) override {
        if (!rule_.is_custom()) return false;
        const double objective = loss + penalties();
        if (best_.w.empty() || objective <= best_objective_ + rounding * std::abs(best_objective_)) {
            best_ = now_;
            best_objective_ = objective;
            return false;
        }
        now_ = best_;
        rule_.power /= 2;
        if (is_online_) now_.sums = job_.call("updates", "sums_for_half_the_power", now_.sums);
        return true;
    }

    double unrest(double fall) override {
        if (rule_.solver != "hals") return is_online_ ? std::abs(fall) : fall;
        // A start that is already the optimum has only rounding for a gradient, and that never shrinks.
        const double first = first_violation_.as_float();
        return first == 0 || fall == 0 ? 0 : violation_.as_float() / first;
    }

    bool loss_may_be_negative() const override { return rule_.is_custom(); }

private:
    static constexpr double rounding = 1e-6;

    struct State {
        static State of(const Value& kept) { return {kept[0].items(), kept[1], kept[2]}; }
        Value to_value() const { return kiln::list({kiln::list(w), ht, sums}); }

        // Its rows for each batch.
        std::vector<Value> w;
        Value ht, sums;
    };

    template <class Visit>
    void each_batch(Visit visit) {
        std::size_t number = 0;
        data_.each_batch([&](const Batch& batch) {
            require(number < now_.w.size(), "v came in other batches than on the first pass");
            visit(batch, now_.w[number++]);
        });
    }

    Value rule_for(const Batch& batch) const { return rule_.record(batch.whole_rows, data_.columns()); }

    double kept_share() const {
        const double forget = job_.has("forget_factor") ? job_.input("forget_factor").as_float() : 1;
        return std::pow(forget, double(data_.batch_rows()) / double(data_.rows()));
    }

    double penalties() const {
        if (rule_.alpha_w == 0 && rule_.alpha_h == 0) return 0;
        const Value rule = rule_.record(data_.rows(), data_.columns());
        double own = 0;
        for (std::size_t batch = 0; batch < now_.w.size(); ++batch)
            if (counts_[batch]) own += job_.call("updates", "penalty", rule["w"], now_.w[batch]).as_float();
        return data_.total(own).as_float() + job_.call("updates", "penalty", rule["h"], now_.ht).as_float();
    }

    const Job& job_;
    const Data& data_;
    Rule rule_;
    bool is_online_;
    kiln::Function update_, total_loss_;
    State now_, best_;
    // See Batch::counts.
    std::vector<bool> counts_;
    double best_objective_ = 0;
    Value known_, violation_, first_violation_;
};

}  // namespace

Fields fit(Job& job, bool is_convolutive) {
    require(!is_convolutive || !is_batched(job), "shifts tie the rows of v together, so it cannot come in batches");
    const Rule rule(job);
    const Data data(job, rule.sign_of_v(), !is_convolutive);
    if (job.has("model")) {
        const std::int64_t columns = real_array(job.input("h"), "the model's h", 2).shape()[1];
        require(columns == data.columns(), "the model takes " + std::to_string(columns) + " columns, but v has shape " +
                                               kiln::text(Shape{data.rows(), data.columns()}));
    }
    Factoriser solver(job, data, rule, starting_factors(job, data, is_convolutive));
    const Fields outcome = solve(job, solver);
    const Factors found = solver.factors();
    return Fields{{"w", found.w}, {"h", job.call("start", "swap_last_axes", found.ht)}} + outcome + rule.saved();
}

Fields transform(Job& job, const Value& model) {
    job.set({{"h", model["h"]},
             {"fixed", "h"},
             {"alpha_w", model["alpha_w"]},
             {"l1_ratio", model["l1_ratio"]},
             {"solver", job.has("mask") || is_batched(job) ? "mu" : model["solver"]}});
    const std::string loss = model.contains("loss_function") ? "loss_function" : "beta";
    job.set({{loss, model[loss]}});
    const Value found = kiln::record(fit(job, false));
    Fields outputs;
    for (const char* name : {"w", "error", "iterations", "converged", "history"})
        outputs.emplace_back(name, found[name]);
    return outputs;
}

Fields reconstruct(Job& job, const Value& model) {
    const int axes = model["kind"].as_string() == "nmf" ? 2 : 3;
    const Shape w = real_array(model["w"], "the model's w", axes).shape();
    const Shape shape{w[axes - 2], real_array(model["h"], "the model's h", axes).shape().back()};
    std::vector<double> chosen(w.back(), job.has("components") ? 0 : 1);
    if (job.has("components")) {
        require(job.input("components").kind() == KILN_KIND_TENSOR, "components must be a list of numbers");
        for (const double number : job.input("components").to_vector<double>()) {
            require(number >= 0 && number < double(w.back()) && number == std::floor(number),
                    "there is no component " + number_text(number) + "; the model has 0 to " +
                        std::to_string(w.back() - 1));
            chosen[std::size_t(number)] = 1;
        }
    }
    const Value v = job.input("v");
    require(v.is_none() || (v.kind() == KILN_KIND_TENSOR && v.tensor().shape() == shape),
            "v must be a dense array of the shape that the model has, " + kiln::text(shape));
    return {{"v", job.call("updates", "reconstruct", model["w"], model["h"],
                           job.run.runtime.copy(kiln::wrap(chosen.data(), {w.back()}), job.run.options.device), v)}};
}

}  // namespace nmf

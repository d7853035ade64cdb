#pragma once

// The options that decide an update: the loss, the solver, the penalties, and which factor is fixed.

#include "job.hpp"

namespace nmf {

struct Rule {
    explicit Rule(const Job& job);

    Sign sign_of_v() const { return beta <= 0 ? Sign::Positive : Sign::NotNegative; }
    bool is_custom() const { return loss == "custom"; }
    Value loss_record() const;
    // The record that the formulas call `rule`, for this many rows and columns of V.
    Value record(std::int64_t rows, std::int64_t columns) const;
    // What a model keeps of it.
    Fields saved() const;

    std::string loss, solver, fixed;
    double beta = 2;
    Value function;
    const char* place;
    // Of the multiplicative update's ratio.
    double power = 1;
    double alpha_w, alpha_h, l1_ratio;

private:
    void read_loss(const Job& job);
};

}  // namespace nmf

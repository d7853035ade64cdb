#pragma once

// The loop round every solver: it measures the loss every so often, shows progress, and decides when to stop.

#include "job.hpp"

namespace nmf {

class Solver {
public:
    virtual ~Solver() = default;

    // Must not wait for the device.
    virtual void iterate() = 0;
    virtual double loss() = 0;
    // All that iterating changes, for checkpoints.
    virtual Value state() const = 0;
    virtual void restore(const Value& state) = 0;
    // Called after each measurement. A solver may go back to the factors of the one before, and then says so.
    virtual bool retreats(double /*loss*/) { return false; }
    // What is compared with `tol`, given the fall in the error since the last check as a share of the first error.
    virtual double unrest(double fall) { return fall; }
    virtual bool loss_may_be_negative() const { return false; }
};

// Gives the outputs error, iterations, converged and history.
Fields solve(const Job& job, Solver& solver);

// scikit-learn's reconstruction_err_, which for the Frobenius loss is the norm of the residual.
double error_of(double loss);

}  // namespace nmf

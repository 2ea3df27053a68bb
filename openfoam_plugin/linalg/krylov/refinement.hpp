// Iterative refinement: passes of an inner solver, each judged by the true residual.
#pragma once

#include "krylov.hpp"

namespace pcgbandit {

class InnerSolver {
public:
    virtual ~InnerSolver() = default;
    // Takes the true residual, and restarts the rule on it.
    virtual void start(const Residual& residual, StoppingRule& rule) = 0;
    // Improves the solution until the rule stops it.
    virtual Status solve(StoppingRule& rule) = 0;
    // The norm after that, if the solver can bound its error
    struct Estimate {
        double norm, error;
    };
    virtual std::optional<Estimate> estimate() const { return std::nullopt; }
    virtual bool singlePrecision() const = 0;
    // Nominal nanoseconds for an iteration on this rank
    virtual double work() const = 0;
};

template <class T>
class KrylovSolver : public InnerSolver {
public:
    // `guess` gives the first direction of the first pass, if there is one.
    KrylovSolver(Krylov<T>& loop, LinearMap<T>& a, LinearMap<T>& preconditioner,
                 LinearMap<T>* guess = nullptr)
        : loop_(loop), a_(a), preconditioner_(preconditioner), guess_(guess) {}

    void start(const Residual& residual, StoppingRule& rule) override {
        loop_.start(residual, rule);
        residual_ = &residual;
        if (guess_ && rule.iterations() == 0 && loop_.step(a_, *guess_, rule)) rule.lastWasGuess();
    }
    Status solve(StoppingRule& rule) override {
        preconditioner_.restart(*residual_, rule.goal());
        return loop_.solve(a_, preconditioner_, rule);
    }
    bool singlePrecision() const override { return sizeof(T) == sizeof(float); }
    double work() const override { return loop_.work(a_, preconditioner_); }

private:
    Krylov<T>& loop_;
    LinearMap<T>&a_, &preconditioner_, *guess_;
    const Residual* residual_ = nullptr;
};

// The iterations that one pass may take
struct Patience {
    double base = unlimited, perDecade = 0;
};

struct Refinement {
    Status status;
    // The true norm, or the recurrence's where rounding keeps the true one above the target
    double norm;
    int iterations;
    double decades;  // by which they reduced the norm
};

// `extrapolated` says that the first iteration is, or was, a guess from earlier solves.
Refinement refine(InnerSolver& solver, Residual& residual, StoppingRule& rule, Patience patience,
                  bool extrapolated);

}  // namespace pcgbandit

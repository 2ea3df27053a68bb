// One solve as the host program holds it, with the solvers that only the host can run.
#pragma once

#include <algorithm>
#include <functional>

#include "linalg/method.hpp"

namespace pcgbandit {

struct Tolerances {
    double absolute, relative;
    int minIter, maxIter;
    bool normalised;
    int leastIterations = 0;  // a smoother's nSweeps, if it makes several at a time

    // As in OpenFOAM, a smaller relative tolerance counts as none.
    double target(double initial) const {
        return std::max(absolute, relative > 1e-20 ? relative * initial : 0);
    }
};

// With normalised residuals
struct Performance {
    double initial = 0, final = 0;
    int iterations = 0;
    bool converged = false;
};

// Every function is collective. Where a method cannot work, they throw a Failure.
class Host {
public:
    virtual ~Host() = default;

    virtual const System& system() const = 0;

    // The user's own solver, which succeeds or fails as it would without us
    virtual Performance solveWithOwn() = 0;
    // Readies one of the host's methods for the next two functions. Returns whether that built
    // something that later solves will reuse.
    virtual bool prepare(const Method& method, double memoryLimit) = 0;
    // A `reduction` above 0 replaces the tolerances.
    virtual Performance solve(int maxIter, double reduction) = 0;
    // `work` is that of one application.
    virtual LinearMap<double>& preconditioner(double work) = 0;
    // Undoes `prepare`.
    virtual void release() = 0;

    // The residual before and after our own iterations, for whoever writes it out
    virtual bool wantsResiduals() const = 0;
    virtual void publish(const double* initial, const double* final) = 0;

    Tolerances tolerances{};
    int component = 0;
    // If set, hears each iteration's number and normalised residual.
    std::function<void(int, double)> monitor;
};

}  // namespace pcgbandit

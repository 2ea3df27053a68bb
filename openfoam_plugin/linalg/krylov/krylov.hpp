// A Krylov loop solves A d = r for a correction in precision T, and adds it to the solution, which
// is always in double.
#pragma once

#include "linalg/kernels/kernels.hpp"
#include "linalg/matrix/residual.hpp"
#include "stopping_rule.hpp"

namespace pcgbandit {

template <class T>
class Krylov {
public:
    virtual ~Krylov() = default;

    // Begins with the true residual, scaled to a mean magnitude of 1.
    void start(const Residual& residual, StoppingRule& rule) {
        unit_ = residual.norm() / residual.totalRows();
        solution_ = residual.system().solution;
        stepScale_ = unit_ * residual.scale();
        vectorKernels<T>().narrow(rows_, 1 / unit_, residual.vector(), r_.data());
        fresh_ = true;
        rule.restart(residual.norm());
    }

    // One iteration. Returns false after a breakdown.
    virtual bool step(LinearMap<T>& a, LinearMap<T>& preconditioner, StoppingRule& rule) = 0;

    Status solve(LinearMap<T>& a, LinearMap<T>& preconditioner, StoppingRule& rule) {
        for (;;) {
            if (const std::optional<Status> verdict = rule.verdict()) return *verdict;
            if (!step(a, preconditioner, rule)) return Status::breakdown;
        }
    }

    // Nominal nanoseconds for an iteration on this rank
    virtual double work(const LinearMap<T>& a, const LinearMap<T>& preconditioner) const = 0;
    virtual std::size_t bytes() const = 0;

protected:
    Krylov(Communicator& comm, Index rows, Index extent) : comm_(comm), rows_(rows), r_(extent) {}

    // x += alpha p and r -= alpha q. Returns this rank's sum of |r|.
    double advance(T alpha, const T* p, const T* q) {
        return vectorKernels<T>().advance(rows_, stepScale_ * alpha, p, solution_, alpha, q,
                                          r_.data());
    }

    Communicator& comm_;
    Index rows_;
    Buffer<T> r_;
    double unit_ = 1;  // of r_
    bool fresh_ = true;

private:
    double* solution_ = nullptr;
    double stepScale_ = 1;
};

}  // namespace pcgbandit

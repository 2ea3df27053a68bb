// Flexible conjugate gradients (Notay, 2000), keeping one direction. It takes a preconditioner that
// is nonlinear, unsymmetric or of either sign.
#pragma once

#include <cmath>

#include "communicator.hpp"
#include "kernels.hpp"

namespace pcgbandit {

// Vectors are in precision T, and the solution is always in double.
template <class T>
class FlexibleCg {
public:
    FlexibleCg(Communicator& comm, Index rows, Index extent)
        : comm_(comm), rows_(rows), r_(extent), z_(extent), p_(extent), q_(extent) {}

    // Begins with the residual `scale * residual`.
    void start(const double* residual, double scale) {
        vectorKernels<T>().narrow(rows_, scale, residual, r_.data());
        curvature_ = 0;
    }

    struct Step {
        bool ok;      // false after a breakdown, which leaves the solution as it was
        double norm;  // sum |r|
        bool late;    // on any rank
    };

    // One iteration, which adds `unit` times its correction to the solution.
    Step step(LinearMap<T>& a, LinearMap<T>& preconditioner, double* solution, double unit,
              bool late) {
        const VectorKernels<T>& k = vectorKernels<T>();
        const Index n = padded(rows_);
        preconditioner.apply(r_.data(), z_.data());
        if (curvature_ > 0) {
            const double beta = -comm_.total(k.dot(n, z_.data(), q_.data())) / curvature_;
            k.combine(n, T(beta), p_.data(), 1, z_.data());
        }
        std::swap(p_, z_);
        a.apply(p_.data(), q_.data());
        double dots[2] = {};
        inPieces(n, [&](Index first, Index count) {
            dots[0] += k.dot(count, &p_[first], &q_[first]);
            dots[1] += k.dot(count, &p_[first], &r_[first]);
        });
        comm_.sum(dots, 2);
        curvature_ = dots[0];
        const T alpha = T(dots[1] / curvature_);
        if (!(curvature_ > 0 && std::isfinite(curvature_) && std::isfinite(alpha))) {
            return {false, 0, false};
        }
        double sums[] = {
            k.advance(rows_, unit * alpha, p_.data(), solution, alpha, q_.data(), r_.data()),
            double(late)};
        comm_.sum(sums, 2);
        return {true, sums[0], sums[1] > 0};
    }

    double work() const { return 0.2 * sizeof(T) * rows_; }
    std::size_t bytes() const { return bytesOf(r_, z_, p_, q_); }

private:
    Communicator& comm_;
    Index rows_;
    Buffer<T> r_, z_, p_, q_;
    double curvature_ = 0;  // p . A p, or 0 before the first step
};

}  // namespace pcgbandit

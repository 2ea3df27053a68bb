// Flexible conjugate gradients (Notay, 2000), keeping one direction. It takes a preconditioner that
// is nonlinear, unsymmetric or of either sign. An iteration makes two reductions.
#pragma once

#include <cmath>
#include <utility>

#include "krylov.hpp"

namespace pcgbandit {

template <class T>
class FlexibleCg : public Krylov<T> {
public:
    FlexibleCg(Communicator& comm, Index rows, Index extent)
        : Krylov<T>(comm, rows, extent),
          z_(extent),
          p_(extent),
          q_(extent),
          w_(comm.parallel() ? extent : 0) {}

    bool step(LinearMap<T>& a, LinearMap<T>& preconditioner, StoppingRule& rule) override {
        rule.charge(work(a, preconditioner));
        const bool late = rule.late();
        preconditioner.apply(r_.data(), z_.data());
        const bool fresh = std::exchange(fresh_, false);
        const double slope = comm_.parallel() && !fresh ? turnInOneReduction(a) : turn(a, fresh);
        const T alpha = T(slope / curvature_);
        if (!(curvature_ > 0 && std::isfinite(curvature_) && std::isfinite(alpha))) {
            fresh_ = true;
            return false;
        }
        double sums[] = {this->advance(alpha, p_.data(), q_.data()), double(late)};
        comm_.sum(sums, 2);
        rule.count(unit_ * sums[0], sums[1] > 0);
        return true;
    }

    double work(const LinearMap<T>& a, const LinearMap<T>& preconditioner) const override {
        return a.work() + preconditioner.work() + 0.2 * sizeof(T) * rows_;
    }
    std::size_t bytes() const override { return bytesOf(r_, z_, p_, q_, w_); }

private:
    using Krylov<T>::comm_, Krylov<T>::rows_, Krylov<T>::r_, Krylov<T>::unit_, Krylov<T>::fresh_;

    // These two make z the next direction p, set q = A p and the curvature, and return p . r.
    double turn(LinearMap<T>& a, bool fresh) {
        const VectorKernels<T>& k = vectorKernels<T>();
        const Index n = padded(rows_);
        if (!fresh)
            k.combine(n, T(-k.dot(n, z_.data(), q_.data()) / curvature_), p_.data(), 1, z_.data());
        std::swap(p_, z_);
        a.apply(p_.data(), q_.data());
        double dots[2] = {};
        inPieces(n, [&](Index first, Index count) {
            dots[0] += k.dot(count, &p_[first], &q_[first]);
            dots[1] += k.dot(count, &p_[first], &r_[first]);
        });
        comm_.sum(dots, 2);
        curvature_ = dots[0];
        return dots[1];
    }

    // It multiplies z and not p, so no product waits for beta (Chronopoulos and Gear, 1989). It
    // relies on no symmetry or orthogonality, which an AMI and single precision would break.
    double turnInOneReduction(LinearMap<T>& a) {
        const VectorKernels<T>& k = vectorKernels<T>();
        a.apply(z_.data(), w_.data());
        enum { zq, zw, zr, pw, pr, products };
        double dots[products] = {};
        inPieces(padded(rows_), [&](Index first, Index count) {
            dots[zq] += k.dot(count, &z_[first], &q_[first]);
            dots[zw] += k.dot(count, &z_[first], &w_[first]);
            dots[zr] += k.dot(count, &z_[first], &r_[first]);
            dots[pw] += k.dot(count, &p_[first], &w_[first]);
            dots[pr] += k.dot(count, &p_[first], &r_[first]);
        });
        comm_.sum(dots, products);
        const T beta = T(-dots[zq] / curvature_);
        k.combine(padded(rows_), 1, z_.data(), beta, p_.data());
        k.combine(padded(rows_), 1, w_.data(), beta, q_.data());
        curvature_ = dots[zw] + beta * (dots[zq] + dots[pw] + beta * curvature_);
        return dots[zr] + beta * dots[pr];
    }

    Buffer<T> z_, p_, q_, w_;
    double curvature_ = 0;  // p . A p
};

}  // namespace pcgbandit

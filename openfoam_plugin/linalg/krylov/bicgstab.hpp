// BiCGStab (van der Vorst, 1992), preconditioned on the right. Each half of its iteration applies
// the preconditioner once, and counts as one here, so a solve can end after either.
#pragma once

#include <cmath>
#include <utility>

#include "krylov.hpp"

namespace pcgbandit {

template <class T>
class BiCgStab : public Krylov<T> {
public:
    BiCgStab(Communicator& comm, Index rows, Index extent)
        : Krylov<T>(comm, rows, extent),
          shadow_(extent),
          p_(extent),
          v_(extent),
          z_(extent),
          t_(extent) {}

    bool step(LinearMap<T>& a, LinearMap<T>& preconditioner, StoppingRule& rule) override {
        rule.charge(work(a, preconditioner));
        const bool late = rule.late();
        stabilises_ = !fresh_ && !stabilises_;
        const T length =
            stabilises_ ? stabilise(a, preconditioner) : biConjugate(a, preconditioner);
        if (!std::isfinite(length)) return false;
        double sums[] = {this->advance(length, z_.data(), (stabilises_ ? t_ : v_).data()),
                         double(late), 0};
        if (stabilises_) sums[2] = dot(shadow_, r_);
        comm_.sum(sums, 3);
        nextRho_ = sums[2];
        rule.count(unit_ * sums[0], sums[1] > 0);
        return std::isfinite(sums[0]);
    }

    double work(const LinearMap<T>& a, const LinearMap<T>& preconditioner) const override {
        return a.work() + preconditioner.work() + 0.25 * sizeof(T) * rows_;
    }
    std::size_t bytes() const override { return bytesOf(r_, shadow_, p_, v_, z_, t_); }

private:
    using Krylov<T>::comm_, Krylov<T>::rows_, Krylov<T>::r_, Krylov<T>::unit_, Krylov<T>::fresh_;

    double dot(const Buffer<T>& x, const Buffer<T>& y) const {
        return vectorKernels<T>().dot(padded(rows_), x.data(), y.data());
    }

    T biConjugate(LinearMap<T>& a, LinearMap<T>& preconditioner) {
        const auto combine = vectorKernels<T>().combine;
        const Index n = padded(rows_);
        const T beta = T(nextRho_ / rho_ * alpha_ / omega_);
        // After a breakdown it begins again from the residual that it has.
        const bool again = std::exchange(fresh_, false) || beta == 0 || !std::isfinite(beta);
        if (again) {
            for (Buffer<T>* copy : {&shadow_, &p_}) combine(n, 1, r_.data(), 0, copy->data());
        } else {
            inPieces(n, [&](Index first, Index count) {
                combine(count, T(-omega_), &v_[first], 1, &p_[first]);
                combine(count, 1, &r_[first], beta, &p_[first]);
            });
        }
        preconditioner.apply(p_.data(), z_.data());
        a.apply(z_.data(), v_.data());
        double dots[] = {dot(shadow_, v_), again ? dot(r_, r_) : 0};
        comm_.sum(dots, 2);
        rho_ = again ? dots[1] : nextRho_;
        return T(alpha_ = rho_ / dots[0]);
    }

    T stabilise(LinearMap<T>& a, LinearMap<T>& preconditioner) {
        preconditioner.apply(r_.data(), z_.data());
        a.apply(z_.data(), t_.data());
        double dots[] = {dot(t_, r_), dot(t_, t_)};
        comm_.sum(dots, 2);
        return T(omega_ = dots[0] / dots[1]);
    }

    Buffer<T> shadow_, p_, v_, z_, t_;
    double rho_ = 1, nextRho_ = 1, alpha_ = 1, omega_ = 1;
    bool stabilises_ = false;  // whether the last step was a second half
};

}  // namespace pcgbandit

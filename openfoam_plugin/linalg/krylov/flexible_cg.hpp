// Flexible conjugate gradients (Notay, 2000), keeping one direction. It takes a preconditioner that
// is nonlinear, unsymmetric or of either sign.
#pragma once

#include <cmath>
#include <utility>

#include "krylov.hpp"

namespace pcgbandit {

template <class T>
class FlexibleCg : public Krylov<T> {
public:
    FlexibleCg(Communicator& comm, Index rows, Index extent)
        : Krylov<T>(comm, rows, extent), z_(extent), p_(extent), q_(extent) {}

    bool step(LinearMap<T>& a, LinearMap<T>& preconditioner, StoppingRule& rule) override {
        const VectorKernels<T>& k = vectorKernels<T>();
        const Index n = padded(rows_);
        rule.charge(work(a, preconditioner));
        const bool late = rule.late();
        preconditioner.apply(r_.data(), z_.data());
        if (!std::exchange(fresh_, false)) {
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
    std::size_t bytes() const override { return bytesOf(r_, z_, p_, q_); }

private:
    using Krylov<T>::comm_, Krylov<T>::rows_, Krylov<T>::r_, Krylov<T>::unit_, Krylov<T>::fresh_;

    Buffer<T> z_, p_, q_;
    double curvature_ = 0;  // p . A p
};

}  // namespace pcgbandit

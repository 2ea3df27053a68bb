// Solves with L D L^T, for every kind of Cholesky factorisation, or with L D U.
#pragma once

#include "linalg/matrix/weak_modes.hpp"

namespace pcgbandit {

// L has a unit diagonal, which is not stored, and is held by columns.
struct Triangle {
    Index rows = 0;
    const Index *start = nullptr, *row = nullptr;
    const double* value = nullptr;

    // x = L^-1 x. Each entry goes through `settle(j, x[j])` before the later ones use it.
    template <class Settle>
    void forward(double* x, Settle settle) const {
        for (Index j = 0; j < rows; ++j) {
            settle(j, x[j]);
            const double known = x[j];
            for (Index k = start[j], end = start[j + 1]; k < end; ++k)
                x[row[k]] -= value[k] * known;
        }
    }

    void forward(double* x) const {
        forward(x, [](Index, double) {});
    }

    // x = L^-T D^-1 x
    void backward(const double* reciprocalPivot, double* __restrict x) const {
        for (Index j = rows; j-- > 0;) {
            double sum = x[j] * reciprocalPivot[j];
            // The nearest row comes last, since it is the one still being computed.
            for (Index k = start[j + 1], first = start[j]; k-- > first;)
                sum -= value[k] * x[row[k]];
            x[j] = sum;
        }
    }

    double work() const { return rows ? 3.0 * rows + 1.0 * start[rows] : 0; }
};

// The D of a complete factorisation, guarded as weak_modes.hpp says. Solving with L gathers any
// quantity of the rows into the pivots, as a restriction does.
class GuardedPivots {
public:
    explicit GuardedPivots(Index rows = 0) : reciprocal_(rows), noise_(rows, notWeak) {}

    // Overwrites the rows' `norms` and `counts`. The latter is null for a loop in double precision.
    void take(const Triangle& l, const double* pivots, double* norms, double* counts) {
        if (counts) l.forward(counts);
        weakness_ = Weakness::none;
        l.forward(norms, [&](Index j, double& gathered) {
            const double pivot = std::abs(pivots[j]), norm = std::abs(gathered);
            reciprocal_[j] = 0;
            noise_[j] = unlimited;
            if (isSingular(pivot, norm)) return void(gathered = 0);
            const Weakness weakness =
                weaknessOf(pivot, norm, counts ? std::abs(counts[j]) : unlimited);
            reciprocal_[j] = 1 / pivots[j];
            noise_[j] = weakness == Weakness::none ? notWeak : 0;
            weakness_ = std::max(weakness_, weakness);
        });
    }

    Weakness weakness() const { return weakness_; }

    // Overwrites the rows' `noise`.
    void expect(const Triangle& l, double* noise) {
        l.forward(noise, [&](Index j, double& gathered) {
            if (noise_[j] == unlimited) return void(gathered = 0);
            if (noise_[j] != notWeak) noise_[j] = std::abs(gathered);
        });
    }

    void solveInPlace(const Triangle& l, const Triangle& transposedU, double* x) {
        l.forward(x, [&](Index j, double& residual) {
            if (noise_[j] > 0) filter(residual, noise_[j]);
        });
        transposedU.backward(reciprocal_.data(), x);
    }

    std::size_t bytes() const { return bytesOf(reciprocal_, noise_); }

private:
    static constexpr double notWeak = -1;

    std::vector<double> reciprocal_, noise_;  // the noise of a singular pivot is unlimited
    Weakness weakness_ = Weakness::none;
};

}  // namespace pcgbandit

// A sealed pocket, an insulated island or a floating conductor has a mode that costs almost no
// energy. A preconditioner divides by that energy, and so would turn the rounding in a residual
// into an error of any size, which no later residual shows.
//
// A coarse row or a pivot stands for such a mode. `norm` sums the norms of the `rows` fine rows
// that it gathers, and so sets the scale of their rounding. A singular mode is never corrected, and
// a weak one only once its residual has risen above the noise.
#pragma once

#include <cmath>

#include "residual.hpp"

namespace pcgbandit {

inline bool isSingular(double energy, double norm) {
    return !(energy > 8 * Residual::epsilon * norm);
}

// The precision in which rounding harms a mode. Each includes the one before.
enum class Weakness { none, inSingle, inDouble };

// In double precision, rounding could move the solution by over 2e-4 of its size. In single
// precision it adds up at random, to about 1 % of a local correction.
inline Weakness weaknessOf(double energy, double norm, double rows) {
    if (energy < 1e-12 * norm) return Weakness::inDouble;
    return energy * std::sqrt(rows) < 1e-5 * norm ? Weakness::inSingle : Weakness::none;
}

// CG must not see a mode come and go, so one that has passed stays for the rest of the pass.
template <class T>
void filter(T& residual, T& noise) {
    std::abs(residual) <= noise ? residual = 0 : noise = 0;
}

// The noise in each row of a Krylov loop's residual, in its units and its precision T. CG diverges
// if it has to get below what is held back, so that is at most a tenth of its `goal`.
template <class T>
void noiseOf(const Residual& residual, double goal, Weakness weakness, T* noise) {
    const System& s = residual.system();
    const double* r = residual.vector();
    const double unit = residual.totalRows() / residual.norm();
    constexpr double recurrence = 4 * std::numeric_limits<T>::epsilon();
    const double product = weakness != Weakness::inDouble
                               ? 0
                               : Residual::epsilon * std::min(1.0, 0.1 * goal / residual.floor());
    for (Index i = 0; i < s.rows; ++i) {
        const double terms = std::abs(s.diagonal[i] * s.solution[i]);
        noise[i] = T(unit * (recurrence * std::abs(r[i]) + product * terms));
    }
}

}  // namespace pcgbandit

// Solves with L D L^T, for the complete and the incomplete Cholesky factorisation.
#pragma once

#include "linalg/types.hpp"

namespace pcgbandit {

// L has a unit diagonal, which is not stored, and is held by columns.
struct TriangularFactor {
    Index rows = 0;
    const Index *start = nullptr, *row = nullptr;
    const double *value = nullptr, *reciprocalPivot = nullptr;

    void solveInPlace(double* __restrict x) const {
        for (Index j = 0; j < rows; ++j) {
            const double known = x[j];
            for (Index k = start[j], end = start[j + 1]; k < end; ++k)
                x[row[k]] -= value[k] * known;
        }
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

}  // namespace pcgbandit

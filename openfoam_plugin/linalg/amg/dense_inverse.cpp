#include "dense_inverse.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace pcgbandit {

DenseInverse::DenseInverse(const Csr& a) : n_(a.rows()), matrix_(n_ * n_, 0), inverse_(n_ * n_) {
    for (Index i = 0; i < n_; ++i) {
        for (Index k = a.start[i]; k < a.start[i + 1]; ++k)
            matrix_[i * n_ + a.column[k]] += a.value[k];
    }
    invert();
}

// Gauss-Jordan elimination. A pivot that has cancelled to rounding marks a singular matrix, and
// its unknown is held at zero.
void DenseInverse::invert() {
    const Index n = n_;
    std::copy(matrix_.begin(), matrix_.end(), inverse_.begin());
    for (Index p = 0; p < n; ++p) {
        double* __restrict pivotRow = &inverse_[p * n];
        const double reciprocal =
            pivotRow[p] > 1e-11 * std::abs(matrix_[p * n + p]) ? 1 / pivotRow[p] : 0;
        pivotRow[p] = 1;
        for (Index j = 0; j < n; ++j) pivotRow[j] *= reciprocal;
        for (Index i = 0; i < n; ++i) {
            double* __restrict row = &inverse_[i * n];
            if (i == p || row[p] == 0) continue;
            const double factor = std::exchange(row[p], 0);
            for (Index j = 0; j < n; ++j) row[j] -= factor * pivotRow[j];
        }
    }
}

void DenseInverse::apply(const float* b, float* x) const {
    double sums[maxRows] = {};
    for (Index j = 0; j < n_; ++j) {
        for (Index i = 0; i < n_; ++i) sums[i] += inverse_[j * n_ + i] * b[j];
    }
    std::copy_n(sums, n_, x);
}

void DenseInverse::rescale(const float* factor) {
    for (Index i = 0; i < n_; ++i) {
        double *row = &matrix_[i * n_], before = 0, after = 0;
        for (Index j = 0; j < n_; ++j) {
            before += row[j];
            after += row[j] *= double(factor[i]) * factor[j];
        }
        row[i] += before * factor[i] * factor[i] - after;
    }
    invert();
}

}  // namespace pcgbandit

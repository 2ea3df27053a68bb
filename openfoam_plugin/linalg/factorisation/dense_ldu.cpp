#include "dense_ldu.hpp"

#include <algorithm>

namespace pcgbandit {

DenseLdu::DenseLdu(const Csr& a) : n_(a.rows()), matrix_(n_ * n_, 0), work_(n_ * n_), pivots_(n_) {
    for (Index i = 0; i < n_; ++i) {
        for (Index k = a.start[i]; k < a.start[i + 1]; ++k)
            matrix_[i * n_ + a.column[k]] += a.value[k];
        for (Index j = i + 1; j < n_; ++j) row_.push_back(j);
        start_.push_back(Index(row_.size()));
    }
    lower_.resize(row_.size());
    upper_.resize(row_.size());
}

void DenseLdu::factorise(const float* norms, const float* counts) {
    double pivots[maxRows], gathered[maxRows], rowNorms[maxRows], rowCounts[maxRows];
    std::copy_n(norms, n_, gathered);
    std::copy(matrix_.begin(), matrix_.end(), work_.begin());
    double *l = lower_.data(), *u = upper_.data();
    for (Index p = 0; p < n_; ++p) {
        const double* __restrict pivotRow = &work_[p * n_];
        pivots[p] = isSingular(std::abs(pivotRow[p]), std::abs(gathered[p])) ? 0 : pivotRow[p];
        const double reciprocal = pivots[p] ? 1 / pivots[p] : 0;
        for (Index i = p + 1; i < n_; ++i) {
            double* __restrict row = &work_[i * n_];
            const double factor = *l++ = row[p] * reciprocal;
            *u++ = pivotRow[i] * reciprocal;
            if (factor == 0) continue;
            for (Index j = p + 1; j < n_; ++j) row[j] -= factor * pivotRow[j];
            gathered[i] -= factor * gathered[p];
        }
    }
    std::copy_n(norms, n_, rowNorms);
    std::copy_n(counts, n_, rowCounts);
    pivots_.take(lower(), pivots, rowNorms, rowCounts);
}

void DenseLdu::expect(const float* noise) {
    double wide[maxRows];
    std::copy_n(noise, n_, wide);
    pivots_.expect(lower(), wide);
}

void DenseLdu::apply(const float* b, float* x) {
    double wide[maxRows];
    std::copy_n(b, n_, wide);
    pivots_.solveInPlace(lower(), upper(), wide);
    std::copy_n(wide, n_, x);
}

void DenseLdu::rescale(const float* factor) {
    for (Index i = 0; i < n_; ++i) {
        double *row = &matrix_[i * n_], before = 0, after = 0;
        for (Index j = 0; j < n_; ++j) {
            before += row[j];
            after += row[j] *= double(factor[i]) * factor[j];
        }
        row[i] += before * factor[i] * factor[i] - after;
    }
}

}  // namespace pcgbandit

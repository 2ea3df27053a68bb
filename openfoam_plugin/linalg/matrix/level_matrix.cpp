#include "level_matrix.hpp"

#include <algorithm>
#include <cmath>

namespace pcgbandit {

LevelMatrix::LevelMatrix(Index rows, SlicedMatrix<BFloat16> offDiagonal, Halo halo)
    : rows_(rows),
      offDiagonal_(std::move(offDiagonal)),
      rowSum_(rows),
      weight_(rows),
      halo_(std::move(halo)) {}

LevelMatrix::LevelMatrix(const Csr& a, Halo halo) : LevelMatrix(a.rows(), {}, std::move(halo)) {
    Csr others;
    others.start = a.start;
    others.makeRoom(a.entries());
    Index count = 0;
    for (Index i = 0; i < rows_; ++i) {
        double sum = 0;
        for (Index k = a.start[i]; k < a.start[i + 1]; ++k) {
            sum += a.value[k];
            others.column[count] = a.column[k];
            others.value[count] = a.value[k];
            count += a.column[k] != i;
        }
        others.start[i + 1] = count;
        rowSum_[i] = float(sum);
    }
    others.sortRows();
    offDiagonal_ = SlicedMatrix<BFloat16>(others);
    kernels().l1Weights(offDiagonal_.view(), rowSum_.data(), weight_.data());
}

void LevelMatrix::residual(const float* b, float* x, float* r) {
    fetchGhosts(x);
    kernels().residual(turn(), b, x, r);
    addUnstored(x, -1, nullptr, r);
}

void LevelMatrix::relax(float omega, const float* b, float* x, float* y, bool ghostsKnown) {
    if (!ghostsKnown) fetchGhosts(x);
    kernels().relax(turn(), omega, b, x, y);
    addUnstored(x, -omega, weight_.data(), y);
}

void LevelMatrix::relaxZero(float omega, const float* b, float* y) const {
    kernels().relaxZero(view(), omega, b, y);
}

void LevelMatrix::norms(float* y) const {
    for (Index i = 0; i < rows_; ++i) y[i] = float(weight_[i] > 0) / (weight_[i] + 1e-37f);
}

void LevelMatrix::rescale(float* factor) {
    halo_.fill(factor);
    for (Index i = 0; i < rows_; ++i) rowSum_[i] *= factor[i] * factor[i];
    kernels().rescale(offDiagonal_.view(), factor, rowSum_.data(), weight_.data());
}

// Rescaling makes up for rows that differ in size, but not for other row sums. Those may differ in
// a few cells, such as a pressure's reference cell, which costs CG an iteration each.
bool LevelMatrix::resembles(const LevelMatrix& other, Communicator& comm) const {
    // The mean of |a - b| / (a + b) over the rows' norms, the same for the sum over the row sums,
    // and the row sums of a few cells
    constexpr double normsDiffer = 0.15, sumsDiffer = 0.3, fewCells = 5;
    double sums[] = {0, 0, 0, double(rows_)};
    for (Index i = 0; i < rows_; ++i) {
        sums[0] +=
            std::abs(weight_[i] - other.weight_[i]) / (weight_[i] + other.weight_[i] + 1e-30f);
        sums[1] += std::abs(rowSum_[i] - other.rowSum_[i]);
        sums[2] += std::abs(rowSum_[i] + other.rowSum_[i]);
    }
    comm.sum(sums, 4);
    return sums[0] < normsDiffer * sums[3] && sums[1] < sumsDiffer * sums[2] + fewCells;
}

}  // namespace pcgbandit

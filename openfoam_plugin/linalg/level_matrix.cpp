#include "level_matrix.hpp"

#include <algorithm>
#include <cmath>

namespace pcgbandit {

LevelMatrix::LevelMatrix(Index rows) : rows_(rows), rowSum_(rows), weight_(rows) {}

LevelMatrix::LevelMatrix(const Csr& a, Halo halo) : LevelMatrix(a.rows()) {
    halo_ = std::move(halo);
    Csr others = a;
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
    offDiagonal_ = SlicedMatrix<Rough>(others);
    kernels().l1Weights(offDiagonal_.view(), rowSum_.data(), weight_.data());
}

void LevelMatrix::residual(const float* b, float* x, float* r) {
    halo_.fill(x);
    kernels().residual(turn(), b, x, r);
    addUnstored(x, -1, nullptr, r);
}

void LevelMatrix::relax(float omega, const float* b, float* x, float* y) {
    halo_.fill(x);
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
    double sums[] = {0, 0, 0, double(rows_)};
    for (Index i = 0; i < rows_; ++i) {
        sums[0] +=
            std::abs(weight_[i] - other.weight_[i]) / (weight_[i] + other.weight_[i] + 1e-30f);
        sums[1] += std::abs(rowSum_[i] - other.rowSum_[i]);
        sums[2] += std::abs(rowSum_[i] + other.rowSum_[i]);
    }
    comm.sum(sums, 4);
    return sums[0] < 0.15 * sums[3] && sums[1] < 0.3 * sums[2] + 5;
}

FineMatrix::FineMatrix(Communicator& comm, const System& system, const Partition& partition,
                       const Couplings& fixed, bool foreign)
    : LevelMatrix(system.rows),
      narrowed_(system.faces + fixed.row.size() + 1, 0),
      couplingValues_(fixed.row.size()),
      foreign_(foreign) {
    const Csr pattern = assemblePattern(system, partition, fixed);
    halo_ = Halo(comm, partition, pattern.ghosts);
    offDiagonal_ = SlicedMatrix<Rough>(pattern, origins_);
    exact_.resize(origins_.size());
    if (!foreign) return;
    foreignRows_ = system.interfaces->foreignRows();
    std::sort(foreignRows_.begin(), foreignRows_.end());
    foreignRows_.erase(std::unique(foreignRows_.begin(), foreignRows_.end()), foreignRows_.end());
    foreignSums_.resize(rows_);
    wideIn_.resize(rows_);
    wideOut_.resize(rows_);
}

void FineMatrix::refill(const System& system, const double* rowSums, double scale) {
    const auto narrow = kernels().single.narrow;
    scale_ = scale;
    system.interfaces->fixedValues(couplingValues_.data());
    narrow(system.faces, scale, system.upper, narrowed_.data() + 1);
    narrow(Index(couplingValues_.size()), scale, couplingValues_.data(),
           narrowed_.data() + 1 + system.faces);
    narrow(rows_, scale, rowSums, rowSum_.data());
    kernels().refill(offDiagonal_.view(), narrowed_.data(), origins_.data(), exact_.data(),
                     rowSum_.data(), weight_.data());
    if (!foreign_) return;

    for (const Index i : foreignRows_) foreignSums_[i] = 0;
    system.interfaces->addRowSums(foreignSums_.data(), true);
    for (const Index i : foreignRows_) {
        const double norm =
            (weight_[i] ? 1 / weight_[i] : 0) + 2 * std::abs(scale * foreignSums_[i]);
        weight_[i] = norm > 1e-30 ? float(1 / norm) : 0;
    }
}

void FineMatrix::apply(float* x, float* y) {
    halo_.fill(x);
    backwards_ = !backwards_;
    kernels().product({offDiagonal_.view(exact_, backwards_), rowSum_.data(), nullptr, backwards_},
                      x, y);
    addUnstored(x, 1, nullptr, y);
}

// The row sums include the foreign coefficients, so these too act on differences.
void FineMatrix::addUnstored(const float* x, float factor, const float* weight, float* y) {
    if (!foreign_) return;
    for (const Index i : foreignRows_) {
        wideIn_[i] = x[i];
        wideOut_[i] = -foreignSums_[i] * x[i];
    }
    interfaces_->add(wideIn_.data(), wideOut_.data(), true);
    for (const Index i : foreignRows_) {
        y[i] += factor * (weight ? weight[i] : 1) * float(scale_ * wideOut_[i]);
    }
}

std::size_t FineMatrix::bytes() const {
    return LevelMatrix::bytes() +
           bytesOf(origins_, narrowed_, exact_, foreignSums_, wideIn_, wideOut_);
}

}  // namespace pcgbandit

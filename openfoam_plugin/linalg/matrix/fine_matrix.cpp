#include "fine_matrix.hpp"

#include <algorithm>
#include <cmath>

namespace pcgbandit {

FinePattern::FinePattern(Topology& topology, const System& system, bool forAsymmetric)
    : asymmetric(forAsymmetric), foreign(topology.foreign) {
    const Couplings& fixed = topology.couplings(system, false);
    IndexCsr pattern = assemblePattern(system, topology.partition, fixed, asymmetric);
    halo = Halo(topology.comm, topology.partition, pattern.ghosts);
    border = Border(pattern);
    Array<Index> entries;
    slices = std::make_shared<SlicedPattern>(pattern, sizeof(BFloat16), entries);
    origins.resize(entries.size());
    std::transform(entries.begin(), entries.end(), origins.begin(),
                   [&](Index k) { return k < 0 ? 0 : pattern.value[k]; });
    narrowed = Loan<float>((1 + asymmetric) * system.faces + fixed.row.size() + 1);
    couplingValues.resize(fixed.row.size());
    if (!foreign) return;
    foreignRows = system.interfaces->rows(true);
    wideIn.resize(system.rows);
    wideOut.resize(system.rows);
}

std::size_t FinePattern::bytes() const {
    return bytesOf(origins, narrowed, wideIn, wideOut) + border.bytes();
}

FineMatrix::FineMatrix(FinePattern& pattern, Index rows)
    : LevelMatrix(rows, SlicedMatrix<BFloat16>(pattern.slices), pattern.halo),
      pattern_(pattern),
      rest_(pattern.origins.size()),
      borderValues_(pattern.border.size()),
      foreignSums_(pattern.foreign ? rows : 0) {}

void FineMatrix::refill(const System& system, const double* rowSums, double scale) {
    const auto narrow = kernels().float32.narrow;
    FinePattern& p = pattern_;
    scale_ = scale;
    p.narrowed[0] = 0;
    system.interfaces->fixedValues(p.couplingValues.data());
    narrow(system.faces, scale, system.upper, p.narrowed.data() + 1);
    narrow(Index(p.couplingValues.size()), scale, p.couplingValues.data(),
           p.narrowed.data() + 1 + system.faces);
    if (p.asymmetric)
        narrow(system.faces, scale, system.lower,
               &p.narrowed[1 + system.faces + p.couplingValues.size()]);
    narrow(rows_, scale, rowSums, rowSum_.data());
    kernels().refill(offDiagonal_.view(), p.narrowed.data(), p.origins.data(), rest_.data(),
                     rowSum_.data(), weight_.data());
    p.border.refill(p.narrowed.data(), borderValues_.data(), weight_.data());
    if (!p.foreign) return;

    for (const Index i : p.foreignRows) foreignSums_[i] = 0;
    system.interfaces->addRowSums(foreignSums_.data(), true);
    for (const Index i : p.foreignRows) {
        const double norm =
            (weight_[i] ? 1 / weight_[i] : 0) + 2 * std::abs(scale * foreignSums_[i]);
        weight_[i] = norm > emptyRowNorm ? float(1 / norm) : 0;
    }
}

void FineMatrix::apply(float* x, float* y) {
    fetchGhosts(x);
    const SquareView a = turn();
    kernels().product(a, rest_.data() + a.backwards * rest_.size(), x, y);
    addUnstored(x, 1, nullptr, y);
}

// The row sums include the foreign coefficients, so these too act on differences.
void FineMatrix::addUnstored(const float* x, float factor, const float* weight, float* y) {
    FinePattern& p = pattern_;
    halo_.wait();
    p.border.add(borderValues_.data(), x, factor, weight, y);
    if (!p.foreign) return;
    for (const Index i : p.foreignRows) {
        p.wideIn[i] = x[i];
        p.wideOut[i] = -foreignSums_[i] * x[i];
    }
    interfaces_->add(p.wideIn.data(), p.wideOut.data(), true);
    for (const Index i : p.foreignRows) {
        y[i] += factor * (weight ? weight[i] : 1) * float(scale_ * p.wideOut[i]);
    }
}

std::size_t FineMatrix::bytes() const {
    return LevelMatrix::bytes() + bytesOf(rest_, borderValues_, foreignSums_);
}

}  // namespace pcgbandit

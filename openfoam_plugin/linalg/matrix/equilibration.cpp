#include "equilibration.hpp"

#include <algorithm>
#include <cmath>

namespace pcgbandit {
namespace {

// Jacobi steps on A s = 0. They remove the part of s that varies from cell to cell, which is what
// would spoil the aggregates.
constexpr int smoothingSteps = 40;
constexpr double damping = 0.8;
// Beside a fixed value s decays without end, so it keeps this share of its start.
constexpr double leastShare = 1e-6;

}  // namespace

Equilibration::Equilibration(Topology& topology, const Residual& residual, Index extent)
    : topology_(topology), residual_(residual), r_(extent), z_(extent) {
    const System& s = residual.system();
    for (auto* v :
         {&scales_, &diagonal_, &rowSums_, &in_, &out_, interfaceSums_, interfaceSums_ + 1})
        v->resize(s.rows);
    upper_.resize(s.faces);
    owner_.assign(s.owner, s.owner + s.faces);
    neighbour_.assign(s.neighbour, s.neighbour + s.faces);
    const std::vector<double> ones(s.rows, 1);
    system_ = {s.rows,        s.faces,       owner_.data(), neighbour_.data(), diagonal_.data(),
               upper_.data(), upper_.data(), this,          nullptr,           nullptr};
    topology.comm.checkpoint();

    findScales();
    const double scale = residual.scale();
    for (Index i = 0; i < s.rows; ++i)
        diagonal_[i] = scale * s.diagonal[i] * scales_[i] * scales_[i];
    for (Index f = 0; f < s.faces; ++f)
        upper_[f] = scale * s.upper[f] * scales_[s.owner[f]] * scales_[s.neighbour[f]];
    for (const bool foreignOnly : {false, true})
        add(ones.data(), interfaceSums_[foreignOnly].data(), foreignOnly);
    multiply(system_, ones.data(), rowSums_.data());
    fixedValues_ = scaled(topology.couplings(s, false)).value;
}

void Equilibration::findScales() {
    const System& s = residual_.system();
    const auto start = [&](Index i) {
        return 1 / std::sqrt(std::abs(residual_.scale() * s.diagonal[i]));
    };
    for (Index i = 0; i < s.rows; ++i) scales_[i] = start(i);
    for (int step = 0; step < smoothingSteps; ++step) {
        multiply(s, scales_.data(), out_.data());
        for (Index i = 0; i < s.rows; ++i)
            scales_[i] =
                std::max(scales_[i] - damping * out_[i] / s.diagonal[i], leastShare * start(i));
    }
}

Couplings Equilibration::scaled(Couplings c) const {
    const Partition& partition = topology_.partition;
    std::vector<Global> ghosts;
    std::copy_if(c.column.begin(), c.column.end(), std::back_inserter(ghosts),
                 [&](Global column) { return !partition.owns(column); });
    std::sort(ghosts.begin(), ghosts.end());
    std::vector<double> scales = scales_;
    Halo(topology_.comm, partition, ghosts).fill(scales);
    for (std::size_t k = 0; k < c.row.size(); ++k) {
        const Global j = c.column[k];
        const auto ghost = std::lower_bound(ghosts.begin(), ghosts.end(), j) - ghosts.begin();
        c.value[k] *=
            residual_.scale() * scales[c.row[k]] *
            scales[partition.owns(j) ? j - partition.first() : padded(partition.rows()) + ghost];
    }
    return c;
}

void Equilibration::add(const double* x, double* y, bool foreignOnly) {
    for (Index i = 0; i < system_.rows; ++i) in_[i] = scales_[i] * x[i], out_[i] = 0;
    original().add(in_.data(), out_.data(), foreignOnly);
    for (Index i = 0; i < system_.rows; ++i) y[i] += residual_.scale() * scales_[i] * out_[i];
}

void Equilibration::addRowSums(double* sums, bool foreignOnly) const {
    for (Index i = 0; i < system_.rows; ++i) sums[i] += interfaceSums_[foreignOnly][i];
}

void Equilibration::fixedValues(double* values) const {
    std::copy(fixedValues_.begin(), fixedValues_.end(), values);
}

void Equilibration::Wrapped::apply(double* r, double* z) {
    const std::vector<double>& scales = e_.scales_;
    if (unit_ == 0) {
        for (std::size_t i = 0; i < scales.size(); ++i)
            unit_ = std::max(unit_, std::abs(scales[i] * r[i]));
        unit_ = e_.topology_.comm.largest(unit_);
    }
    for (std::size_t i = 0; i < scales.size(); ++i) e_.r_[i] = float(scales[i] * r[i] / unit_);
    inner_.apply(e_.r_.data(), e_.z_.data());
    for (std::size_t i = 0; i < scales.size(); ++i) z[i] = unit_ * scales[i] * e_.z_[i];
}

}  // namespace pcgbandit

#include "sweep_matrix.hpp"

#include <algorithm>

namespace pcgbandit {
namespace {

// A sweep over the faces needs them in this order, which a few meshes lack.
bool inOwnerOrder(const System& s) {
    bool ordered = std::is_sorted(s.owner, s.owner + s.faces);
    for (Index f = 0; f < s.faces; ++f) ordered &= s.owner[f] < s.neighbour[f];
    return ordered;
}

}  // namespace

SweepMatrix::SweepMatrix(const System& s)
    : rows_(s.rows),
      reciprocal_(rows_),
      weight_(rows_),
      c_(rows_),
      other_(rows_),
      x_(rows_),
      triangles_((!slicesSuit(s) && inOwnerOrder(s) ? faceTriangles : slicedTriangles)(s)),
      coupledRows_(s.interfaces->rows(false)),
      uncoupled_(coupledRows_.size()),
      wide_(rows_),
      coupledProduct_(rows_) {}

ResidualSums SweepMatrix::evaluate(const System& s, const double* x, double mean, double* r,
                                   double* scratch) {
    interfaces_ = s.interfaces;
    return triangles_->intake(s, x, mean, r, scratch, reciprocal_.data());
}

double SweepMatrix::start(const Residual& residual) {
    scale_ = float(residual.scale());
    const double unit = residual.norm() / residual.totalRows() * std::abs(residual.scale());
    kernels().sweeps.divide(padded(rows_), residual.vector(), 1 / unit, reciprocal_.data(), scale_,
                            c_.data(), weight_.data());
    std::fill_n(x_.data(), padded(rows_), 0.f);
    std::fill_n(other_.data(), padded(rows_), 0.f);
    for (std::size_t k = 0; k < coupledRows_.size(); ++k) uncoupled_[k] = c_[coupledRows_[k]];
    return unit;
}

void SweepMatrix::acrossInterfaces(const float* x) {
    for (const Index i : coupledRows_) wide_[i] = x[i], coupledProduct_[i] = 0;
    interfaces_->add(wide_.data(), coupledProduct_.data(), false);
}

void SweepMatrix::exchange() {
    acrossInterfaces(x_.data());
    for (std::size_t k = 0; k < coupledRows_.size(); ++k) {
        const Index i = coupledRows_[k];
        c_[i] = float(uncoupled_[k] - coupledProduct_[i] * reciprocal_[i]);
    }
}

double SweepMatrix::sweepPair(float omega) {
    return triangles_->sweepPair(omega, c_.data(), weight_.data(), other_.data(), x_.data());
}

CorrectionSums SweepMatrix::measure() const {
    return triangles_->measure(c_.data(), weight_.data(), other_.data(), x_.data());
}

double SweepMatrix::addTo(const Residual& residual, double step, double rounding) const {
    const System& s = residual.system();
    return kernels().sweeps.update({rows_, x_.data(), reciprocal_.data(), weight_.data(), s.source,
                                    step, residual.range().low, residual.range().high, rounding},
                                   s.solution);
}

void SweepMatrix::multiply(const float* x, float* y) {
    triangles_->product(weight_.data(), x, y);
    acrossInterfaces(x);
    for (const Index i : coupledRows_) y[i] += float(scale_ * coupledProduct_[i]);
}

void SweepMatrix::precondition(float omega, const float* r, float* z) {
    float* __restrict c = c_.data(), * __restrict other = other_.data();
    const float *reciprocal = reciprocal_.data(), inverseScale = 1 / scale_;
    for (Index i = 0, n = padded(rows_); i < n; ++i)
        c[i] = r[i] * (reciprocal[i] * inverseScale), other[i] = z[i] = 0;
    triangles_->sweepPair(omega, c, weight_.data(), other, z);
}

std::size_t SweepMatrix::bytes() const {
    return triangles_->bytes() + bytesOf(reciprocal_, weight_, c_, other_, x_);
}

}  // namespace pcgbandit

#include "sweep_matrix.hpp"

#include <algorithm>
#include <numeric>

namespace pcgbandit {

SweepMatrix::Triangle::Triangle(const System& s, bool upper) : near(padded(s.rows)) {
    const Index *row = upper ? s.owner : s.neighbour, *column = upper ? s.neighbour : s.owner;
    Array<Index> nearFace(padded(s.rows), -1);
    Csr a;  // of the far faces' numbers
    a.start.assign(s.rows + 2, 0);
    for (Index f = 0; f < s.faces; ++f) {
        const bool isNear = s.neighbour[f] == s.owner[f] + 1 && nearFace[row[f]] < 0;
        nearFace[row[f]] = isNear ? f : nearFace[row[f]];
        a.start[row[f] + 2] += !isNear;
    }
    std::partial_sum(a.start.begin(), a.start.end(), a.start.begin());
    a.makeRoom(a.entries());
    for (Index f = 0; f < s.faces; ++f) {
        if (nearFace[row[f]] == f) continue;
        const Index k = a.start[row[f] + 1]++;
        a.column[k] = column[f];
        a.value[k] = f;
    }
    a.start.pop_back();
    // OpenFOAM's order of faces is sorted already, but for a few meshes.
    bool sorted = true;
    for (Index f = 1; f < s.faces; ++f)
        sorted &=
            std::pair(s.owner[f - 1], s.neighbour[f - 1]) <= std::pair(s.owner[f], s.neighbour[f]);
    if (!sorted) a.sortRows();

    Array<Index> origins;
    pattern = std::make_unique<SlicedPattern>(a, sizeof(float), origins);
    far.resize(origins.size());
    const Index width = kernels().lanes;
    faces.resize(near.size() + far.size());
    lanes.resize(faces.size() / width);
    Index slot = 0, last = 0;  // padding rereads a face that is in the cache
    const auto addSlot = [&](auto faceOf) {
        unsigned live = 0;
        for (Index lane = 0; lane < width; ++lane) {
            const Index face = faceOf(lane);
            live |= unsigned(face >= 0) << lane;
            faces[std::size_t(slot) * width + lane] = last = face >= 0 ? face : last;
        }
        lanes[slot++] = std::uint16_t(live);
    };
    const SlicedView<float> slices = pattern->view(far, false);
    const Index* origin = origins.data();
    for (Index slice = 0; slice < slices.slices; ++slice) {
        addSlot([&](Index lane) { return nearFace[slice * width + lane]; });
        for (Index k = 0; k < slices.slice[slice].slots; ++k, origin += width)
            addSlot(
                [&](Index lane) { return origin[lane] < 0 ? -1 : Index(a.value[origin[lane]]); });
    }
}

SweepMatrix::SweepMatrix(const System& s)
    : rows_(s.rows),
      triangles_{{s, false}, {s, true}},
      reciprocal_(rows_),
      weight_(rows_),
      c_(rows_),
      other_(rows_),
      x_(rows_),
      coupledRows_(s.interfaces->rows(false)),
      coupledSlices_(padded(rows_) / kernels().lanes),
      uncoupled_(coupledRows_.size()) {
    for (const Index i : coupledRows_) coupledSlices_[i / kernels().lanes] = 1;
    for (auto* v : {&wide_, &coupledProduct_, &coupledSum_}) v->resize(padded(rows_));
}

ResidualSums SweepMatrix::evaluate(const System& s, const double* x, double mean, double* r) {
    interfaces_ = s.interfaces;
    for (const Index i : coupledRows_) coupledProduct_[i] = coupledSum_[i] = 0;
    s.interfaces->add(s.solution, coupledProduct_.data(), false);
    s.interfaces->addRowSums(coupledSum_.data(), false);

    static constexpr double noFace = 0;
    const auto sourceOf = [&](const Triangle& t, const double* values) {
        return TriangleSource{s.faces ? values : &noFace, t.faces.data(), t.lanes.data()};
    };
    const auto& [lower, upper] = triangles_;
    return kernels().sweeps.intake({rows_,
                                    s.diagonal,
                                    s.source,
                                    x,
                                    mean,
                                    {lower.view(false), upper.view(false)},
                                    {sourceOf(lower, s.lower), sourceOf(upper, s.upper)},
                                    coupledSlices_.data(),
                                    coupledProduct_.data(),
                                    coupledSum_.data()},
                                   r, reciprocal_.data());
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
    const SweepKernels& k = kernels().sweeps;
    k.forward(triangles_[0].view(false), omega, c_.data(), other_.data(), x_.data());
    return k.backward(triangles_[1].view(true), omega, c_.data(), weight_.data(), other_.data(),
                      x_.data());
}

CorrectionSums SweepMatrix::measure() const {
    const TriangleView both[] = {triangles_[0].view(false), triangles_[1].view(false)};
    return kernels().sweeps.measure(both, c_.data(), weight_.data(), x_.data());
}

double SweepMatrix::addTo(const Residual& residual, double step, double rounding) const {
    const System& s = residual.system();
    return kernels().sweeps.update({rows_, x_.data(), reciprocal_.data(), weight_.data(), s.source,
                                    step, residual.range().low, residual.range().high, rounding},
                                   s.solution);
}

void SweepMatrix::multiply(const float* x, float* y) {
    const TriangleView both[] = {triangles_[0].view(false), triangles_[1].view(false)};
    kernels().sweeps.product(both, weight_.data(), x, y);
    acrossInterfaces(x);
    for (const Index i : coupledRows_) y[i] += float(scale_ * coupledProduct_[i]);
}

void SweepMatrix::precondition(float omega, const float* r, float* z) {
    const SweepKernels& k = kernels().sweeps;
    float* __restrict c = c_.data(), * __restrict other = other_.data();
    const float *reciprocal = reciprocal_.data(), inverseScale = 1 / scale_;
    for (Index i = 0, n = padded(rows_); i < n; ++i)
        c[i] = r[i] * (reciprocal[i] * inverseScale), other[i] = z[i] = 0;
    k.forward(triangles_[0].view(false), omega, c, other, z);
    k.backward(triangles_[1].view(true), omega, c, weight_.data(), other, z);
}

std::size_t SweepMatrix::bytes() const {
    std::size_t sum =
        bytesOf(reciprocal_, weight_, c_, other_, x_, wide_, coupledProduct_, coupledSum_);
    for (const Triangle& t : triangles_)
        sum += t.pattern->bytes() + bytesOf(t.far, t.near, t.faces, t.lanes);
    return sum;
}

}  // namespace pcgbandit

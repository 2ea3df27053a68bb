#include "residual.hpp"

#include <cmath>

#include "linalg/kernels/kernels.hpp"
#include "weak_modes.hpp"

namespace pcgbandit {
namespace {

// The diagonal is wide if its arithmetic mean is this many times its geometric one.
constexpr double wideRatio = 1e6;
// A row whose sum is below this share of minus its diagonal belongs to no finite-volume Laplacian.
// The multigrid bears that in so many of the rows, unless one lacks a whole diagonal.
constexpr double deficit = 1e-3, bearableRows = 0.01;
// An iterate may raise the floor to this share of the first norm unquestioned.
constexpr double usualFloor = 1e-9;

double rowsInDeficit(const System& s, const double* rowSums) {
    if (!s.symmetric()) return 0;
    Index count = 0;
    for (Index i = 0; i < s.rows; ++i)
        count += (rowSums[i] + deficit * s.diagonal[i]) * s.diagonal[i] < 0;
    for (Index i = 0; count && i < s.rows; ++i) {
        if ((rowSums[i] + s.diagonal[i]) * s.diagonal[i] < 0) return unlimited;
    }
    return count;
}

}  // namespace

Residual::Residual(Communicator& comm, const Partition& partition)
    : comm_(comm),
      totalRows_(double(partition.total())),
      initial_(partition.rows()),
      guess_(partition.rows()),
      later_(2 * std::size_t(padded(partition.rows())) + widestVector) {}

void Residual::begin(const System& s, MatrixValues& values) {
    const Kernels& k = kernels();
    system_ = s;
    rows_ = nullptr;
    std::copy_n(s.solution, s.rows, guess_.data());

    std::uint64_t fingerprint = s.interfaces->valueFingerprint();
    fingerprint = k.fingerprint(s.rows * sizeof(double), s.diagonal, fingerprint);
    fingerprint = k.fingerprint(s.faces * sizeof(double), s.upper, fingerprint);
    if (!s.symmetric()) fingerprint = k.fingerprint(s.faces * sizeof(double), s.lower, fingerprint);
    const bool changed = values.version == 0 || fingerprint != values.fingerprint;
    values.fingerprint = fingerprint;
    multiply(s, s.solution, initial_.data(), &later_[second() - s.rows]);
    if (changed) {
        values.diagonal = k.sums(s.rows, s.diagonal);
        values.rowsInDeficit = rowsInDeficit(s, rowSums());
    }

    double sums[] = {
        k.sums(s.rows, s.solution).plain, values.diagonal.plain, values.diagonal.magnitudes,
        values.diagonal.exponents,        double(changed),       values.rowsInDeficit};
    comm_.sum(sums, 6);
    values.version += sums[4] > 0;
    scaled_ = sums[5] > bearableRows * totalRows_;
    takeScale({sums[1], sums[2], sums[3]});
    takeAsInitial(finish(initial_.data(), rowSums(), sums[0] / totalRows_));
}

void Residual::begin(const System& s, RowEvaluator& rows) {
    system_ = s;
    rows_ = &rows;
    scaled_ = false;
    takeAsInitial(takeByRows(initial_.data(), guess_.data(), true));
}

// Single precision must hold both ends of a wide diagonal.
void Residual::takeScale(const Sums& diagonal) {
    const double mean = diagonal.magnitudes / totalRows_,
                 geometricMean = std::exp2(diagonal.exponents / totalRows_);
    wide_ = mean > wideRatio * geometricMean;
    scale_ = std::copysign(1 / (wide_ ? std::sqrt(mean) * std::sqrt(geometricMean) : mean),
                           diagonal.plain);
}

void Residual::takeAsInitial(double normFactor) {
    normFactor_ = normFactor + 1e-20;
    initialNorm_ = norm_;
    initialFloor_ = floor_;
    moved_ = assumed_ = blownUp_ = false;
    if (wide_) settle(initial_.data());
    // The scratch has overwritten the margins of its two vectors.
    const std::size_t rows = system_.rows, copy = second();
    std::fill(&later_[rows], &later_[copy], 0);
    std::fill(&later_[copy + rows], &later_[copy + padded(system_.rows) + 3 * widestVector], 0);
}

double Residual::takeByRows(double* r, double* copy, bool first) {
    range_ = kernels().sweeps.range(system_.rows, system_.solution, copy);
    const double mean = first ? comm_.total(range_.sum) / totalRows_ : 0;
    const ResidualSums mine =
        rows_->evaluate(system_, copy, mean, r, first ? later_.data() : nullptr);
    double sums[] = {mine.norm,
                     mine.factor,
                     mine.size,
                     mine.diagonal.plain,
                     mine.diagonal.magnitudes,
                     mine.diagonal.exponents};
    comm_.sum(sums, 6);
    norm_ = sums[0];
    wholeFloor_ = floor_ = epsilon * sums[2];
    takeScale({sums[3], sums[4], sums[5]});
    return sums[1];
}

void Residual::take(double* r) {
    assumed_ = false;
    if (rows_) return void(takeByRows(r, &later_[second()], false));
    multiply(system_, system_.solution, r);
    finish(r, nullptr, 0);
}

double Residual::finish(double* r, const double* rowSums, double mean) {
    const System& s = system_;
    double sums[3];
    kernels().finishResidual(s.rows, s.source, s.diagonal, s.solution, rowSums, mean, r, sums);
    comm_.sum(sums, 3);
    norm_ = sums[0];
    wholeFloor_ = floor_ = epsilon * sums[2];
    return sums[1];
}

// The rounding of a penalty row would hide all the other rows. So a row that is down to its own
// rounding counts neither in the norm nor in the floor.
void Residual::settle(double* r) {
    double sums[2] = {};
    for (Index i = 0; i < system_.rows; ++i) {
        const double floor = epsilon * std::abs(system_.diagonal[i] * system_.solution[i]);
        if (std::abs(r[i]) <= floorSpread * floor) r[i] = 0;
        sums[0] += std::abs(r[i]);
        sums[1] += r[i] == 0 ? 0 : floor;
    }
    comm_.sum(sums, 2);
    norm_ = sums[0];
    floor_ = sums[1];
}

// A true correction d has the energy d . r. One that has run off along a singular mode has none.
bool Residual::correctionIsSingular() const {
    double sums[2] = {};
    for (Index i = 0; i < system_.rows; ++i) {
        const double d = system_.solution[i] - guess_[i];
        sums[0] += d * initial_[i];
        sums[1] += d * d * std::abs(system_.diagonal[i]);
    }
    comm_.sum(sums, 2);
    return isSingular(std::abs(sums[0]), sums[1]);
}

bool Residual::lostSign() const {
    const System& s = system_;
    Index i = 0;
    bool lost = false;
    for (; i < s.rows && guess_[i] > 0 && s.source[i] * s.diagonal[i] >= 0; ++i)
        lost |= s.solution[i] <= 0;
    double found[] = {double(lost), double(i < s.rows)};
    comm_.max(found, 2);
    return found[0] > 0 && found[1] == 0;
}

void Residual::update() {
    take(later_.data());
    moved_ = true;
    const double usual = std::max(floorSpread * initialFloor_, usualFloor * initialNorm_);
    blownUp_ = floor_ > usual && correctionIsSingular();
    if (blownUp_) {
        wholeFloor_ = floor_ = usual;
    } else if (wide_) {
        settle(later_.data());
    }
}

void Residual::restore() {
    std::copy_n(guess_.data(), system_.rows, system_.solution);
    take(initial_.data());
    moved_ = blownUp_ = false;
    if (wide_) settle(initial_.data());
}

}  // namespace pcgbandit

#include "residual.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/kernels/kernels.hpp"

namespace pcgbandit {

Residual::Residual(Communicator& comm, const Partition& partition)
    : comm_(comm),
      totalRows_(double(partition.total())),
      initial_(partition.rows()),
      current_(partition.rows()),
      guess_(partition.rows()) {}

void Residual::begin(const System& s, MatrixValues& values) {
    const Kernels& k = kernels();
    system_ = s;
    std::copy_n(s.solution, s.rows, guess_.data());

    std::uint64_t fingerprint = k.fingerprint(s.rows * sizeof(double), s.diagonal) +
                                3 * k.fingerprint(s.faces * sizeof(double), s.upper) +
                                5 * s.interfaces->valueFingerprint();
    if (s.lower != s.upper) fingerprint += 7 * k.fingerprint(s.faces * sizeof(double), s.lower);
    const bool changed = values.version == 0 || fingerprint != values.fingerprint;
    values.fingerprint = fingerprint;
    multiply(s, s.solution, initial_.data(), changed ? values.rowSums.data() : nullptr);

    double sums[5] = {0, 0, 0, 0, double(changed)};
    k.sums(s.rows, s.solution, sums);
    k.sums(s.rows, s.diagonal, sums + 2);
    comm_.sum(sums, 5);
    scale_ = std::copysign(totalRows_ / sums[3], sums[2]);
    values.version += sums[4] > 0;

    normFactor_ = finish(initial_, values.rowSums.data(), sums[0] / totalRows_) + 1e-20;
    initialNorm_ = norm_;
    moved_ = false;
}

double Residual::finish(std::vector<double>& r, const double* rowSums, double mean) {
    const System& s = system_;
    double sums[3];
    kernels().finishResidual(s.rows, s.source, s.diagonal, s.solution, rowSums, mean, r.data(),
                             sums);
    comm_.sum(sums, 3);
    norm_ = sums[0];
    floor_ = epsilon * sums[2];
    return sums[1];
}

void Residual::update() {
    multiply(system_, system_.solution, current_.data());
    finish(current_, nullptr, 0);
    moved_ = true;
}

void Residual::restore() {
    std::copy_n(guess_.data(), system_.rows, system_.solution);
    multiply(system_, system_.solution, initial_.data());
    finish(initial_, nullptr, 0);
    moved_ = false;
}

}  // namespace pcgbandit

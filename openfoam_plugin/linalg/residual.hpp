// The true residual of the caller's own solution, in double precision, and OpenFOAM's measure of
// it.
#pragma once

#include "system.hpp"

namespace pcgbandit {

class Residual {
public:
    Residual(Communicator& comm, const Partition& partition);

    // Takes a new system and its first guess. Collective, as are update and restore.
    void begin(const System& system);
    // After the solution has changed
    void update();
    // Puts the first guess back.
    void restore();

    const double* vector() const { return moved_ ? current_.data() : initial_.data(); }
    const double* initialVector() const { return initial_.data(); }
    const double* firstGuess() const { return guess_.data(); }
    const double* rowSums() const { return rowSums_.data(); }
    bool moved() const { return moved_; }

    double norm() const { return norm_; }  // sum |b - A x|
    double initialNorm() const { return initialNorm_; }
    // sum |A x - A m| + |b - A m| at the first guess, where m is uniform at its mean
    double normFactor() const { return normFactor_; }
    // The norm that rounding alone leaves
    double floor() const { return floor_; }
    // Makes the mean diagonal entry +1
    double scale() const { return scale_; }
    // Counts the changes of the matrix's values, on any rank.
    unsigned long version() const { return version_; }

    double work() const { return 2.0 * system_.rows + 1.0 * system_.faces; }
    std::size_t bytes() const { return bytesOf(initial_, current_, guess_, rowSums_); }

private:
    // Turns A x into the residual. Returns the norm factor if given the row sums.
    double finish(std::vector<double>& r, const double* rowSums, double mean);

    Communicator& comm_;
    double totalRows_;
    System system_{};
    std::vector<double> initial_, current_, guess_, rowSums_;
    bool moved_ = false;
    double norm_ = 0, initialNorm_ = 0, normFactor_ = 1, floor_ = 0, scale_ = 1;
    std::uint64_t fingerprint_ = 0;
    unsigned long version_ = 0;
};

}  // namespace pcgbandit

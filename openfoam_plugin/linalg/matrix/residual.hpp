// The true residual of the caller's solution in double precision, and OpenFOAM's measure of it.
#pragma once

#include <algorithm>

#include "linalg/kernels/kernels.hpp"
#include "linalg/loan.hpp"
#include "system.hpp"

namespace pcgbandit {

// What a field remembers of its last matrix. The correctors of a time step often share theirs.
struct MatrixValues {
    std::uint64_t fingerprint = 0;
    unsigned long version = 0;  // counts the changes, on any rank
    // On this rank
    Sums diagonal{};
    double rowsInDeficit = 0;
};

// Takes the residual row by row, in place of the loop over faces.
class RowEvaluator {
public:
    virtual ~RowEvaluator() = default;
    // On this rank. `x` is a copy of the solution in a Buffer, and `r` is padded. Without a
    // `scratch` of twice the rows, the norm factor is not wanted. Collective.
    virtual ResidualSums evaluate(const System& system, const double* x, double mean, double* r,
                                  double* scratch) = 0;
};

class Residual {
public:
    // A norm of up to this many floors may be all rounding.
    static constexpr double floorSpread = 4;
    static constexpr double epsilon = std::numeric_limits<double>::epsilon();

    Residual(Communicator& comm, const Partition& partition);

    // Its vectors, which a solve needs
    void hold(bool held) { holdAll(held, initial_, guess_, later_); }
    // Takes a new system and its first guess. Collective, as are update and restore.
    void begin(const System& system, MatrixValues& values);
    // The same without remembering the matrix. `rows` then serves until the next solve.
    void begin(const System& system, RowEvaluator& rows);
    // After the solution has changed
    void update();
    // Instead, where an iteration can vouch for the norm. It leaves vector() out of date.
    void assume(double norm) { norm_ = norm, moved_ = assumed_ = true; }
    bool assumed() const { return assumed_; }
    bool byRows() const { return rows_; }
    // Of the solution on this rank, when it was last taken by rows
    const Range& range() const { return range_; }
    // Puts the first guess back.
    void restore();

    const double* vector() const { return moved_ ? later_.data() : initial_.data(); }
    const double* initialVector() const { return initial_.data(); }
    // Unless the solve began by rows
    const double* rowSums() const { return &later_[second()]; }
    const double* firstGuess() const { return guess_.data(); }
    const System& system() const { return system_; }
    double totalRows() const { return totalRows_; }
    bool moved() const { return moved_; }

    double norm() const { return norm_; }  // sum |b - A x|
    double initialNorm() const { return initialNorm_; }
    // sum |A x - A m| + |b - A m| at the first guess, where m is uniform at its mean
    double normFactor() const { return normFactor_; }
    // The norm that rounding alone leaves
    double floor() const { return floor_; }
    // No solver can be asked for less.
    double leastNorm() const { return std::max(floor_, wide_ ? 0 : epsilon * initialNorm_); }
    bool meets(double target) const { return norm_ <= target + floorSpread * wholeFloor_; }
    // Whether the solution has run off along a singular mode. It then earns no higher floor.
    bool blownUp() const { return blownUp_; }
    // Energy falls in every step of CG but the norm need not. One that has grown this much is a
    // poor hand-over to the next method.
    bool diverged() const { return blownUp_ || !(norm_ < 1e3 * initialNorm_ + wholeFloor_); }
    // Whether a first guess above zero, with no source below it, has become zero or less.
    // Collective.
    bool lostSign() const;
    // Makes the diagonal positive, and about 1
    double scale() const { return scale_; }
    // Whether rows and columns seem to have been scaled: see equilibration.hpp.
    bool scaled() const { return scaled_; }

    double work() const { return 2.0 * system_.rows + 1.0 * system_.faces; }
    std::size_t bytes() const { return bytesOf(initial_, guess_, later_); }

private:
    // Both set the norm and the floor, and return the norm factor. The first turns A x into r.
    double finish(double* r, const double* rowSums, double mean);
    double takeByRows(double* r, double* copy, bool first);
    std::size_t second() const { return padded(system_.rows) + widestVector; }
    void take(double* r);
    void takeScale(const Sums& diagonal);
    void takeAsInitial(double normFactor);
    void settle(double* r);
    bool correctionIsSingular() const;

    Communicator& comm_;
    double totalRows_;
    System system_{};
    RowEvaluator* rows_ = nullptr;
    Loan<double> initial_, guess_;
    // The current residual, and from second() on the row sums or else a copy of the solution. At
    // first it is a scratch array.
    Loan<double> later_;
    Range range_{};
    bool moved_ = false, assumed_ = false, blownUp_ = false, wide_ = false, scaled_ = false;
    double norm_ = 0, initialNorm_ = 0, normFactor_ = 1, scale_ = 1;
    // `floor_` leaves out the settled rows of a wide diagonal.
    double floor_ = 0, wholeFloor_ = 0, initialFloor_ = 0;
};

}  // namespace pcgbandit

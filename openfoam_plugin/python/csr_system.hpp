// A caller's matrix as a System that the methods suit. Rows that only fix a value, as Dirichlet and
// penalty rows do, are *held*: they are solved on their own, and their columns go to the right-hand
// side. The other rows are weighted, if that restores their symmetry, and D A D gets a unit
// diagonal.
#pragma once

#include <optional>

#include "csr_pattern.hpp"
#include "linalg/matrix/system.hpp"

namespace pcgbandit {

// As far as the entries show: a `symmetric` or `asymmetric` matrix has a diagonal of one sign.
enum class Structure { symmetric, asymmetric, indefinite };

double twoNorm(Index rows, const double* x);

class CsrSystem {
public:
    // Only a `scalar` equation may be reordered, or have its unknowns scaled.
    // `a` must last until the next call. Throws
    // std::domain_error for a value that is not finite, and what CsrView and CsrPattern throw.
    void take(const CsrView& a, bool scalar);

    // These vectors are the caller's. The first sets the held rows of x, and the second all rows.
    void load(const double* b, double* x);
    void store(const double* b, double* x) const;
    // r = b - A x with the caller's own entries. Returns its 2-norm.
    double residual(const double* b, const double* x, double* r) const;

    // The 2-norms of a residual of the system, and of the caller's residual that it stands for
    struct Norms {
        double weighted, callers;
    };
    Norms norms(const double* r) const;

    const System& system() const { return system_; }
    const CsrPattern& pattern() const { return *pattern_; }
    Structure structure() const { return structure_; }
    // By the system's rows, and 0 for a held one. Empty if all are 1.
    const std::vector<double>& weights() const { return weights_; }
    // The caller's unknowns over the system's, likewise. They are a factor of the weights.
    const std::vector<double>& scales() const { return scales_; }
    const std::vector<Index>& held() const { return held_; }
    // These count the changes of the matrix, and those of its faces.
    unsigned long version() const { return version_; }
    unsigned long patterns() const { return patterns_; }
    // Whether a solution of the system solves the caller's too, but for rounding
    bool exact() const { return exact_; }

private:
    struct Entry {
        Index row, column;  // the row is the system's, and the column the caller's
        double value;
    };

    void gather();
    void findHeldRows();
    void hold();
    void weigh();
    void equilibrate();
    // By the largest difference of a face's two entries, beside their size and the lesser diagonal
    enum class Skew { rounding, slight, large };
    Skew skew() const;
    void solveHeldRows(const double* b, double* x) const;

    CsrView view_{};
    std::optional<CsrPattern> pattern_;
    std::optional<std::uint64_t> patternFingerprint_, valueFingerprint_;
    Array<double> diagonal_, upper_, lower_, source_, solution_;
    std::vector<std::uint8_t> coupled_;
    std::vector<Index> held_;
    std::vector<Entry> lifted_;  // in the other rows and the held columns
    std::vector<double> weights_, scales_;
    bool weighted_ = false, exact_ = true;
    // Decided once for a pattern, when its matrix first turns out to have no symmetric form
    std::optional<bool> unitDiagonal_;
    unsigned long version_ = 0, patterns_ = 0;
    Structure structure_{};
    System system_{};
};

}  // namespace pcgbandit

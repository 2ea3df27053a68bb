// Threshold incomplete Cholesky of this rank's block, without its interfaces.
#pragma once

#include "set_up.hpp"
#include "triangular_factor.hpp"

namespace pcgbandit {

class IncompleteCholesky : public SetUp, public LinearMap<double> {
public:
    // A column keeps at most this many entries, its largest.
    static constexpr Index fillCap = 256;

    // Drops the entries below `droptol` from the factor of the matrix scaled to a unit diagonal.
    explicit IncompleteCholesky(double droptol) : droptol_(droptol) {}

    void build(const Snapshot& matrix, const Allowance& allowance) override;
    std::size_t bytes() const override { return bytesOf(start_, row_, value_, reciprocalPivots_); }
    void apply(double* r, double* z) override;
    double work() const override { return factor_.work(); }

private:
    double droptol_;
    std::vector<Index> start_, row_;
    std::vector<double> value_, reciprocalPivots_;
    TriangularFactor factor_;
};

}  // namespace pcgbandit

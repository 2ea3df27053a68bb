// Sparse Cholesky of this rank's block, by Eigen, in a minimum-degree order.
#pragma once

#include "set_up.hpp"
#include "triangular_factor.hpp"

namespace pcgbandit {

class Cholesky : public SetUp, public LinearMap<double> {
public:
    Cholesky();
    ~Cholesky() override;

    void build(const Snapshot& matrix, const Allowance& allowance) override;
    std::size_t bytes() const override;
    void apply(double* r, double* z) override;
    double work() const override { return factor_.work() + 1.0 * factor_.rows; }

private:
    struct Factorisation;
    void analyse(const Snapshot& matrix, const Allowance& allowance);

    std::unique_ptr<Factorisation> ldlt_;
    std::vector<Index> place_;  // of each row in the elimination order
    std::vector<Index>
        targets_;  // of each diagonal entry, face and coupling in the reordered matrix
    std::vector<double> reciprocalPivots_, scratch_;
    TriangularFactor factor_;
};

}  // namespace pcgbandit

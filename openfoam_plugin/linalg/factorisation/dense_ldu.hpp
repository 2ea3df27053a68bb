// The exact solve on a multigrid's coarsest level, in double precision. Eigen's factorisations
// cannot judge a pivot by the fine rows behind it while they eliminate.
#pragma once

#include "triangular_factor.hpp"

namespace pcgbandit {

class DenseLdu {
public:
    static constexpr Index maxRows = 64;

    explicit DenseLdu(const Csr& a);

    // For each row: the norms and the number of the fine rows behind it
    void factorise(const float* norms, const float* counts);
    // As LevelMatrix::rescale. It must then be factorised again.
    void rescale(const float* factor);
    Weakness weakness() const { return pivots_.weakness(); }
    void expect(const float* noise);
    void apply(const float* b, float* x);
    std::size_t bytes() const { return bytesOf(matrix_, work_, row_, lower_, upper_); }

private:
    Triangle lower() const { return {n_, start_.data(), row_.data(), lower_.data()}; }
    Triangle upper() const { return {n_, start_.data(), row_.data(), upper_.data()}; }

    Index n_;
    std::vector<double> matrix_, work_, lower_, upper_;
    std::vector<Index> start_{0}, row_;
    GuardedPivots pivots_;
};

}  // namespace pcgbandit

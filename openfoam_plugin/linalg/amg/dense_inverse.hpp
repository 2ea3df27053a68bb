// The exact solve on the coarsest level, in double precision.
#pragma once

#include "linalg/matrix/csr.hpp"

namespace pcgbandit {

class DenseInverse {
public:
    static constexpr Index maxRows = 64;

    explicit DenseInverse(const Csr& a);

    void apply(const float* b, float* x) const;
    // As LevelMatrix::rescale
    void rescale(const float* factor);
    std::size_t bytes() const { return bytesOf(matrix_, inverse_); }

private:
    void invert();

    Index n_;
    std::vector<double> matrix_, inverse_;
};

}  // namespace pcgbandit

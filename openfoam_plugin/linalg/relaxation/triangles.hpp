// The two triangles of W, where x = c + W x is the system with its rows divided by their diagonal.
#pragma once

#include "linalg/matrix/residual.hpp"

namespace pcgbandit {

class Triangles {
public:
    virtual ~Triangles() = default;
    // The arrays that a solve needs
    virtual void hold(bool held) = 0;
    // As RowEvaluator's. It also writes 1 / diagonal, which must last the solve.
    virtual ResidualSums intake(const System&, const double* x, double mean, double* r,
                                double* scratch, float* reciprocal) = 0;
    // A sweep forwards and one backwards, as in SweepKernels. Returns the latter's changes.
    virtual double sweepPair(float omega, const float* c, const float* weight, float* other,
                             float* x) = 0;
    // Of c + W x - x, after such a pair
    virtual CorrectionSums measure(const float* c, const float* weight, const float* other,
                                   const float* x) = 0;
    // y = weight (x - W x)
    virtual void product(const float* weight, const float* x, float* y) = 0;
    // Nominal nanoseconds for a product
    virtual double work() const = 0;
    virtual std::size_t bytes() const = 0;
};

// A copy in slices, which is by far the faster where neighbouring rows are alike
std::unique_ptr<Triangles> slicedTriangles(const System& system);
bool slicesSuit(const System& system);
// The caller's own arrays, face after face
std::unique_ptr<Triangles> faceTriangles(const System& system);

}  // namespace pcgbandit

// The loops of Gauss-Seidel, on a matrix whose rows are divided by minus their diagonal: x = c + W
// x.
#pragma once

#include "sliced_view.hpp"

namespace pcgbandit {

// The lower or the upper triangle of W. The coupling to the next row up or down is `near`, and
// a sweep solves for it inside a register.
struct TriangleView {
    SlicedView<float> far;
    const float* near;
};

// Where a triangle's values come from: for `near` and then each slot of a slice, a face for every
// lane and the set of lanes that have an entry.
struct TriangleSource {
    const double* faceValues;
    const Index* faces;
    const std::uint16_t* lanes;
};

// A triangle of the caller's own matrix, whose rows `reciprocal` turns into those of -W
struct FaceView {
    Index faces;
    const Index *row, *column;
    const double* value;
    const float* reciprocal;
};

struct Intake {
    Index rows;
    const double *diagonal, *source;
    const double* x;  // in a Buffer
    double mean;      // of x over all ranks
    TriangleView triangles[2];
    TriangleSource sources[2];
    // For each slice, whether it has a row on an interface. Then these are its terms there.
    const std::uint8_t* coupled;
    const double *coupledProduct, *coupledSum;
};

// Sums of magnitudes: the residual's, OpenFOAM's norm factor, and that of diagonal * x
struct ResidualSums {
    double norm, factor, size;
    Sums diagonal;
};

struct Range {
    double sum, low, high;
};

// With each row's magnitude multiplied by its weight, apart from `largest`
struct CorrectionSums {
    double residual, size, largest;
};

struct Update {
    Index rows;
    const float *correction, *reciprocal, *weight;
    const double* source;
    double step;
    // A value that passes these by less than `rounding` is put back on them. A `low` that is not
    // negative stands for source / diagonal, or 0 if that is more.
    double low, high, rounding;
};

struct SweepKernels {
    // Copies x on the way.
    Range (*range)(Index n, const double* x, double* copy);
    // One pass in double precision. It writes the residual, 1 / diagonal, and the values of W.
    ResidualSums (*intake)(const Intake&, double* r, float* reciprocal);
    // c = unit r / diagonal, and weight = scale diagonal
    void (*divide)(Index n, const double* r, double unit, const float* reciprocal, float scale,
                   float* c, float* weight);
    // x = (1 - omega) x + omega (c + other + T x), row after row. `other` holds the other
    // triangle's product and gets this one's, so a sweep reads half of the matrix. The backward one
    // takes views that point at their ends, and returns the weighted sum of its changes.
    void (*forward)(const TriangleView&, float omega, const float* c, float* other, float* x);
    double (*backward)(const TriangleView&, float omega, const float* c, const float* weight,
                       float* other, float* x);
    // Of c + W x - x, from both triangles or else from their product
    CorrectionSums (*measure)(Index n, const TriangleView* both, const float* product,
                              const float* c, const float* weight, const float* x);
    // y = weight (x - W x)
    void (*product)(TriangleView lower, TriangleView upper, const float* weight, const float* x,
                    float* y);
    // x += step correction. Returns the weighted sum of what the bounds changed.
    double (*update)(const Update&, double* x);

    // The same sweeps by faces: `open`, one loop with `from` and `to` both x, and `close`.
    void (*invert)(Index n, const double* diagonal, float* reciprocal);
    void (*open)(Index n, float omega, const float* c, float* other, float* x, float* old);
    // to += factor T from
    void (*forwardFaces)(const FaceView&, float factor, const float* from, float* to);
    void (*backwardFaces)(const FaceView&, float factor, const float* from, float* to);
    double (*close)(Index n, float omega, const float* weight, float* other, const float* x,
                    const float* old);
};

}  // namespace pcgbandit

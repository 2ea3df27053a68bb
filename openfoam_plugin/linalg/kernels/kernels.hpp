// The vectorised loops, as one table for each instruction set.
#pragma once

#include "sweep_kernels.hpp"

namespace pcgbandit {

// A square matrix as (A x)_i = rowSum_i x_i + sum_j a_ij (x_j - x_i). In this form single precision
// stays accurate on smooth vectors, where the usual one cancels to noise.
struct SquareView {
    SlicedView<BFloat16> offDiagonal;
    const float* rowSum;
    const float* weight;
    // Sweeps from the last slice, and `offDiagonal` then points at the ends of its arrays.
    bool backwards;
};

// Those of a matrix in compressed rows
struct Entries {
    Index* column;
    double* value;
};

// The rows of one slice, as ranges of sorted entries.
struct SliceRows {
    const Index *first, *end, *column;
};

// Where a slice's slots go. Each has an entry or -1 for each lane, and what its layout needs.
struct Slots {
    Index *entries, *bases;
    std::uint8_t* picks;
    Index* columns;
};

// Lengths are whole registers, except where a loop touches the caller's own array.
template <class T>
struct VectorKernels {
    double (*dot)(Index n, const T* x, const T* y);
    // y = a x + b y
    void (*combine)(Index n, T a, const T* x, T b, T* y);
    // x += step p and r -= alpha q, on exactly n rows. Returns sum |r|.
    double (*advance)(Index n, double step, const T* p, double* x, T alpha, const T* q, T* r);
    // y = scale x, on exactly n rows
    void (*narrow)(Index n, double scale, const double* x, T* y);
    // y = scale (a - b), likewise
    void (*difference)(Index n, double scale, const double* a, const double* b, T* y);
};

struct Kernels {
    const char* name;
    Index lanes;
    // The instructions of a slot, where those of a diagonal one cost 0.5
    double windowCost, gatherCost;

    // These three read and write up to a register beyond the entries.
    // The place that each of these columns would have if they were sorted
    void (*rank)(Index length, const Index* column, Index* places);
    // For each of `count` entries, appends its value times the row of a prolongator that its column
    // names. Returns how many entries that makes.
    Index (*joinRows)(Index count, Entries, const Index* start, const Index* column,
                      const QuantisedWeight* weight, Entries to);
    // Moves the entries whose value is not zero to the front, and returns how many there are.
    Index (*dropZeros)(Index count, const Index* columns, Entries);
    // Packs a slice's entries into slots, and returns how many it took, or -1 for more than `most`.
    Index (*packSlice)(const SliceRows&, Layout, Index most, const Slots&);

    void (*multiply)(const SlicedView<QuantisedWeight>&, const float* x, float* y);
    void (*multiplyAdd)(const SlicedView<QuantisedWeight>&, const float* x, float* y);
    // In full single precision. `rest` lies like the values, and holds what rounding took from
    // them.
    void (*product)(const SquareView&, const std::uint16_t* rest, const float* x, float* y);
    void (*residual)(const SquareView&, const float* b, const float* x, float* r);
    // y = x + omega weight (b - A x)
    void (*relax)(const SquareView&, float omega, const float* b, const float* x, float* y);
    // The same from x = 0
    void (*relaxZero)(const SquareView&, float omega, const float* b, float* y);
    // weight = 1 / (|a_ii| + sum_j |a_ij|), or 0 for an empty row
    void (*l1Weights)(SlicedView<BFloat16>, const float* rowSum, float* weight);
    // The same, after a_ij *= factor_i factor_j in place
    void (*rescale)(SlicedView<BFloat16>, const float* factor, const float* rowSum, float* weight);
    // The same, after each stored value is taken from its place in `from`, with its `rest`
    void (*refill)(SlicedView<BFloat16>, const float* from, const Index* places,
                   std::uint16_t* rest, const float* rowSum, float* weight);

    VectorKernels<float> float32;
    VectorKernels<double> float64;

    Sums (*sums)(Index n, const double* x);
    // XXH3, which takes an earlier fingerprint as its seed
    std::uint64_t (*fingerprint)(std::size_t bytes, const void* data, std::uint64_t seed);
    // Turns ax into b - ax. Sums its magnitude, that of OpenFOAM's norm factor, and |diagonal x|.
    void (*finishResidual)(Index n, const double* b, const double* diagonal, const double* x,
                           const double* rowSum, double mean, double* ax, double* out);

    SweepKernels sweeps;
};

// The best table that this processor runs, or the one that PCGBANDIT_ISA names if it runs here.
const Kernels& kernels();

// Every table that this processor runs, best first.
std::vector<const Kernels*> availableKernels();

template <class T>
const VectorKernels<T>& vectorKernels() {
    if constexpr (sizeof(T) == sizeof(float)) {
        return kernels().float32;
    } else {
        return kernels().float64;
    }
}

}  // namespace pcgbandit

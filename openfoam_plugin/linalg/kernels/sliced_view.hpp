// A sliced matrix as the kernels see it.
#pragma once

#include "linalg/types.hpp"

namespace pcgbandit {

// A slice is as many rows as a register has lanes. A slot holds at most one entry of each row, and
// the slice's layout says how a slot finds its part of x.
enum class Layout : std::uint8_t {
    diagonal,  // one load, from `base`
    window,    // two loads from `base`, and a shuffle by `pick`
    gather,    // a load for each lane, by `column`
};

struct Slice {
    Index slots : 28;
    Index layout : 4;
};

template <class Value>
struct SlicedView {
    Index slices;
    const Slice* slice;
    const Value* value;
    const Index* base;
    const std::uint8_t* pick;
    const Index* column;
};

struct Sums {
    double plain, magnitudes, exponents;  // the last to base 2, rounded down
};

}  // namespace pcgbandit

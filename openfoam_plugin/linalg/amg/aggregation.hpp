// Prolongators by aggregation (Vanek, Mandel and Brezina, 1996). Aggregates lie within a rank, but
// the smoothing reaches across ranks, so the coarse space hardly depends on the decomposition.
#pragma once

#include "linalg/matrix/csr.hpp"

namespace pcgbandit {

struct Coarsening {
    // A coupling is strong above this share of the largest ones in its row and column.
    double strength;
    // Without, the finest level's prolongator is piecewise constant, and a set-up far cheaper.
    bool smoothed;
};

// Collective. `halo` serves the ghosts of a.
Transfer prolongator(Communicator& comm, const Csr& a, Halo& halo, const Coarsening& coarsening);

}  // namespace pcgbandit

// Smoothed aggregation for systems such as elasticity (Vanek, Mandel and Brezina, 1996). Nodes are
// aggregated whole, and every level holds the near-null-space vectors exactly.
#pragma once

#include <memory>

#include "linalg/preconditioner.hpp"

namespace pcgbandit {

struct NearNullSpace {
    int blockSize = 1;  // consecutive rows that belong to one node
    int count = 1;
    std::vector<double> vectors;  // `count` values for each row, or none for the constants
};

// `space` must outlive it.
std::unique_ptr<Preconditioner> blockMultigrid(const NearNullSpace& space);

}  // namespace pcgbandit

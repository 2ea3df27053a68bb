// Thins a Galerkin matrix, whose rows would otherwise lengthen from level to level.
#pragma once

#include "linalg/matrix/csr.hpp"

namespace pcgbandit {

// Lumps faint couplings that others bypass into the diagonal, which keeps the row sums. Those to
// ghosts all stay.
void sparsify(Csr& a);

}  // namespace pcgbandit

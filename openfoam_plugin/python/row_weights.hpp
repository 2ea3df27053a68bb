// Multigrid needs the rows of a matrix in the proportions of the conservation law behind it. These
// find the weights that undo a scaling of the rows. They are empty where none would help.
#pragma once

#include "linalg/matrix/system.hpp"

namespace pcgbandit {

// Weights that make the matrix symmetric, as they do for D A with a symmetric A
std::vector<double> symmetrisingWeights(const System& system);

// Whether dividing each row by its diagonal brings the matrix much nearer to symmetry
bool unitDiagonalHelps(const System& system);

// Whether a symmetric matrix seems to be D A D: many a coupling exceeds a diagonal beside it.
bool columnsAreScaled(const System& system);

}  // namespace pcgbandit

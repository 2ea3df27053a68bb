// Our one-level methods inside OpenFOAM's solvers: the preconditioner ICTC for PCG, and the
// smoothers ICTC, ICTCGaussSeidel, SOR and DICSOR for GAMG.
#pragma once

namespace pcgbandit {

// OpenFOAM hands a smoother no dictionary, so the arm that is about to run leaves its options here.
inline struct {
    double droptol = 1e-3, omega = 1;
} smootherOptions;

}  // namespace pcgbandit

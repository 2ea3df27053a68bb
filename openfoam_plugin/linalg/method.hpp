// An arm as plain data, which the master rank can broadcast. docs/protocol.md explains the keys.
#pragma once

namespace pcgbandit {

enum class Kind : int { own, stock, foam, ict, cholesky, amg, boomeramg };

using Word = char[24];

struct Method {
    Kind kind = Kind::own;
    int history = 0;
    double reuse = 1;

    double droptol = 1e-3;

    double strength = 0.25;
    Word prolongator = "smoothed";
    int pre = 2, post = 2, visits = 1;

    // For OpenFOAM, under its own keywords. An empty word or -1 leaves its default.
    Word solver = "", preconditioner = "", smoother = "", agglomerator = "";
    int nCellsInCoarsestLevel = -1, mergeLevels = -1, directSolveCoarsest = -1;
    int nPreSweeps = -1, nPostSweeps = -1, nFinestSweeps = -1, nVcycles = -1;
    int cacheAgglomeration = 1;

    // Whether OpenFOAM runs the whole solve
    bool isStockSolver() const { return kind == Kind::own || kind == Kind::stock; }
};

}  // namespace pcgbandit

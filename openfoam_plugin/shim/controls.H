// What an fvSolution entry asks of PCGBandit. docs/keywords.md lists the keys.
#pragma once

#include "dictionary.H"

#include "client/client.hpp"

namespace pcgbandit {

struct DumpRule {
    double start = -Caps::none;
    long every = 1, count = 0;
};

struct Controls {
    // Throws Invalid.
    Controls(const Foam::dictionary& entry, bool symmetric);

    // Without the region, the field, the own solver and the tolerances
    StreamInfo info;
    std::string ownSolver;  // empty unless the entry names it
    long backstop = -1;
    DumpRule dump;
    // Whether the user listed or pinned the arms
    bool explicitArms = false;
    std::vector<std::string> doubts;

private:
    void read(const Foam::entry& entry);
    void chooseFirstArm();
};

// Otherwise a `preconditioner` names a bandit, as in files for the published solver.
bool namesStockPreconditioner(const Foam::entry& entry);

// A solver's entry in a word, such as GAMG or PCG+DIC.
std::string solverName(const Foam::dictionary& entry);

// Much faster than OpenFOAM's comparison, which writes both out.
bool sameEntries(const Foam::dictionary& a, const Foam::dictionary& b);

}  // namespace pcgbandit

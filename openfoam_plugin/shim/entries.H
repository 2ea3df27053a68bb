// Solver entries of fvSolution: as plain data, and as OpenFOAM's own solvers want them.
#pragma once

#include "compat/fork.H"
#include "runtime/controls.hpp"

namespace pcgbandit {

Entry plainEntry(const Foam::dictionary& entry);
Vocabulary vocabulary();

// Much faster than OpenFOAM's comparison, which writes both out.
bool sameEntries(const Foam::dictionary& a, const Foam::dictionary& b);

// A solver's entry in a word, such as GAMG or PCG+DIC.
std::string solverName(const Foam::dictionary& entry);

// The entry as it was before its solver became PCGBandit. `symmetric` holds for all ranks, and an
// empty `solver` is inferred from the other keys. Collective.
Foam::dictionary ownEntry(const Foam::lduMatrix::solver& host, const Foam::dictionary& entry,
                          bool symmetric, Foam::word solver);

// The entry for one of the host's methods, with the user's tolerances
Foam::dictionary stockEntry(const Method& method, const Foam::dictionary& user);

}  // namespace pcgbandit

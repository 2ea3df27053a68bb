// Where OpenFOAM's GAMG can run as an arm, and the agglomerations that it needs.
#pragma once

#include <memory>

#include "GAMGAgglomeration.H"

#include "compat/fork.H"

namespace pcgbandit {

// A smoother may also be left from smoothSolver, so a guess of GAMG must not end the job.
bool mayHaveBeenGamg(const Foam::lduMatrix::solver& host, const Foam::dictionary& entry);

// Frees those that the arms keep between solves. Returns false if there were none.
bool dropAgglomerations();

// A mesh has one cached agglomeration, made with the first caller's settings. While this lives, the
// cached one is that of `settings`. Throws a Failure where GAMG cannot work.
class AgglomerationScope {
public:
    AgglomerationScope(const Foam::lduMatrix::solver& host, const Foam::dictionary& settings,
                       double memoryLimit);
    ~AgglomerationScope();

private:
    const Foam::objectRegistry* mesh_;
    struct Shelf* shelf_;
    std::size_t room_;
    std::string key_;  // on the shelf, or empty for one that is not kept
    std::unique_ptr<Foam::GAMGAgglomeration> users_;
};

}  // namespace pcgbandit

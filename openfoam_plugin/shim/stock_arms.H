// OpenFOAM's own solvers and preconditioners as arms.
#pragma once

#include "lduMatrix.H"

#include "linalg/method.hpp"
#include "linalg/types.hpp"

namespace pcgbandit {

// The entry as it was before its solver became PCGBandit. `symmetric` holds for all ranks, and an
// empty `solver` is inferred from the other keys. Collective.
Foam::dictionary ownEntry(const Foam::lduMatrix::solver& host, const Foam::dictionary& entry,
                          bool symmetric, Foam::word solver);

// Runs that solver, without a stream. Collective.
Foam::solverPerformance runOwn(const Foam::lduMatrix::solver& host, const Foam::dictionary& entry,
                               Foam::solveScalarField& psi, const Foam::solveScalarField& source,
                               Foam::direction component);

// The entry for a Kind::stock or Kind::foam method, with the user's tolerances.
Foam::dictionary stockEntry(const Method& method, const Foam::dictionary& user);

// The cost of one iteration, in products with the matrix.
double productsPerIteration(const Foam::dictionary& entry);

// Runs the entry's solver on the matrix of `host`.
Foam::solverPerformance runStock(const Foam::lduMatrix::solver& host, const Foam::dictionary& entry,
                                 Foam::solveScalarField& psi, const Foam::solveScalarField& source,
                                 Foam::direction component);

// While it lives, OpenFOAM's fatal errors are thrown as Foam::error instead of ending the job.
class ErrorsThrown {
public:
    ErrorsThrown()
        : plain_(Foam::FatalError.throwing(true)), io_(Foam::FatalIOError.throwing(true)) {}
    ~ErrorsThrown() {
        Foam::FatalError.throwing(plain_);
        Foam::FatalIOError.throwing(io_);
    }

private:
    bool plain_, io_;
};

// A mesh has one cached GAMG agglomeration, made with the first caller's settings. While this
// lives, the cached one is the entry's. Throws a Failure where GAMG cannot work.
class AgglomerationScope {
public:
    // The user's own solver keeps the mesh's agglomeration, as it would without us.
    AgglomerationScope(const Foam::lduMatrix::solver& host, const Foam::dictionary& entry, bool own,
                       double memoryLimit);
    ~AgglomerationScope();
    AgglomerationScope(const AgglomerationScope&) = delete;

    // Whether the agglomeration had to be made
    bool built() const { return built_; }

private:
    struct Swap;
    std::unique_ptr<Swap> swap_;
    bool built_ = false;
};

// The entry's preconditioner, for one solve. It needs an AgglomerationScope.
std::unique_ptr<LinearMap<double>> stockPreconditioner(const Foam::lduMatrix::solver& host,
                                                       const Foam::dictionary& entry,
                                                       Foam::direction component,
                                                       double productWork);

}  // namespace pcgbandit

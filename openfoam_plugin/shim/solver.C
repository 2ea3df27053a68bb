// The entry point: `solver PCGBandit;`.
#include "PrecisionAdaptor.H"
#include "objectRegistry.H"

#include "audit.H"
#include "solve.H"
#include "stock_arms.H"

using namespace Foam;

namespace pcgbandit {

class BanditSolver : public lduMatrix::solver {
public:
    TypeNameNoDebug("PCGBandit");
    using lduMatrix::solver::solver;

    solverPerformance scalarSolve(solveScalarField& psi, const solveScalarField& source,
                                  direction component) const override {
        solverPerformance performance = dispatch(psi, source, component);
        performance.solverName() = typeName;
        return performance;
    }

    solverPerformance solve(scalarField& psi, const scalarField& source,
                            direction component) const override {
        PrecisionAdaptor<solveScalar, scalar> wide(psi);
        return scalarSolve(wide.ref(), ConstPrecisionAdaptor<solveScalar, scalar>(source)(),
                           component);
    }

private:
    solverPerformance dispatch(solveScalarField& psi, const solveScalarField& source,
                               direction component) const {
        // GAMG's coarsest level has no registry, may lie on only some ranks, and is too small to
        // tune.
        const lduMesh& mesh = matrix_.mesh();
        if (!mesh.hasDb() || mesh.comm() != UPstream::worldComm)
            return runOwn(*this, controlDict_, psi, source, component);
        const Tolerances tolerances{tolerance_, relTol_, int(minIter_),
                                    int(std::min<label>(maxIter_, INT_MAX)),
                                    normType_ != lduMatrix::normTypes::NO_NORM};
        return Solve(Session::of(mesh.thisDb().time()), *this, tolerances, psi, source, component)
            .run(controlDict_);
    }
};

defineTypeName(BanditSolver);

namespace {

// Overset, transonic and implicitly coupled pressure equations are asymmetric without saying so.
const lduMatrix::solver::addsymMatrixConstructorToTable<BanditSolver> symmetricEntry;
const lduMatrix::solver::addasymMatrixConstructorToTable<BanditSolver> asymmetricEntry;
const Audit audit;  // last, so that it can wrap the two above

}  // namespace
}  // namespace pcgbandit

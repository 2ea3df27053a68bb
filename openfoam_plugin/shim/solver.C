// The entry point, `solver PCGBandit;`, and OpenFOAM as the runtime's host.
#include "audit.H"
#include "entries.H"
#include "gamg.H"
#include "matrix_view.H"
#include "runtime/solve.hpp"
#include "session.H"
#include "smoothers.H"

using namespace Foam;

namespace pcgbandit {
namespace {

class FoamHost : public Host, LinearMap<double> {
public:
    FoamHost(const lduMatrix::solver& solver, const dictionary& own, solveScalarField& psi,
             const solveScalarField& source, direction part)
        : solver_(solver),
          own_(own),
          psi_(psi),
          source_(source),
          view_(solver.matrix(), solver.interfaceBouCoeffs(), solver.interfaces(), psi, source,
                part) {
        component = part;
    }

    const System& system() const override { return view_.system(); }
    Performance solveWithOwn() override { return run(own_); }

    bool prepare(const Method& method, double memoryLimit) override {
        throwing_.emplace(setThrowing(FatalError, true), setThrowing(FatalIOError, true));
        const bool own = method.type == &ownMethod();
        entry_ = own ? own_ : stockEntry(method, own_);
        if (!own) smootherOptions = {method["droptol"], method["omega"]};
        if (solverName(*entry_).find("GAMG") == std::string::npos) return false;
        const bool whole = word(entry_->lookup("solver")) == "GAMG";
        const dictionary settings = whole ? *entry_ : entry_->subOrEmptyDict("preconditioner");
        // The user's own solver keeps the mesh's agglomeration, as it would without us.
        if (!own) agglomeration_.emplace(solver_, settings, memoryLimit);
        const bool built = !onRegistry<GAMGAgglomeration>(*registryOf(solver_.matrix()));
        if (!GAMGAgglomeration::New(solver_.matrix(), settings).size())
            throw Failure{Status::refused};
        return built;
    }

    Performance solve(int maxIter, double reduction) override {
        entry_->set("maxIter", label(maxIter));
        if (reduction > 0)
            entry_->set("tolerance", scalar(0)), entry_->set("relTol", scalar(reduction));
        return run(*entry_);
    }

    LinearMap<double>& preconditioner(double work) override {
        preconditioner_ = lduMatrix::preconditioner::New(solver_, *entry_);
        work_ = work;
        return *this;
    }

    void release() override {
        smootherOptions = {};
        preconditioner_.clear();
        agglomeration_.reset();
        if (throwing_)
            setThrowing(FatalError, throwing_->first), setThrowing(FatalIOError, throwing_->second);
        throwing_.reset();
    }

    bool wantsResiduals() const override {
        return wantsResidualFields(*registryOf(solver_.matrix()), solver_.fieldName());
    }

    void publish(const double* initial, const double* final) override {
        setResidualField(solver_, FieldAlias(initial, psi_.size()), true);
        setResidualField(solver_, FieldAlias(final, psi_.size()), false);
    }

private:
    Performance run(const dictionary& entry) const {
        const auto stock = lduMatrix::solver::New(
            solver_.fieldName(), solver_.matrix(), solver_.interfaceBouCoeffs(),
            solver_.interfaceIntCoeffs(), solver_.interfaces(), entry);
        const solverPerformance p = (stock().*scalarSolveOf)(psi_, source_, component);
        return {p.initialResidual(), p.finalResidual(), int(p.nIterations()), p.converged()};
    }

    void apply(double* r, double* z) override {
        FieldAlias result(z, psi_.size());
        preconditioner_->precondition(result, FieldAlias(r, psi_.size()), component);
    }
    double work() const override { return work_; }

    const lduMatrix::solver& solver_;
    const dictionary& own_;
    solveScalarField& psi_;
    const solveScalarField& source_;
    MatrixView view_;

    // Between prepare and release, OpenFOAM's fatal errors are thrown instead of ending the job.
    std::optional<std::pair<bool, bool>> throwing_;
    std::optional<dictionary> entry_;
    std::optional<AgglomerationScope> agglomeration_;
    autoPtr<lduMatrix::preconditioner> preconditioner_;
    double work_ = 0;
};

}  // namespace

class BanditSolver : public SolverBase {
public:
    TypeNameNoDebug("PCGBandit");
    using SolverBase::SolverBase;

    solverPerformance scalarSolve(solveScalarField& psi, const solveScalarField& source,
                                  direction component) const {
        const Performance p = dispatch(psi, source, component);
        return solverPerformance(typeName, fieldName_, p.initial, p.final, p.iterations,
                                 p.converged, false);
    }

    solverPerformance solve(scalarField& psi, const scalarField& source,
                            direction component) const {
        PrecisionAdaptor<solveScalar, scalar> wide(psi);
        return scalarSolve(wide.ref(), ConstPrecisionAdaptor<solveScalar, scalar>(source)(),
                           component);
    }

private:
    Performance dispatch(solveScalarField& psi, const solveScalarField& source,
                         direction component) const {
        const double started = wallSeconds();
        const lduMesh& mesh = matrix_.mesh();
        double kinds[] = {double(matrix_.symmetric()), double(!matrix_.symmetric())};
        PstreamCommunicator(mesh.comm()).max(kinds, 2);
        // GAMG's coarsest level has no registry, may lie on only some ranks, and is too small to
        // tune. Only the user knows a solver for a matrix that is symmetric on some ranks alone.
        const bool usual =
            registryOf(matrix_) && mesh.comm() == UPstream::worldComm && kinds[0] != kinds[1];
        FoamSession* session = usual ? &FoamSession::of(registryOf(matrix_)->time()) : nullptr;
        const auto* known = usual ? session->find(*this, controlDict_, !kinds[1]) : nullptr;
        if (!known) {
            const word named = controlDict_.lookupOrDefault<word>("ownSolver", word::null);
            const dictionary own = ownEntry(*this, controlDict_, !kinds[1], named);
            return FoamHost(*this, own, psi, source, component).solveWithOwn();
        }
        FoamHost host(*this, known->own, psi, source, component);
        host.tolerances = {tolerance_, relTol_, int(minIter_),
                           int(std::min<label>(maxIter_, INT_MAX)), normalised()};
        // A negative nSweeps asks for that many, whatever the residual.
        if (known->nSweeps < 0) host.tolerances = {0, 0, 0, -known->nSweeps, true};
        if (known->nSweeps > 1) host.tolerances.leastIterations = known->nSweeps;
        if (verbose() || lduMatrix::debug >= 2) {
            host.monitor = [](int iteration, double residual) {
                Info << typeName << ":  Iteration " << iteration << " residual = " << residual
                     << endl;
            };
        }
        return Solve::run(session->runtime, *known->stream, host, started);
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

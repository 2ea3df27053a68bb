// The threshold incomplete Cholesky factorisation as a preconditioner for stock PCG:
// preconditioner { preconditioner ICTC; droptol 1e-3; }
#include "linalg/incomplete_cholesky.hpp"
#include "matrix_view.H"
#include "trap_guard.H"

using namespace Foam;

namespace pcgbandit {

class IctcPreconditioner : public lduMatrix::preconditioner {
public:
    TypeNameNoDebug("ICTC");

    IctcPreconditioner(const lduMatrix::solver& host, const dictionary& options)
        : lduMatrix::preconditioner(host),
          factor_(options.getCheckOrDefault<scalar>("droptol", 1e-3,
                                                    [](scalar x) { return x >= 0; })) {}

    void precondition(solveScalarField& z, const solveScalarField& r,
                      direction component) const override {
        if (!sign_) factorise(component);
        factor_.apply(const_cast<double*>(r.cdata()), z.data());
        z *= sign_;
    }

    // PCG keeps its preconditioner for the next solve, whose matrix may differ.
    void setFinished(const solverPerformance&) const override { sign_ = 0; }

private:
    void factorise(direction component) const {
        const TrapGuard guard;
        solveScalarField none;
        const MatrixView view(solver_, none, none, component);
        sign_ = sum(solver_.matrix().diag()) < 0 ? -1 : 1;
        try {
            factor_.build({view.system(), Partition(), Couplings(), sign_}, {SIZE_MAX, VGREAT});
        } catch (const Failure&) {
            FatalErrorInFunction
                << "ICTC needs a diagonal of one sign, which " << solver_.fieldName()
                << " does not have. Use 'solver PCGBandit;' or another preconditioner."
                << exit(FatalError);
        }
    }

    mutable IncompleteCholesky factor_;
    mutable double sign_ = 0;  // 0 until factorised
};

defineTypeName(IctcPreconditioner);

static const lduMatrix::preconditioner::addsymMatrixConstructorToTable<IctcPreconditioner> entry;

}  // namespace pcgbandit

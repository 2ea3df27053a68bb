#include "smoothers.H"

#include <optional>

#include "linalg/registry.hpp"
#include "matrix_view.H"
#include "runtime/trap_guard.hpp"

using namespace Foam;

namespace pcgbandit {
namespace {

// A method of this rank's block alone
class Local {
public:
    Local(const Method& method, const lduMatrix& matrix, const word& field)
        : sign_(sum(matrix.diag()) < 0 ? -1 : 1) {
        const TrapGuard guard;
        solveScalarField none;
        const FieldField<Field, scalar> noCoefficients;
        const lduInterfaceFieldPtrsList noInterfaces;
        const MatrixView view(matrix, noCoefficients, noInterfaces, none, none, 0);
        Communicator serial;
        factor_ = method.type->make(method, serial, nullptr);
        try {
            factor_->build({view.system(), Partition(), Couplings(), sign_}, {SIZE_MAX, unlimited});
        } catch (const Failure&) {
            FatalErrorInFunction
                << "ICTC and SOR need a diagonal of one sign, which " << field
                << " does not have. Use 'solver PCGBandit;' or another preconditioner."
                << exit(FatalError);
        }
    }

    void apply(const solveScalarField& r, solveScalarField& z) const {
        static_cast<DoublePreconditioner&>(*factor_).apply(const_cast<double*>(r.cdata()),
                                                           z.data());
        z *= sign_;
    }

private:
    double sign_;
    std::unique_ptr<Preconditioner> factor_;
};

// Nothing here is marked `override`, since some releases lack some of these functions.
// preconditioner { preconditioner ICTC; droptol 1e-3; }
struct Ictc : lduMatrix::preconditioner {
    TypeNameNoDebug("ICTC");

    Ictc(const lduMatrix::solver& host, const dictionary& options) : preconditioner(host) {
        method.set("droptol", options.lookupOrDefault<scalar>("droptol", method["droptol"]));
        if (method["droptol"] < 0)
            FatalIOErrorInFunction(options) << "droptol must be at least 0." << exit(FatalIOError);
    }

    void precondition(solveScalarField& z, const solveScalarField& r, direction) const {
        if (!local) local.emplace(method, solver_.matrix(), solver_.fieldName());
        local->apply(r, z);
    }
    // PCG keeps its preconditioner for the next solve, whose matrix may differ.
    void setFinished(const solverPerformance&) const { local.reset(); }

    Method method = methodNamed("ict");
    mutable std::optional<Local> local;
};
defineTypeName(Ictc);

// x += M^-1 (b - A x). A `paired` one has stock Gauss-Seidel after ICTC, or stock DIC before SOR.
template <bool ict, bool paired>
struct Smoother : lduMatrix::smoother {
    template <class Coefficients, class... Entry>  // Some releases pass the solver's entry.
    Smoother(const word& field, const lduMatrix& a, const Coefficients& boundary,
             const Coefficients& internal, const lduInterfaceFieldPtrsList& ends,
             const Entry&... entry)
        : smoother(field, a, boundary, internal, ends),
          stock(!paired ? autoPtr<smoother>()
                        : (*symMatrixConstructorTablePtr_)[ict ? "GaussSeidel" : "DIC"](
                              field, a, boundary, internal, ends, entry...)) {}
    const word& type() const { return word::null; }

    void smooth(solveScalarField& x, const scalarField& b, direction part, label sweeps) const {
        scalarSmooth(x, ConstPrecisionAdaptor<solveScalar, scalar>(b)(), part, sweeps);
    }

    void scalarSmooth(solveScalarField& x, const solveScalarField& b, direction part,
                      label sweeps) const {
        if (paired && !ict) (stock().*scalarSmoothOf)(x, b, part, sweeps);
        solveScalarField r(x.size()), z(x.size());
        for (label sweep = 0; sweep < sweeps; ++sweep) {
            matrix_.Amul(r, x, interfaceBouCoeffs_, interfaces_, part);
            subtract(r, b, r);
            local.apply(r, z);
            x += z;
        }
        if (paired && ict) (stock().*scalarSmoothOf)(x, b, part, sweeps);
    }

    const Local local{ict ? methodNamed("ict").set("droptol", smootherOptions.droptol)
                          : methodNamed("sor").set("omega", smootherOptions.omega),
                      matrix_, fieldName_};
    autoPtr<smoother> stock;
};

template <bool ict, bool paired>
using Listed = lduMatrix::smoother::addsymMatrixConstructorToTable<Smoother<ict, paired>>;
const Listed<true, false> ictc("ICTC");
const Listed<true, true> ictcGaussSeidel("ICTCGaussSeidel");
const Listed<false, false> sor("SOR");
const Listed<false, true> dicSor("DICSOR");
const lduMatrix::preconditioner::addsymMatrixConstructorToTable<Ictc> preconditioner;

}  // namespace
}  // namespace pcgbandit

#include "audit.H"

#include <filesystem>
#include <fstream>
#include <iomanip>

#include "PrecisionAdaptor.H"
#include "Time.H"
#include "lduMatrix.H"
#include "stringOps.H"

#include "linalg/meter.hpp"
#include "trap_guard.H"

using namespace Foam;

namespace pcgbandit {
namespace {

using Solver = lduMatrix::solver;
using Coefficients = FieldField<Field, scalar>;
using Table = Solver::symMatrixConstructorTableType;

// OpenFOAM's constructors are plain functions, so what they share has to be static.
struct State {
    Table symmetric, asymmetric;  // the wrapped constructors
    std::ofstream file;
    bool busy = false;  // solvers inside a wrapped one are left alone
};

State& state() {
    static State instance;
    return instance;
}

struct Busy {
    Busy() { state().busy = true; }
    ~Busy() { state().busy = false; }
};

std::ofstream& auditFile(const Time& time) {
    std::ofstream& file = state().file;
    if (file.is_open()) return file;
    const fileName path = time.globalPath() / "postProcessing/PCGBandit/audit.csv";
    std::error_code ignored;  // OpenFOAM's own mkDir would end the job
    std::filesystem::create_directories(std::string(path.path()), ignored);
    file.open(path);
    file << std::setprecision(10)
         << "time,step,region,field,solver,iterations,seconds,checking,initial,final,true,target,"
            "floor\n";
    return file;
}

class AuditedSolver : public Solver {
public:
    AuditedSolver(const word& field, const lduMatrix& matrix, const Coefficients& boundary,
                  const Coefficients& internal, const lduInterfaceFieldPtrsList& interfaces,
                  const dictionary& entry, Solver::symMatrixConstructorPtr construct)
        : Solver(field, matrix, boundary, internal, interfaces, entry) {
        const Busy busy;
        const double before = wallSeconds();
        inner_ = construct(field, matrix, boundary, internal, interfaces, entry);
        constructing_ = wallSeconds() - before;  // GAMG builds its levels there
    }

    const word& type() const override { return inner_->type(); }

    void read(const dictionary& entry) override {
        Solver::read(entry);
        inner_->read(entry);
    }

    solverPerformance solve(scalarField& field, const scalarField& source,
                            direction component) const override {
        const double start = wallSeconds();
        const label comm = matrix_.mesh().comm();
        const ConstPrecisionAdaptor<solveScalar, scalar> b(source);
        solveScalarField product(field.size()), scratch(field.size());
        const auto multiply = [&](const solveScalarField& x) {
            matrix_.Amul(product, x, interfaceBouCoeffs_, interfaces_, component);
        };
        solveScalar factor, initial;
        {
            const TrapGuard guard;
            const ConstPrecisionAdaptor<solveScalar, scalar> x(field);
            multiply(x());
            factor = normFactor(x(), b(), product, scratch);
            initial = gSumMag((b() - product)(), comm) / factor;
        }

        const Busy busy;
        const double before = wallSeconds();
        const solverPerformance performance = inner_->solve(field, source, component);
        const double solving = wallSeconds() - before;

        const TrapGuard guard;
        multiply(ConstPrecisionAdaptor<solveScalar, scalar>(field)());
        const double residual = gSumMag((b() - product)(), comm) / factor;
        const double floor = std::numeric_limits<scalar>::epsilon() *
                             gSumMag((matrix_.diag() * field)(), comm) / factor;
        const double seconds = returnReduce(solving + std::exchange(constructing_, 0),
                                            maxOp<double>(), UPstream::msgType(), comm);
        if (!UPstream::master()) return performance;

        const objectRegistry& region = matrix_.mesh().thisDb();
        auditFile(region.time()) << region.time().value() << ',' << region.time().timeIndex()
                                 << ",\"" << region.name().c_str() << "\",\"" << fieldName_.c_str()
                                 << "\"," << type().c_str() << ',' << performance.nIterations()
                                 << ',' << seconds << ',' << wallSeconds() - start - solving << ','
                                 << performance.initialResidual() << ','
                                 << performance.finalResidual() << ',' << residual << ','
                                 << std::max<double>(tolerance_,
                                                     relTol_ > 1e-20 ? relTol_ * initial : 0)
                                 << ',' << floor << std::endl;
        return performance;
    }

private:
    autoPtr<Solver> inner_;
    mutable double constructing_;
};

autoPtr<Solver> construct(const word& field, const lduMatrix& matrix, const Coefficients& boundary,
                          const Coefficients& internal, const lduInterfaceFieldPtrsList& interfaces,
                          const dictionary& entry) {
    const Table& table = matrix.symmetric() ? state().symmetric : state().asymmetric;
    const auto original = table[entry.get<word>("solver")];
    if (state().busy || !matrix.mesh().hasDb())
        return original(field, matrix, boundary, internal, interfaces, entry);
    return autoPtr<Solver>(
        new AuditedSolver(field, matrix, boundary, internal, interfaces, entry, original));
}

void wrap(Table& table, Table& originals, const word& name) {
    if (table.contains(name) && originals.insert(name, table[name])) table[name] = construct;
}

void unwrap(Table* table, const Table& originals) {
    if (!table) return;
    forAllConstIters(originals, original) table->set(original.key(), original.val());
}

}  // namespace

Audit::Audit() {
    const string names = getEnv("PCGBANDIT_AUDIT");
    State& wrapped = state();
    for (const auto& name : stringOps::splitAny(names, ", ")) {
        wrap(*Solver::symMatrixConstructorTablePtr_, wrapped.symmetric, name.str());
        wrap(*Solver::asymMatrixConstructorTablePtr_, wrapped.asymmetric, name.str());
    }
}

Audit::~Audit() {
    unwrap(Solver::symMatrixConstructorTablePtr_, state().symmetric);
    unwrap(Solver::asymMatrixConstructorTablePtr_, state().asymmetric);
}

}  // namespace pcgbandit

#include "audit.H"

#include "OSspecific.H"
#include "Time.H"

#include "audit/ledger.hpp"
#include "audit/stopwatch.hpp"
#include "runtime/trap_guard.hpp"
#include "session.H"

using namespace Foam;

namespace pcgbandit {
namespace {

using Solver = lduMatrix::solver;
using Constructor = Solver::symMatrixConstructorPtr;

// OpenFOAM's constructors are plain functions, so what they share has to be static.
struct Wrapped {
    decltype(&Solver::symMatrixConstructorTablePtr_) table;
    word name;
    Constructor original;
    bool checked, replaced;
};
struct State {
    std::vector<Wrapped> wrapped;
    Ledger ledger;
    const long steps = std::atol(getEnv("PCGBANDIT_STEPS").c_str());
};
State& state() {
    static State instance;
    return instance;
}

// A stock solver of another family than the user's, for `compare` to set our answer beside
dictionary secondSolver(dictionary entry, bool symmetric) {
    const word own =
        entry.lookupOrDefault<word>("ownSolver", entry.found("smoother") ? "GAMG" : "PCG");
    const char* names[2][2] = {{"smoothSolver", "GAMG"}, {"PBiCGStab", "PCG"}};
    entry.set("solver", word(names[own == "GAMG" || own == "smoothSolver"][symmetric]));
    entry.set("preconditioner", word(symmetric ? "DIC" : "DILU"));
    entry.set("smoother", word("symGaussSeidel"));
    entry.set("agglomerator", word("algebraicPair"));
    const label most = entry.lookupOrDefault<label>("maxIter", 0);  // sized for the user's solver
    if (most > 0 && most < 1000) entry.remove("maxIter");
    return entry;
}

// For --steps, where a solver sets its own end time or a function object replaces controlDict
void stop(const Time& time) {
    Info << "PCGBandit: stopping, as PCGBANDIT_STEPS asks.\nEnd" << endl;
    if (auto* session = onRegistry<FoamSession>(time)) session->checkOut();  // closes its records
    UPstream::parRun() ? UPstream::exit(0) : std::exit(0);
}

class AuditedSolver : public Solver {
public:
    template <class... Parts>
    AuditedSolver(const Wrapped& how, const dictionary& entry, const Parts&... parts)
        : Solver(parts..., how.checked ? entry : dictionary::null), how_(how) {
        const Stopwatch watch(spent_, how.checked);  // GAMG builds its levels here
        inner_ = how.replaced ? New(parts..., secondSolver(entry, matrix_.symmetric()))
                              : how.original(parts..., entry);
    }

    const word& type() const override { return inner_->type(); }

    void read(const dictionary& entry) override {
        if (how_.checked) Solver::read(entry);
        how_.replaced ? inner_->read(secondSolver(entry, matrix_.symmetric()))
                      : inner_->read(entry);
    }

    solverPerformance solve(scalarField& x, const scalarField& b, direction part) const override {
        const objectRegistry& region = *registryOf(matrix_);
        const Time& time = region.time();
        const TimeState& step = time.subCycling() ? time.prevTimeState() : time;
        if (state().steps && step.timeIndex() - time.startTimeIndex() > state().steps) stop(time);
        const double start = Stopwatch::now() - spent_.wall;
        const double startCpu = how_.checked ? Stopwatch::cpuNow() - spent_.cpu : 0;
        const Norms before = how_.checked ? measure(x, b, part, true) : Norms{};
        const solverPerformance performance =
            (Stopwatch(spent_, how_.checked), inner_->solve(x, b, part));
        const auto [wall, cpu] = std::exchange(spent_, {});

        TimedSolve timed{step.value(), step.timeIndex(),          region.name(), fieldName_,
                         type(),       performance.nIterations(), wall};
        Ledger& ledger = state().ledger;
        if (!ledger.isOpen()) ledger.open(time.globalPath());
        if (!how_.checked) {
            if (UPstream::master()) ledger.add(timed);
            return performance;
        }

        const TrapGuard guard;
        const Norms after = measure(x, b, part, false);
        // A rank that waits for another spins, so the least CPU time is the truest.
        double most[] = {wall, -cpu};
        PstreamCommunicator(matrix_.mesh().comm()).max(most, 2);
        timed.seconds = most[0];
        const double floor = roundingFloor(std::numeric_limits<scalar>::epsilon(), before.residual,
                                           before.size, after.size);
        const double relative = relTol_ > 1e-20 ? relTol_ * before.residual / before.factor : 0;
        if (UPstream::master())
            ledger.add(timed, {Stopwatch::now() - start - wall, performance.initialResidual(),
                               performance.finalResidual(), after.residual / before.factor,
                               std::max<double>(tolerance_, relative), floor / before.factor,
                               -most[1], controlDict_.dictName(), matrix_.symmetric(),
                               Stopwatch::cpuNow() - startCpu - cpu});
        return performance;
    }

private:
    struct Norms {
        double residual, size,
            factor;  // sum |b - A x|, sum |diagonal x| and OpenFOAM's norm factor
    };

    Norms measure(const scalarField& field, const scalarField& source, direction part,
                  bool first) const {
        const TrapGuard guard;
        const label comm = matrix_.mesh().comm();
        const ConstPrecisionAdaptor<solveScalar, scalar> x(field), b(source);
        solveScalarField product(field.size()), scratch(field.size());
        matrix_.Amul(product, x(), interfaceBouCoeffs_, interfaces_, part);
        return {gSumMag((b() - product)(), comm), gSumMag((matrix_.diag() * field)(), comm),
                first ? normFactor(x(), b(), product, scratch) : 0};
    }

    const Wrapped& how_;
    autoPtr<Solver> inner_;
    mutable Spent spent_;
};

template <std::size_t slot>
autoPtr<Solver> construct(const word& field, const lduMatrix& matrix,
                          const FieldField<Field, scalar>& boundary,
                          const FieldField<Field, scalar>& internal,
                          const lduInterfaceFieldPtrsList& interfaces, const dictionary& entry) {
    const Wrapped& how = state().wrapped[slot];
    if (Stopwatch::running || !registryOf(matrix))
        return how.original(field, matrix, boundary, internal, interfaces, entry);
    return autoPtr<Solver>(
        new AuditedSolver(how, entry, field, matrix, boundary, internal, interfaces));
}

template <std::size_t... slots>
void wrapAll(std::index_sequence<slots...>) {
    const Constructor wrappers[] = {construct<slots>...};
    std::string names = "," + getEnv("PCGBANDIT_AUDIT") + ",";
    std::replace(names.begin(), names.end(), ' ', ',');
    std::vector<Wrapped>& wrapped = state().wrapped;
    for (auto table :
         {&Solver::symMatrixConstructorTablePtr_, &Solver::asymMatrixConstructorTablePtr_}) {
        for (const word& name : (*table)->toc()) {
            if (wrapped.size() == sizeof...(slots)) return;
            wrapped.push_back({table, name, (**table)[name],
                               names == ",all," || names.find("," + name + ",") != names.npos,
                               name == "PCGBandit" && std::getenv("PCGBANDIT_SECOND_SOLVER")});
            (**table)[name] = wrappers[wrapped.size() - 1];
        }
    }
}

}  // namespace

Audit::Audit() { wrapAll(std::make_index_sequence<32>()); }  // OpenFOAM's own take 12

Audit::~Audit() {
    for (const Wrapped& each : state().wrapped)
        if (*each.table) (*each.table)->set(each.name, each.original);
}

}  // namespace pcgbandit

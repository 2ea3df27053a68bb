#include "workspace.hpp"

namespace pcgbandit {
namespace {

// Iterations without halving the norm. One-level CG may rest for longer on a large mesh and still
// arrive, but BiCGStab in single precision that rests this long has lost its way.
constexpr int scalableStall = 100, oneLevelStall = 250;

// scale * A in double precision
class ExactOperator : public LinearMap<double> {
public:
    explicit ExactOperator(const Residual& residual) : residual_(residual) {}

    void apply(double* x, double* y) override {
        multiply(residual_.system(), x, y);
        kernels().float64.combine(padded(residual_.system().rows), residual_.scale(), y, 0, y);
    }
    double work() const override { return residual_.work(); }

private:
    const Residual& residual_;
};

class Jacobi : public LinearMap<float> {
public:
    explicit Jacobi(const LevelMatrix& a) : a_(a) {}
    void apply(float* r, float* z) override { a_.relaxZero(1, r, z); }
    double work() const override { return 0.2 * a_.rows(); }

private:
    const LevelMatrix& a_;
};

}  // namespace

Workspace::Workspace(std::shared_ptr<MeshContext> mesh, const std::string& family)
    : mesh_(std::move(mesh)), comm_(mesh_->topology.comm), family_(family), fault_(comm_) {
    mesh_->fields.push_back(this);
}

Workspace::~Workspace() {
    std::vector<const Workspace*>& fields = mesh_->fields;
    fields.erase(std::find(fields.begin(), fields.end(), this));
}

std::unique_ptr<Workspace> Workspace::create(std::shared_ptr<MeshContext> mesh,
                                             const std::string& family) {
    std::unique_ptr<Workspace> workspace;
    mesh->topology.comm.collectiveTry([&] { workspace.reset(new Workspace(mesh, family)); });
    return workspace;
}

void Workspace::begin(const System& system, bool symmetric, const Method& first) {
    asymmetric_ = !symmetric;
    unchanged_ = false;
    if (first.type->iterate) {
        mesh_->borrow(residual(), mesh_->sweepMatrix(system));
        return residual().begin(system, mesh_->sweepMatrix());
    }
    mesh_->borrow(residual());
    const unsigned long before = values_.version;
    residual().begin(system, values_);
    unchanged_ = values_.version == before;
    histories_.age();
}

ArmResult Workspace::solve(const Method& method, const Request& request, Meter& meter) {
    Attempt attempt{method, request, meter};
    ArmResult& result = attempt.result;
    if (unchanged_) result.flags |= ArmResult::sameMatrix;
    try {
        if (asymmetric_ && !method.type->is(MethodType::asymmetric)) throw Failure{Status::refused};
        // The two ways in keep different things, so a method of the other kind starts afresh.
        if (residual().byRows() != bool(method.type->iterate)) {
            residual().restore();
            begin(System(residual().system()), !asymmetric_, method);
        }
        method.type->iterate ? runOwnLoop(attempt) : run(attempt);
    } catch (const Failure& failure) {
        result.status = failure.status;
        result.norm = residual().norm();
        forget(method);
    }
    // Plain sweeps keep the sign, and only they leave the residual assumed.
    const bool lostSign =
        request.keepsSign && residual().moved() && !residual().assumed() && residual().lostSign();
    if (result.status == Status::breakdown || !std::isfinite(result.norm) || lostSign) {
        result.status = Status::breakdown;
        residual().restore();
        result.norm = residual().norm();
        forget(method);
    }
    return result;
}

void Workspace::runOwnLoop(Attempt& attempt) {
    if (fault_.anywhere()) comm_.collectiveTry([&] { fault_.inSetUp(); });
    attempt.meter.charge(residual().work());
    StoppingRule rule(attempt.request, attempt.meter,
                      attempt.method.type->is(MethodType::smoother) ? 0 : oneLevelStall);
    converge(attempt, *attempt.method.type->iterate(attempt.method, *mesh_), rule);
}

void Workspace::run(Attempt& attempt) {
    const Request& request = attempt.request;
    ArmResult& result = attempt.result;
    if (!request.preconditioner) prepare(attempt);
    StoppingRule rule(request, attempt.meter,
                      attempt.method.type->is(MethodType::scalable) ? scalableStall : 0);

    // A history is in single precision, which a scaled system overflows, and serves only CG.
    const int depth = int(attempt.method["history"]);
    History* kept = residual().scaled() || asymmetric_
                        ? nullptr
                        : histories_.use(request.slot, depth ? depth : request.spareHistory,
                                         mesh_->topology, idleRoom(request));
    History* history = depth && !residual().moved() ? kept : nullptr;
    if (history && history->size() < depth) result.flags |= ArmResult::historyFilling;
    attempt.extrapolates = history && history->size() > 0;
    iterate(attempt, attempt.extrapolates ? history : nullptr, rule);
    if (result.status != Status::converged) return;

    if (kept && residual().moved()) {
        const double before = depth ? 0 : attempt.meter.seconds();
        kept->record(residual());
        if (!depth) result.spareSeconds = attempt.meter.seconds() - before;
    }
    if (rule.owesIterations()) completeMinIterations(attempt.meter, rule);
    result.iterations = rule.iterations();
}

// Puts the loop, the operator and the preconditioner together.
void Workspace::iterate(Attempt& attempt, History* history, StoppingRule& rule) {
    const Index rows = residual().system().rows;
    const auto inDouble = [&](LinearMap<double>& preconditioner) {
        ExactOperator a(residual());
        Faulty<double> m(preconditioner, fault_, rows);
        Krylov<double>& loop = asymmetric_ || attempt.method.type->is(MethodType::indefinite)
                                   ? static_cast<Krylov<double>&>(mesh_->doubleBiCgStab())
                                   : mesh_->doubleCg();
        KrylovSolver<double> solver(loop, a, m);
        converge(attempt, solver, rule);
    };
    Preconditioner* ours = attempt.setUp ? attempt.setUp->preconditioner.get() : nullptr;
    if (attempt.method.type->is(MethodType::single)) {
        auto& single = static_cast<SinglePreconditioner&>(*ours);
        if (equilibration_) {
            Equilibration::Wrapped wrapped(*equilibration_, single);
            return inDouble(wrapped);
        }
        Faulty<float> m(single, fault_, rows);
        Krylov<float>& loop =
            asymmetric_ ? static_cast<Krylov<float>&>(mesh_->biCgStab()) : mesh_->singleCg();
        KrylovSolver<float> solver(loop, *fine_, m, history);
        return converge(attempt, solver, rule);
    }
    if (history) {
        FineMatrix& fine = fineMatrix(attempt.meter);
        KrylovSolver<float>(mesh_->singleCg(), fine, *history, history).start(residual(), rule);
        residual().update();
    }
    inDouble(ours ? static_cast<DoublePreconditioner&>(*ours) : *attempt.request.preconditioner);
}

// A stale set-up that has lost its way is rebuilt, and goes on from where it was.
void Workspace::converge(Attempt& attempt, InnerSolver& solver, StoppingRule& rule) {
    SetUp* setUp = attempt.setUp;
    ArmResult& result = attempt.result;
    const ReuseRule::Kind kind =
        std::uint64_t(attempt.request.slot) << 32 | attempt.method.variant();
    const auto find = [&] {
        return comm_.largest(solver.work()) / std::max(setUp->buildWork, 1.0);
    };
    const double share = setUp ? setUp->rule.share(attempt.method.variant(), find) : 0;
    Refinement refinement;
    for (;;) {
        const Patience patience = stale(setUp) ? setUp->rule.patience(kind, share) : Patience();
        refinement = refine(solver, residual(), rule, patience, attempt.extrapolates);
        result.status = refinement.status;
        result.norm = refinement.norm;
        result.iterations = rule.iterations();
        if (result.status <= Status::capped || !std::isfinite(result.norm) ||
            residual().blownUp() || !stale(setUp) || rule.outOfIterations()) {
            break;
        }
        const double before = result.setUpSeconds;
        build(attempt);
        rule.extendDeadline(result.setUpSeconds - before);
    }
    // The residual is down to rounding. Only CG has something cheaper for what minIter still asks.
    if (result.status == Status::converged && rule.owesIterations() && residual().norm() > 0 &&
        (!setUp || asymmetric_ || residual().scaled()) && !attempt.request.preconditioner) {
        // A recurrence can vanish before that, and then begins again from the true residual.
        while (residual().norm() > 0) {
            solver.start(residual(), rule);
            rule.beginPass({0, 0, double(attempt.request.minIterations - rule.iterations())});
            solver.solve(rule);
            const int before = std::exchange(result.iterations, rule.iterations());
            if (before == rule.iterations() || !rule.owesIterations()) break;
            residual().update();
        }
    }
    if (setUp && std::isfinite(refinement.decades))
        setUp->rule.observe(kind, refinement.iterations, refinement.decades, share);
    if (result.status == Status::stalled && residual().diverged())
        result.status = Status::breakdown;
}

// The residual is down to rounding, so the iterations that minIter still asks for are the cheapest.
void Workspace::completeMinIterations(Meter& meter, StoppingRule& rule) {
    if (residual().norm() == 0 || asymmetric_ || residual().scaled()) return;
    FineMatrix& a = fineMatrix(meter);
    Jacobi jacobi(a);
    FlexibleCg<float>& cg = mesh_->singleCg();
    cg.start(residual(), rule);
    while (rule.owesIterations() && cg.step(a, jacobi, rule)) {
    }
}

// After a failure the ranks may differ in what they allocated.
void Workspace::forget(const Method& method) {
    setUps_.drop(method);
    mesh_->dropVectors();
    histories_.clear();
}

double Workspace::bytes() const {
    return setUps_.bytes() + (fine_ ? fine_->bytes() : 0) + histories_.bytes();
}

}  // namespace pcgbandit

#include "attempt.hpp"

#include <utility>

#include "multigrid.hpp"

namespace pcgbandit {
namespace {

// A recurrence in single precision drifts from the true residual after about this reduction.
constexpr double singleReach = 2e-5;
// A reusable set-up is a strong one, and has stalled if this many iterations do not halve the norm.
constexpr int stallIterations = 100;
constexpr unsigned long idleVersions = 30;

// scale * A in double precision
class ExactOperator : public LinearMap<double> {
public:
    ExactOperator(const System& system, const Residual& residual)
        : system_(system), residual_(residual) {}

    void apply(double* x, double* y) override {
        multiply(system_, x, y);
        kernels().twice.combine(padded(system_.rows), residual_.scale(), y, 0, y);
    }
    double work() const override { return residual_.work(); }

private:
    const System& system_;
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

template <class T>
class Faulty : public LinearMap<T> {
public:
    Faulty(LinearMap<T>& sound, const Fault& fault, Index rows)
        : sound_(sound), fault_(fault), rows_(rows) {}
    void apply(T* r, T* z) override {
        sound_.apply(r, z);
        fault_.inPreconditioner(rows_, z);
    }
    double work() const override { return sound_.work(); }

private:
    LinearMap<T>& sound_;
    const Fault& fault_;
    Index rows_;
};

}  // namespace

void Workspace::Attempt::run() {
    prepare();
    deadline_ = meter_.seconds() + request_.cap;
    History* kept = w_.history(method_.history ? method_.history : request_.spareHistory, request_);
    History* history = method_.history && !residual_.moved() ? kept : nullptr;
    outcome_.warming = history && history->size() < history->depth();
    const Index rows = w_.system_->rows;

    if (method_.kind == Kind::amg) {
        auto& multigrid = static_cast<Multigrid&>(*entry_->setUp);
        multigrid.use({method_.pre, method_.post, method_.visits});
        Faulty<float> preconditioner(multigrid, w_.fault_, rows);
        outcome_.status = converge(*w_.singleCg_, *w_.fine_, preconditioner, history);
    } else {
        if (!w_.doubleCg_) w_.comm_.together([&] { w_.doubleCg_.emplace(w_.comm_, rows, rows); });
        ExactOperator a(*w_.system_, residual_);
        Faulty<double> preconditioner(
            entry_ ? dynamic_cast<LinearMap<double>&>(*entry_->setUp) : *borrowed_, w_.fault_,
            rows);
        outcome_.status = converge(*w_.doubleCg_, a, preconditioner, history);
    }
    if (outcome_.status != Status::converged) return;
    const double before = meter_.seconds();
    if (kept && residual_.moved()) kept->record(residual_, w_.system_->solution);
    if (!method_.history) outcome_.spareSeconds = meter_.seconds() - before;
    if (outcome_.iterations < request_.minIterations) completeMinIterations();
}

void Workspace::Attempt::prepare() {
    const double before = meter_.seconds();
    if (method_.kind == Kind::foam) {
        borrowed_ = request_.borrowed();
        meter_.charge(borrowed_->work());
        outcome_.setUpSeconds = meter_.seconds() - before;
        return;
    }
    const bool newPattern = w_.fineVersion_ == 0;
    LevelMatrix* fine = method_.kind == Kind::amg ? &w_.fineMatrix(request_, meter_) : nullptr;
    entry_ = &w_.setUps_.use(method_, w_.comm_, fine);
    outcome_.firstSetUp = entry_->version == 0;
    const unsigned long missed =
        residual_.version() - std::exchange(entry_->lastUse, residual_.version());
    const bool inherited = outcome_.firstSetUp && w_.inherit(*entry_, request_, meter_);
    if (inherited || (fine && newPattern)) outcome_.setUpSeconds = meter_.seconds() - before;
    if (inherited) return;
    // The rule has not seen what happened to the matrix while the set-up lay idle.
    if (outcome_.firstSetUp ||
        (stale() && (missed > idleVersions || entry_->rule.due(method_.reuse)))) {
        rebuild();
    } else if (missed) {
        entry_->setUp->follow();
    }
}

void Workspace::Attempt::rebuild() {
    const double before = meter_.seconds();
    w_.rebuild(*entry_, request_, meter_);
    outcome_.setUpSeconds += meter_.seconds() - before;
    deadline_ += meter_.seconds() - before;
}

template <class T>
Status Workspace::Attempt::converge(FlexibleCg<T>& cg, LinearMap<T>& a,
                                    LinearMap<T>& preconditioner, History* history) {
    constexpr bool single = sizeof(T) == sizeof(float);
    const ReuseRule::Kind kind = (std::uint64_t(request_.slot) << 32) + 4096 * method_.history +
                                 256 * method_.visits + 16 * method_.pre + method_.post;
    const double share = entry_ ? w_.comm_.largest(a.work() + preconditioner.work() + cg.work()) /
                                      std::max(entry_->buildWork, 1.0)
                                : 0;
    const bool guess = history && history->size() > 0;
    if (guess && !single) {
        LinearMap<float>& fine = w_.fineMatrix(request_, meter_);
        start(*w_.singleCg_);
        step(*w_.singleCg_, fine, *history);
        residual_.update();
    }

    int iterations = 0;  // since the last rebuild
    double decades = 0;
    Status status;
    for (;;) {
        const double previousNorm = residual_.norm();
        // A little below the target, so that drift seldom costs another pass
        double goal = std::max(0.995 * request_.target, 1e-3 * residual_.floor());
        goal = std::max(goal, 1e-16 * previousNorm);  // a zero first guess has no floor yet
        if (single && goal < singleReach * previousNorm) {
            goal = std::max(std::sqrt(goal * previousNorm) / 10, 5 * singleReach * previousNorm);
        }
        start(cg);
        if constexpr (single) {
            if (guess && outcome_.iterations == 0) step(cg, a, *history);
        }
        const double from = recurrence_;
        const int counted = outcome_.iterations;
        const double patience =
            stale() ? entry_->rule.patience(kind, std::max(0.0, std::log10(from / goal)), share)
                    : unlimited;
        status = descend(cg, a, preconditioner, goal, patience);
        residual_.update();
        meter_.charge(residual_.work());
        outcome_.norm = residual_.norm();
        if (!std::isfinite(outcome_.norm)) return Status::breakdown;
        iterations += outcome_.iterations - counted;
        decades += std::log10(from / std::max(recurrence_, residual_.norm() - residual_.floor()));

        if (accepted(previousNorm)) {
            status = Status::converged;
            break;
        }
        if (status == Status::capped) break;
        if (status == Status::converged && residual_.norm() < 0.9 * previousNorm) continue;
        if (status == Status::converged) status = Status::stalled;
        if (!stale() || outcome_.iterations >= request_.maxIterations) break;
        rebuild();
        iterations = 0;
        decades = 0;
    }
    if (entry_ && std::isfinite(decades)) entry_->rule.observe(kind, iterations, decades, share);
    // Energy falls in every step but the norm need not, and a much worse one is a poor hand-over.
    if (status == Status::stalled && residual_.norm() > 1e3 * residual_.initialNorm())
        return Status::breakdown;
    return status;
}

// Whether the solve is over. Where the target lies below rounding, the recurrence decides, as it
// does in stock PCG.
bool Workspace::Attempt::accepted(double previousNorm) {
    const double norm = residual_.norm(), floor = residual_.floor();
    const bool exhausted = norm <= floor || (norm <= 4 * floor && norm > 0.5 * previousNorm);
    if (norm < request_.target) return outcome_.iterations >= request_.minIterations || exhausted;
    if (!exhausted || (norm > 0 && recurrence_ >= std::max(request_.target, 1e-3 * floor)))
        return false;
    outcome_.norm = std::min(norm, recurrence_);
    return true;
}

template <class T>
void Workspace::Attempt::start(FlexibleCg<T>& cg) {
    recurrence_ = residual_.norm();
    unit_ = recurrence_ / double(w_.partition_.total());
    cg.start(residual_.vector(), 1 / unit_);
}

template <class T>
Status Workspace::Attempt::step(FlexibleCg<T>& cg, LinearMap<T>& a, LinearMap<T>& preconditioner) {
    meter_.charge(a.work() + preconditioner.work() + cg.work());
    const auto step = cg.step(a, preconditioner, w_.system_->solution, unit_ * residual_.scale(),
                              deadline_ < unlimited && meter_.seconds() > deadline_);
    if (!step.ok) return Status::breakdown;
    ++outcome_.iterations;
    recurrence_ = unit_ * step.norm;
    return step.late ? Status::capped : Status::converged;
}

// Iterates until the recurrence is below `goal`.
template <class T>
Status Workspace::Attempt::descend(FlexibleCg<T>& cg, LinearMap<T>& a, LinearMap<T>& preconditioner,
                                   double goal, double patience) {
    const double useless =
        std::max(residual_.floor(), sizeof(T) == sizeof(float) ? singleReach * recurrence_ : 0);
    double best = recurrence_;
    for (int done = 0, sinceBest = 0;; ++done, ++sinceBest) {
        const bool owed = outcome_.iterations < request_.minIterations;
        if (recurrence_ == 0 || (recurrence_ < goal && (!owed || recurrence_ <= useless)))
            return Status::converged;
        if (recurrence_ < 0.5 * best) {
            best = recurrence_;
            sinceBest = 0;
        }
        const bool strong = entry_ && method_.kind != Kind::ict;
        if (done >= patience || outcome_.iterations >= request_.maxIterations ||
            (strong && sinceBest > stallIterations)) {
            return Status::stalled;
        }
        const Status status = step(cg, a, preconditioner);
        if (status == Status::breakdown ||
            (status == Status::capped && recurrence_ >= request_.target))
            return status;
    }
}

// The residual is down to rounding, so the iterations that minIter still asks for are the cheapest.
void Workspace::Attempt::completeMinIterations() {
    if (residual_.norm() == 0) return;
    FineMatrix& a = w_.fineMatrix(request_, meter_);
    Jacobi jacobi(a);
    start(*w_.singleCg_);
    while (outcome_.iterations < request_.minIterations &&
           step(*w_.singleCg_, a, jacobi) != Status::breakdown) {
    }
}

}  // namespace pcgbandit

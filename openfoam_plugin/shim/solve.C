#include "solve.H"

#include "PrecisionAdaptor.H"

#include "dump.H"
#include "stock_arms.H"
#include "trap_guard.H"

using namespace Foam;

namespace pcgbandit {
namespace {

// Users size maxIter for the solver that they had, so other arms get at least the stock default.
constexpr int leastMaxIter = 1000;
constexpr double agglomerationProducts = 60;
constexpr long solvesBetweenStatistics = 128, solvesAfterNewTopology = 32;
constexpr double secondsBetweenStatistics = 0.2;  // of solving: tiny systems have fixed costs

bool failed(Status status) { return status > Status::empty; }

float stored(double x) {
    return std::isnan(x) ? 1e37f : float(x > 0 ? std::clamp(x, 1e-37, 1e37) : 0);
}

// For what is being thrown out of OpenFOAM's code
Status statusOfException() {
    try {
        throw;
    } catch (const Failure& failure) {
        return failure.status;
    } catch (const std::bad_alloc&) {
        if (UPstream::parRun()) throw;  // The other ranks would wait for ever.
        return Status::memory;
    } catch (const std::exception&) {  // It does not take this matrix.
        return Status::refused;
    }
}

}  // namespace

Solve::Solve(Session& session, const lduMatrix::solver& host, const Tolerances& tolerances,
             solveScalarField& psi, const solveScalarField& source, direction component)
    : session_(session),
      host_(host),
      tolerances_(tolerances),
      psi_(psi),
      source_(source),
      component_(component),
      view_(host, psi, source, component) {}

solverPerformance Solve::run(const dictionary& entry) {
    const bool symmetric = host_.matrix().symmetric();
    double kinds[] = {double(symmetric), double(!symmetric)};
    session_.comm().max(kinds, 2);
    // Only the user knows a solver for a matrix that is symmetric on some ranks alone.
    stream_ = kinds[0] && kinds[1] ? nullptr : session_.stream(host_, entry, symmetric);
    if (!stream_) return runOwn(host_, entry, psi_, source_, component_);

    Equation& equation = *stream_->equation;
    const std::uint64_t topology = view_.topologyFingerprint();
    if (session_.comm().largest(std::exchange(equation.topology, topology) != topology)) {
        equation.workspace.reset();
        ++equation.topologies;
    }
    choose();
    play();
    if (own_) return *own_;
    return solverPerformance("PCGBandit", host_.fieldName(), initial_, final_, iterations_,
                             converged_);
}

void Solve::choose() {
    Stream& stream = *stream_;
    if (std::exchange(stream.step, session_.step()) == stream.step) {
        choice_ = stream.choice;
        return;
    }
    const TrapGuard guard;
    const double before = wallSeconds();
    const Equation& equation = *stream.equation;
    Client* client = session_.client();
    const long age = stream.solves - stream.describedAt;
    const bool paid = stream.controls.info.deterministic ||
                      age * equation.seconds >= secondsBetweenStatistics * equation.solves;
    const bool due = stream.describedTopology != equation.topologies
                         ? age >= solvesAfterNewTopology
                         : age >= solvesBetweenStatistics && paid;
    if (stream.describedAt < 0 || due) {
        stream.describedAt = stream.solves;
        stream.describedTopology = equation.topologies;
        try {
            const Statistics statistics = describe(session_.comm(), view_.system());
            if (client) client->describe(stream.id, session_.now(), statistics);
        } catch (const Failure&) {  // the learner can do without
        }
    }
    if (client) stream.choice = client->choose(stream.id, session_.now());
    session_.comm().broadcast(stream.choice);
    stream.solvesInStep = 0;
    choice_ = stream.choice;
    overhead_ = wallSeconds() - before;
}

bool Solve::dumpIsDue() const {
    const DumpRule& rule = stream_->controls.dump;
    return stream_->equation->dumped < rule.count && session_.now() >= rule.start &&
           session_.step() % rule.every == 0;
}

// Returns false if only the user's own solver should see this system.
bool Solve::begin() {
    TrapGuard guard;
    std::unique_ptr<Workspace>& workspace = stream_->equation->workspace;
    try {
        if (!workspace) workspace = Workspace::create(session_.comm(), view_.system());
        workspace->begin(view_.system());
        if (dumpIsDue()) dumpSystem(session_, *stream_, view_.system(), component_);
    } catch (const Failure&) {
        workspace.reset();
        return false;
    }
    meter_.charge(2 * productWork());
    factor_ = tolerances_.normalised ? residual().normFactor() : 1;
    final_ = initial_ = residual().norm() / factor_;
    return begun_ = std::isfinite(initial_) && std::isfinite(factor_) &&
                    std::isfinite(residual().scale());
}

void Solve::play() {
    meter_ = Meter(stream_->controls.info.deterministic);
    // The user's own solver needs no safety net, and nothing from us unless it is on trial.
    if (isOwn(choice_.arm) && choice_.caps.base == Caps::none) {
        if (dumpIsDue()) begin();
        begun_ = false;
        const Outcome outcome = finishWithOwn();
        return record(outcome, meter_.seconds());
    }
    if (!begin()) {
        finishWithOwn();
        rescued_ = true;
        return record({Status::breakdown, 0, initial_}, 0);
    }
    const double target = tolerances_.target(initial_);
    if (residual().norm() == 0 || (initial_ < target && tolerances_.minIter <= 0)) {
        converged_ = true;
        publishResiduals();
        return record({Status::empty, 0, initial_}, meter_.seconds());
    }

    // A stock solver takes the first residual again.
    const double before = choice_.arm.isStockSolver() ? meter_.seconds() : 0;
    const Outcome first = attempt(choice_.arm, choice_.armId, choice_.caps);
    const double cost = meter_.seconds() - before - first.spareSeconds;
    Outcome last = first;
    if (failed(last.status)) {
        rescued_ = true;
        Choice& rest = stream_->choice;  // of this time step
        rest = {rest.leader, rest.leader, rest.leaderId, rest.leaderId, 0, 1, {}};
        if (choice_.leaderId != choice_.armId || first.status == Status::capped)
            last = attempt(choice_.leader, choice_.leaderId, {});
    }
    const long backstop = stream_->controls.backstop;
    if (failed(last.status) && backstop > 0) {
        Method dic;
        dic.kind = Kind::stock;
        std::strcpy(dic.solver, host_.matrix().symmetric() ? "PCG" : "PBiCGStab");
        std::strcpy(dic.preconditioner, host_.matrix().symmetric() ? "DIC" : "DILU");
        last = attemptStock(dic, {}, int(backstop));
        iterations_ += last.iterations;
    }
    // Whatever `backstop` says, a solve that no arm could even start is not left undone.
    if (failed(last.status) && (backstop < 0 || last.status > Status::stalled)) {
        finishWithOwn();
    } else {
        final_ = last.norm;
        converged_ = final_ < target;
        publishResiduals();
    }
    record(first, cost);
}

bool Solve::isOwn(const Method& m) const {
    return m.kind == Kind::own ||
           (m.kind == Kind::stock && stream_->controls.info.own == "PCG+DIC" &&
            !std::strcmp(m.solver, "PCG") && !std::strcmp(m.preconditioner, "DIC"));
}

double Solve::cap(const Caps& caps) const {
    const double target = std::max(tolerances_.target(initial_), 1e-20 * initial_);
    return caps.base + caps.perDecade * std::max(0.0, std::log10(initial_ / target));
}

Outcome Solve::attempt(const Method& method, std::uint16_t id, const Caps& caps) {
    Stream& stream = *stream_;
    const auto known = stream.suspended.find(id);
    const long topology = stream.equation->topologies;
    if (known != stream.suspended.end()) {
        const Stream::Suspension& s = known->second;
        if (s.status >= Status::memory ? s.topology == topology : stream.solves < s.until) {
            return {s.status, 0, residual().norm() / factor_};
        }
    }
    const Outcome outcome =
        method.isStockSolver() ? attemptStock(method, caps, 0) : attemptOurs(method, caps);
    iterations_ += outcome.iterations;
    if (outcome.status > Status::capped) {
        const long failures = known == stream.suspended.end() ? 1 : known->second.failures + 1;
        stream.suspended[id] = {outcome.status, failures,
                                stream.solves + (1L << std::min(failures - 1, 10L)), topology};
    } else {
        stream.suspended.erase(id);
    }
    if (outcome.status >= Status::memory && stream.controls.info.pinned) {
        session_.warnOnce(
            "The arm '" + stream.controls.info.first->name + "' cannot solve " +
            stream.equation->name +
            " here, so the entry's own solver does. Remove 'arm' to let PCGBandit choose.");
    }
    return outcome;
}

Outcome Solve::attemptOurs(const Method& method, const Caps& caps) {
    TrapGuard guard;
    guard.flushDenormals();
    Outcome outcome{Status::refused, 0, residual().norm()};
    // hypre starts MPI, which is not done to a serial run unasked.
    const bool unasked =
        method.kind == Kind::boomeramg && !UPstream::parRun() && !stream_->controls.explicitArms;
    if (host_.matrix().symmetric() && !unasked) {
        Request request;
        request.target = factor_ * tolerances_.target(initial_);
        request.minIterations = tolerances_.minIter;
        request.maxIterations = std::max({leastMaxIter, tolerances_.maxIter, tolerances_.minIter});
        request.cap = cap(caps);
        request.setUpCap = caps.setUp;
        request.memoryLimit = session_.memoryLimit();
        request.slot = std::uint32_t(stream_->id << 16) + std::min(stream_->solvesInStep, 255u);
        request.spareHistory = choice_.leader.history;
        request.siblings = [&] { return session_.siblingsOf(*stream_->equation); };

        std::optional<ErrorsThrown> thrown;
        std::optional<AgglomerationScope> scope;
        request.borrowed = [&] {
            const dictionary entry = stockEntry(method, dictionary::null);
            thrown.emplace();
            scope.emplace(host_, entry, false, session_.memoryLimit());
            if (scope->built()) meter_.charge(agglomerationProducts * productWork());
            return stockPreconditioner(host_, entry, component_, productWork());
        };
        try {
            outcome = stream_->equation->workspace->solve(method, request, meter_);
            outcome.firstSetUp |= scope && scope->built();
        } catch (...) {
            outcome.status = statusOfException();
            residual().restore();
            outcome.norm = residual().norm();
        }
    }
    outcome.norm /= factor_;
    return outcome;
}

// A stock solver cannot be interrupted, so a cap becomes a number of iterations.
Outcome Solve::attemptStock(const Method& method, const Caps& caps, int maxIter) {
    const TrapGuard guard;
    const ErrorsThrown thrown;
    const bool own = isOwn(method), moved = residual().moved();
    dictionary entry = own ? stream_->own : stockEntry(method, stream_->entry);
    if (!maxIter) maxIter = own ? tolerances_.maxIter : std::max(leastMaxIter, tolerances_.maxIter);
    const double iterationWork =
        session_.comm().largest(productWork()) * productsPerIteration(entry);
    const double affordable = std::max(1.0, 1e9 * cap(caps) / iterationWork);
    entry.set("maxIter", label(std::min<double>(maxIter, affordable)));
    // From a better guess it would compute another norm factor, so ask for the reduction that is
    // left.
    const double start = residual().norm() / factor_;
    if (moved) {
        entry.set("tolerance", 0);
        entry.set("relTol", std::clamp(0.999 * tolerances_.target(initial_) / start, 1e-19, 2.0));
    }

    Outcome outcome{Status::refused};
    try {
        const double before = meter_.seconds();
        const AgglomerationScope scope(host_, entry, own, session_.memoryLimit());
        if (scope.built()) meter_.charge(agglomerationProducts * productWork());
        const double setUpSeconds = meter_.seconds() - before;
        const solverPerformance performance = runStock(host_, entry, psi_, source_, component_);
        outcome = outcomeOf(performance, entry);
        outcome.setUpSeconds = setUpSeconds;
        outcome.firstSetUp = scope.built();
        if (moved) outcome.norm *= start / performance.initialResidual();
        if (outcome.status == Status::stalled && affordable < maxIter)
            outcome.status = Status::capped;
        residual().update();
        const double norm = residual().norm(), allowed = factor_ * tolerances_.target(initial_);
        if (!(norm < 1e3 * residual().initialNorm() + residual().floor()))
            outcome.status = Status::breakdown;
        // A recurrence can drift from the true residual. The user's own solver may do as it likes.
        if (!own && !failed(outcome.status) && norm > 1.001 * allowed + 4 * residual().floor())
            outcome.status = Status::stalled;
    } catch (...) {
        outcome.status = statusOfException();
    }
    if (outcome.status > Status::stalled) {
        residual().restore();
        outcome.norm = initial_;
    }
    return outcome;
}

// From the first guess and with the user's traps, so it succeeds or fails as it would without us.
Outcome Solve::finishWithOwn() {
    if (begun_ && residual().moved()) {
        const TrapGuard guard;
        residual().restore();
    }
    own_ = runStock(host_, stream_->own, psi_, source_, component_);
    initial_ = own_->initialResidual();
    final_ = own_->finalResidual();
    const TrapGuard guard;
    return outcomeOf(*own_, stream_->own);
}

Outcome Solve::outcomeOf(const solverPerformance& performance, const dictionary& entry) {
    const int iterations = int(performance.nIterations());
    if (stream_->controls.info.deterministic)
        meter_.charge(productWork() * (3 + iterations * productsPerIteration(entry)));
    const Status status = !std::isfinite(performance.finalResidual()) ? Status::breakdown
                          : !performance.converged()                  ? Status::stalled
                          : iterations                                ? Status::converged
                                                                      : Status::empty;
    return {status, iterations, performance.finalResidual()};
}

void Solve::publishResiduals() const {
    for (const bool initial : {true, false}) {
        const FieldAlias field(initial ? residual().initialVector() : residual().vector(),
                               psi_.size());
        host_.matrix().setResidualField(ConstPrecisionAdaptor<scalar, solveScalar>(field)(),
                                        host_.fieldName(), initial);
    }
}

void Solve::record(const Outcome& first, double cost) {
    const TrapGuard guard;
    const double before = wallSeconds(), carried = session_.unrecordedSeconds;
    double times[] = {first.setUpSeconds, cost - first.setUpSeconds, before - started_ + carried,
                      overhead_ + carried};
    session_.comm().max(times, 4);
    Stream& stream = *stream_;
    Equation& equation = *stream.equation;
    ++stream.solves;
    ++stream.solvesInStep;
    ++equation.solves;
    equation.rescues += rescued_;
    equation.seconds += times[2];
    equation.latestStream = stream.id;
    if (Client* client = session_.client()) {
        client->record({session_.now(), std::int32_t(session_.step()), std::uint16_t(stream.id),
                        choice_.armId, choice_.ticket, float(choice_.probability), stored(initial_),
                        stored(tolerances_.target(initial_)), stored(first.norm), stored(final_),
                        std::uint32_t(first.iterations), stored(times[0]), stored(times[1]),
                        stored(times[2]), stored(times[3]), std::uint8_t(first.status),
                        std::uint8_t(first.firstSetUp + 2 * first.warming), component_});
    }
    session_.unrecordedSeconds = wallSeconds() - before;
}

}  // namespace pcgbandit

#include "solve.hpp"

#include "choice.hpp"
#include "client/catalogue.hpp"
#include "dump.hpp"
#include "trap_guard.hpp"

namespace pcgbandit {
namespace {

// Users size maxIter for the solver that they had, so other arms get at least the stock default.
constexpr int leastMaxIter = 1000;
// Our sweeps may need a few more iterations than the user's smoother, so they get this many times.
constexpr double smootherMargin = 1.5;
// CG and multigrid take out a smooth error whole. Sweeps leave relTol of it, always on the same
// side, which slows an outer iteration. So in their place sweeps aim at this share of relTol.
constexpr double sweepsRelTolShare = 0.1;
// Sweeps on a symmetric matrix hand over to the multigrid after this many iterations, which cost
// about as much as building it. In the suspensions it goes under an id that no arm has.
constexpr int sweepsBeforeMultigrid = 200;
constexpr std::uint16_t standByArm = 0xffff;
// A stock solver's reduction is asked for with this margin, and may be missed by as much.
constexpr double slack = 1e-3;
// The host's work, in products with the matrix: an iteration with DIC or a smoother, a cycle of
// GAMG, an agglomeration, and the first residual with its norm factor
constexpr double iterationProducts = 3.5, cycleProducts = 18, agglomerationProducts = 60,
                 startProducts = 3;

bool failed(Status status) { return status > Status::empty; }

bool runsInHost(const Method& m) { return m.type == &ownMethod() || m.type == &stockMethod(); }

float stored(double x) {
    return std::isnan(x) ? 1e37f : float(x > 0 ? std::clamp(x, 1e-37, 1e37) : 0);
}

// For what is being thrown out of the host's code
Status statusOfException(const Communicator& comm) {
    try {
        throw;
    } catch (const Failure& failure) {
        return failure.status;
    } catch (const std::bad_alloc&) {
        if (comm.parallel()) throw;  // The other ranks would wait for ever.
        return Status::memory;
    } catch (const std::exception&) {  // It does not take this matrix.
        return Status::refused;
    }
}

}  // namespace

Performance Solve::run(Session& session, Stream& stream, Host& host, double started) {
    Solve solve(session, stream, host, started);
    solve.overhead_ = choose(session, stream, host.system());
    solve.choice_ = stream.choice;
    session.review(stream.equation, host.system());
    solve.play();
    if (solve.mesh_) solve.mesh_->endSolve();
    return solve.performance_;
}

bool Solve::dumpIsDue() const {
    const DumpRule& rule = stream_.controls.dump;
    return stream_.equation.dumped < rule.count && session_.time >= rule.start &&
           session_.step % rule.every == 0;
}

// Returns false if only the user's own solver should see this system.
bool Solve::begin() {
    const TrapGuard guard;
    const AllocationsThrow allocations(false);
    try {
        Workspace& workspace = session_.workspaceOf(stream_.equation, host_.system());
        // A stock solver on trial needs only the residual, which the leader's way in gives too.
        workspace.begin(host_.system(), stream_.controls.info.symmetric,
                        runsInHost(choice_.arm) ? choice_.leader : choice_.arm);
        mesh_ = workspace.mesh();
        if (dumpIsDue()) dumpSystem(session_, stream_, host_.component);
    } catch (const Failure&) {
        outOfMemory_ = true;
        return false;
    }
    meter_.charge(2 * productWork());
    normFactor_ = host_.tolerances.normalised ? residual().normFactor() : 1;
    performance_.final = performance_.initial = residual().initialNorm() / normFactor_;
    fixedWork_ =
        host_.tolerances.maxIter < leastMaxIter && normFactor_ * target() < residual().leastNorm();
    return std::isfinite(performance_.initial) && std::isfinite(normFactor_) &&
           std::isfinite(residual().scale());
}

void Solve::play() {
    meter_ = Meter(stream_.controls.info.deterministic);
    // The user's own solver needs no safety net, and nothing from us unless it is on trial.
    if (isOwn(choice_.arm) && !choice_.caps.any()) {
        if (dumpIsDue()) begin();
        const ArmResult result = finishWithOwn();
        return record(result, meter_.seconds());
    }
    if (session_.starved() || !begin()) {
        finishWithOwn();
        rescued_ = true;
        const bool memory = session_.starved() || outOfMemory_;
        return record({memory ? Status::memory : Status::breakdown, 0, performance_.initial}, 0);
    }
    if (host_.monitor) host_.monitor(0, performance_.initial);
    if (residual().norm() == 0 ||
        (performance_.initial < target() && host_.tolerances.minIter <= 0)) {
        performance_.converged = true;
        publish();
        return record({Status::empty, 0, performance_.initial}, meter_.seconds());
    }

    // A stock solver takes the first residual again.
    const double before = runsInHost(choice_.arm) ? meter_.seconds() : 0;
    const ArmResult first = attempt(choice_.arm, choice_.armId, choice_.caps);
    const double cost = meter_.seconds() - before - first.spareSeconds;
    const ArmResult last = failed(first.status) ? rescue(first) : first;
    // Whatever `backstop` says, a solve that no arm could even start is not left undone.
    if (failed(last.status) && (stream_.controls.backstop < 0 || last.status > Status::stalled)) {
        finishWithOwn();
    } else {
        performance_.final = last.norm;
        performance_.converged = last.norm < target();
        publish();
    }
    record(first, cost);
}

// The leader finishes the solve, and plays the rest of the time step.
ArmResult Solve::rescue(const ArmResult& first) {
    rescued_ = true;
    Choice& rest = stream_.choice;
    rest = {rest.leader, rest.leader, rest.leaderId, rest.leaderId, 0, 1, {}};
    // A stock solver may have had our memory, on some ranks.
    if (session_.comm.largest(!stream_.equation.workspace) > 0) return {Status::memory};
    ArmResult last = first;
    if (choice_.leaderId != choice_.armId || first.status == Status::capped)
        last = attempt(choice_.leader, choice_.leaderId, {});
    if (failed(last.status) && multigridStandsBy(choice_.leader))
        last = attempt(catalogue::builtIn("symmetric").method, standByArm, {});
    if (!failed(last.status) || stream_.controls.backstop <= 0) return last;

    const bool symmetric = stream_.controls.info.symmetric;
    Method dic(stockMethod());
    dic.set("solver", symmetric ? "PCG" : "PBiCGStab")
        .set("preconditioner", symmetric ? "DIC" : "DILU");
    return attemptStock(dic, {}, int(stream_.controls.backstop));
}

bool Solve::isOwn(const Method& m) const {
    return m.type == &ownMethod() ||
           (m.type == &stockMethod() && stream_.controls.info.own == "PCG+DIC" &&
            m.word("solver") == "PCG" && m.word("preconditioner") == "DIC");
}

double Solve::productsPerIteration(const Method& m) const {
    const std::string name =
        isOwn(m) ? stream_.controls.info.own
                 : std::string(m.word("solver")) + "+" + std::string(m.word("preconditioner"));
    const double sides = name.rfind("PBiCG", 0) == 0 ? 2 : 1;
    const std::size_t gamg = name.find("GAMG");
    if (gamg == name.npos) return sides * iterationProducts;
    // As a preconditioner, GAMG defaults to two cycles.
    return sides * cycleProducts * (gamg == 0 ? 1 : m["nVcycles"] > 0 ? m["nVcycles"] : 2);
}

// A matrix can lose the dominant diagonal that made sweeps the leader.
bool Solve::multigridStandsBy(const Method& m) const {
    return m.type->iterate && stream_.controls.info.symmetric && stream_.controls.info.open &&
           !stream_.controls.info.pinned && !bindsMaxIter(m);
}

// Whether reaching the limit is the end that the user meant, and no failure
bool Solve::bindsMaxIter(const Method& m) const {
    return fixedWork_ ||
           (m.type->is(MethodType::smoother) && stream_.controls.info.ownIsSmoother());
}

void Solve::publish() {
    if (!host_.wantsResiduals()) return;
    const TrapGuard guard;
    if (residual().assumed()) residual().update();
    host_.publish(residual().initialVector(), residual().vector());
}

// For fixed work, an iteration of a scalable method gains at least as much as one of any stock
// solver, and other methods get as many products as the own solver would have taken.
int Solve::iterationLimit(const Method& m) const {
    const Tolerances& t = host_.tolerances;
    if (isOwn(m)) return t.maxIter;
    if (multigridStandsBy(m)) return std::max(sweepsBeforeMultigrid, t.minIter);
    if (bindsMaxIter(m) && !fixedWork_)
        return std::max({int(std::min(smootherMargin * t.maxIter, 1e9)), t.minIter, 1});
    if (!fixedWork_) return std::max({leastMaxIter, t.maxIter, t.minIter});
    const double ratio = m.type->is(MethodType::scalable)
                             ? 1
                             : productsPerIteration(Method(ownMethod())) / productsPerIteration(m);
    return std::max({int(t.maxIter * std::max(ratio, 1.0)), t.minIter, 1});
}

double Solve::cap(const Caps& caps) const {
    const double initial = performance_.initial, reachable = std::max(target(), 1e-20 * initial);
    return caps.base + caps.perDecade * std::max(0.0, std::log10(initial / reachable));
}

ArmResult Solve::attempt(const Method& method, std::uint16_t id, const Caps& caps) {
    const long topology = stream_.equation.topologies;
    if (const auto status = stream_.suspensions.find(id, stream_.solves, topology))
        return {*status, 0, residual().norm() / normFactor_};
    ArmResult result = runsInHost(method) ? attemptStock(method, caps, iterationLimit(method))
                                          : attemptOurs(method, caps);
    if (bindsMaxIter(method) && result.status == Status::stalled &&
        result.iterations >= iterationLimit(method))
        result.status = Status::converged;
    if ((result.flags & ArmResult::firstSetUp) && topology > 1)
        result.flags |= ArmResult::newTopology;
    stream_.suspensions.note(id, result.status, stream_.solves, topology);
    if (result.status >= Status::memory && stream_.controls.info.pinned) {
        session_.warnOnce(
            "The arm '" + stream_.controls.info.first->name + "' cannot solve " +
            stream_.equation.name() +
            " here, so the entry's own solver does. Remove 'arm' to let PCGBandit choose.");
    }
    return result;
}

void Solve::prepareHost(const Method& method, ArmResult& result) {
    const double before = meter_.seconds();
    if (host_.prepare(isOwn(method) ? Method(ownMethod()) : method, session_.memoryShare())) {
        meter_.charge(agglomerationProducts * productWork());
        result.flags |= ArmResult::firstSetUp;
    }
    result.setUpSeconds = meter_.seconds() - before;
}

ArmResult Solve::attemptOurs(const Method& method, const Caps& caps) {
    const bool unasked = method.type->is(MethodType::startsMpi) && !session_.comm.parallel() &&
                         !stream_.controls.explicitArms;
    if (unasked || (!stream_.controls.info.symmetric && !method.type->is(MethodType::asymmetric)))
        return {Status::refused, 0, residual().norm() / normFactor_};

    TrapGuard guard;
    guard.flushDenormals();
    const AllocationsThrow allocations(false);
    Request request;
    request.target = normFactor_ * target();
    request.absolute = normFactor_ * host_.tolerances.absolute;
    if (method.type->iterate && stream_.controls.info.symmetric &&
        !stream_.controls.info.ownIsSmoother())
        request.target = std::max(request.absolute, sweepsRelTolShare * request.target);
    request.minIterations = host_.tolerances.minIter;
    if (method.type->is(MethodType::smoother))
        request.minIterations = std::max(request.minIterations, host_.tolerances.leastIterations);
    request.maxIterations = iterationLimit(method);
    request.cap = cap(caps);
    request.keepsSign = !stream_.controls.info.symmetric || stream_.controls.info.ownIsSmoother();
    request.setUpCap = caps.setUp;
    request.memoryLimit = session_.memoryShare();
    request.slot = std::uint32_t(stream_.id << 16) + std::min(stream_.solvesInStep, 255u);
    request.spareHistory = int(choice_.leader["history"]);
    if (host_.monitor) {
        request.monitor = [&](int iteration, double norm) {
            host_.monitor(performance_.iterations + iteration, norm / normFactor_);
        };
    }
    ArmResult result, prepared;
    try {
        if (method.type == &foamMethod()) {
            const double before = meter_.seconds();
            prepareHost(method, prepared);
            request.preconditioner =
                &host_.preconditioner(productWork() * (productsPerIteration(method) - 1));
            meter_.charge(request.preconditioner->work());
            prepared.setUpSeconds = meter_.seconds() - before;
        }
        result = stream_.equation.workspace->solve(method, request, meter_);
    } catch (...) {
        result.status = statusOfException(session_.comm);
        residual().restore();
        result.norm = residual().norm();
    }
    host_.release();
    result.flags |= prepared.flags;
    result.setUpSeconds += prepared.setUpSeconds;
    result.norm /= normFactor_;
    performance_.iterations += result.iterations;
    return result;
}

// A stock solver cannot be interrupted, so a cap becomes a number of iterations.
ArmResult Solve::attemptStock(const Method& method, const Caps& caps, int maxIter) {
    const TrapGuard guard;
    const AllocationsThrow allocations(true);
    const double iterationWork =
        session_.comm.largest(productWork()) * productsPerIteration(method);
    const double affordable = std::max(1.0, 1e9 * cap(caps) / iterationWork);
    // From a better guess it would compute another norm factor, so ask for the reduction that is
    // left.
    const double start = residual().norm() / normFactor_;
    const double reduction =
        residual().moved() ? std::clamp((1 - slack) * target() / start, 1e-19, 2.0) : 0;

    ArmResult result, prepared;
    try {
        prepareHost(method, prepared);
        const Performance performance =
            host_.solve(int(std::min<double>(maxIter, affordable)), reduction);
        result = resultOf(performance, method);
        if (reduction > 0) result.norm *= start / performance.initial;
        if (result.status == Status::stalled && affordable < maxIter)
            result.status = Status::capped;
        residual().update();
        // A recurrence can drift from the true residual. The user's own solver may do as it likes.
        if (!isOwn(method) && !failed(result.status) &&
            !residual().meets((1 + slack) * normFactor_ * target()))
            result.status = Status::stalled;
        if (residual().diverged()) result.status = Status::breakdown;
    } catch (...) {
        result.status = statusOfException(session_.comm);
    }
    host_.release();
    result.flags = prepared.flags;
    result.setUpSeconds = prepared.setUpSeconds;
    if (result.status > Status::stalled) {
        residual().restore();
        result.norm = performance_.initial;
    }
    return result;
}

// From the first guess and with the user's traps, so it succeeds or fails as it would without us.
// If it runs short of memory, it gets all of ours.
ArmResult Solve::finishWithOwn() {
    if (mesh_ && residual().moved()) {
        const TrapGuard guard;
        residual().restore();
    }
    if (mesh_) mesh_->endSolve();
    mesh_.reset();
    const Performance own = host_.solveWithOwn();
    const TrapGuard guard;
    const ArmResult result = resultOf(own, Method(ownMethod()));
    performance_ = {own.initial, own.final, performance_.iterations, own.converged};
    return result;
}

ArmResult Solve::resultOf(const Performance& p, const Method& method) {
    performance_.iterations += p.iterations;
    meter_.charge(productWork() * (startProducts + p.iterations * productsPerIteration(method)));
    const Status status = !std::isfinite(p.final) ? Status::breakdown
                          : !p.converged          ? Status::stalled
                          : p.iterations          ? Status::converged
                                                  : Status::empty;
    return {status, p.iterations, p.final};
}

void Solve::record(const ArmResult& first, double cost) {
    const TrapGuard guard;
    const double before = wallSeconds(), carried = session_.unrecordedSeconds;
    double times[] = {first.setUpSeconds, cost - first.setUpSeconds, before - started_ + carried,
                      overhead_ + carried};
    session_.comm.max(times, 4);
    Equation& equation = stream_.equation;
    ++stream_.solves;
    ++stream_.solvesInStep;
    ++equation.solves;
    equation.rescues += rescued_;
    equation.seconds += times[2];
    equation.latestStream = stream_.id;
    if (session_.advisor) {
        session_.advisor->record(
            {session_.time, std::int32_t(session_.step), std::uint16_t(stream_.id), choice_.armId,
             choice_.ticket, float(choice_.probability), stored(performance_.initial),
             stored(target()), stored(first.norm), stored(performance_.final),
             std::uint32_t(first.iterations), stored(times[0]), stored(times[1]), stored(times[2]),
             stored(times[3]), std::uint8_t(first.status), std::uint8_t(first.flags),
             std::uint16_t(host_.component)});
    }
    session_.unrecordedSeconds = wallSeconds() - before;
}

}  // namespace pcgbandit

// When a workspace builds, copies, rescales or drops a set-up.
#include "workspace.hpp"

namespace pcgbandit {
namespace {

constexpr double megabyte = 1 << 20;
// By default one set-up may be this large, in bytes for each row or in all, whichever is more.
constexpr double largestPerRow = 500, largest = 256 * megabyte;
// While it is being built it may reserve this many times as much, but never over the user's limit.
constexpr double transientShare = 6;
// For each entry of the matrix, every build holds at least this much: two copies by rows.
constexpr double leastBuildBytes = 24;
// Idle set-ups are kept up to this size, and histories up to another such amount.
constexpr double keptPerRow = 200, kept = 24 * megabyte;
// The reuse rule has not seen what happened to the matrix while a set-up lay idle, so one that
// has missed this many versions is rebuilt.
constexpr unsigned long idleVersions = 30;
// In true residuals: laying out a pattern, and copying a set-up
constexpr double patternWork = 20, copyWork = 2;

}  // namespace

FineMatrix& Workspace::fineMatrix(Meter& meter) {
    const Residual& r = residual();
    if (!fine_) {
        meter.charge((mesh_->hasPattern(asymmetric_) ? copyWork : patternWork) * r.work());
        FinePattern& pattern = mesh_->pattern(asymmetric_);
        std::unique_ptr<FineMatrix> made;
        comm_.collectiveTry([&] { made = std::make_unique<FineMatrix>(pattern, r.system().rows); });
        fine_ = std::move(made);
    }
    if (fineVersion_ != values_.version) {
        equilibration_.reset();
        Loan<float>& narrowed = mesh_->pattern(asymmetric_).narrowed;
        mesh_->borrow(narrowed);
        if (r.scaled()) {
            std::unique_ptr<Equilibration> made;
            comm_.collectiveTry([&] {
                made = std::make_unique<Equilibration>(mesh_->topology, r, fine_->extent());
            });
            equilibration_ = std::move(made);
            fine_->refill(equilibration_->system(), equilibration_->rowSums(), 1);
        } else {
            fine_->refill(r.system(), r.rowSums(), r.scale());
        }
        mesh_->repay(&narrowed);
        fineVersion_ = values_.version;
        meter.charge(r.work());
    }
    fine_->bind(equilibration_ ? equilibration_->system() : r.system());
    return *fine_;
}

void Workspace::prepare(Attempt& attempt) {
    const Method& method = attempt.method;
    if (!method.type->make) throw Failure{Status::refused};
    // A field's matrix may turn asymmetric, and back.
    if (fine_ && fine_->asymmetric() != asymmetric_) {
        setUps_.trim(-1, 0);
        fine_.reset();
        fineVersion_ = 0;
    }
    const System& system = residual().system();
    const double limit = attempt.request.memoryLimit;
    if (limit < unlimited &&
        comm_.largest(system.rows + 2.0 * system.faces) * leastBuildBytes > limit)
        throw Failure{Status::memory};
    const double before = attempt.meter.seconds();
    const bool single = method.type->is(MethodType::single), newMatrix = single && !fine_;
    SetUp& setUp = setUps_.use(method, comm_, single ? &fineMatrix(attempt.meter) : nullptr);
    attempt.setUp = &setUp;
    setUp.preconditioner->configure(method);

    const bool first = setUp.version == 0;
    const unsigned long missed = values_.version - std::exchange(setUp.lastUse, values_.version);
    if (first) attempt.result.flags |= ArmResult::firstSetUp;
    const bool copied = first && copyFromSibling(attempt);
    if (copied || newMatrix) attempt.result.setUpSeconds = attempt.meter.seconds() - before;
    if (copied) return;
    if (first || (stale(&setUp) && (missed > idleVersions || setUp.rule.due(method["reuse"])))) {
        if (mesh_->large()) histories_.clear();  // A build is the peak of the run's memory.
        build(attempt);
    } else if (missed) {
        setUp.preconditioner->rescale();
    }
}

void Workspace::build(Attempt& attempt) {
    SetUp& setUp = *attempt.setUp;
    const Request& request = attempt.request;
    Topology& topology = mesh_->topology;
    const bool scaled = equilibration_ && setUp.method.type->is(MethodType::single);
    const System& system = scaled ? equilibration_->system() : residual().system();
    const double before = attempt.meter.seconds();
    const Allowance allowance{
        std::size_t(std::min(
            request.memoryLimit,
            std::max({largest, largestPerRow * topology.mostRows, request.leastAllowance}))),
        setUp.version ? unlimited : request.setUpCap};
    if (setUp.version) attempt.result.flags |= ArmResult::rebuilt;
    makeRoom(request);
    comm_.collectiveTry([&] {
        fault_.inSetUp();
        const ArrayBudget budget(std::min(request.memoryLimit, transientShare * allowance.bytes));
        const bool global = setUp.method.type->is(MethodType::global);
        setUp.preconditioner->build({system, topology.partition, topology.couplings(system, global),
                                     scaled ? 1 : residual().scale()},
                                    allowance);
        allowance.check(double(setUp.preconditioner->bytes()), 0);
    });
    double sizes[] = {double(setUp.preconditioner->bytes()), setUp.preconditioner->buildWork()};
    comm_.max(sizes, 2);
    setUp.bytes = sizes[0];
    setUp.buildWork = sizes[1];
    setUp.version = values_.version;
    setUp.rule = ReuseRule();
    makeRoom(request);
    attempt.meter.charge(setUp.buildWork);
    attempt.result.setUpSeconds += attempt.meter.seconds() - before;
}

// After a change of topology, a flux correction and the pressure have nearly the same matrix. A
// copy with other options is better had than a build with the right ones.
bool Workspace::copyFromSibling(Attempt& attempt) {
    SetUp& ours = *attempt.setUp;
    for (const Workspace* sibling : mesh_->fields) {
        const SetUp* theirs = sibling->setUps_.latest();
        if (sibling == this || sibling->family_ != family_ || sibling->asymmetric_ != asymmetric_ ||
            !theirs || theirs->method.type != ours.method.type ||
            theirs->lastUse != sibling->fineVersion_ ||
            theirs->bytes > attempt.request.memoryLimit ||
            !ours.preconditioner->canCopy(*theirs->preconditioner)) {
            continue;
        }
        comm_.collectiveTry([&] { ours.preconditioner->copy(*theirs->preconditioner); });
        ours.preconditioner->rescale();
        ours.bytes = theirs->bytes;
        ours.buildWork = theirs->buildWork;
        ours.version = SetUp::copied;
        ours.rule = ReuseRule::forCopy();
        attempt.meter.charge(copyWork * residual().work());
        attempt.result.flags |= ArmResult::copied;
        makeRoom(attempt.request);
        return true;
    }
    return false;
}

void Workspace::makeRoom(const Request& request) {
    // A trial leaves the leader's set-up alone, unless the user's limit says otherwise.
    setUps_.trim(idleRoom(request), 2);
    setUps_.trim(request.memoryLimit, 1);
}

double Workspace::idleRoom(const Request& request) const {
    return std::min(request.memoryLimit / 2, std::max(kept, keptPerRow * mesh_->topology.mostRows));
}

}  // namespace pcgbandit

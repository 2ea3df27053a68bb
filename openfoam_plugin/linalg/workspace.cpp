#include "workspace.hpp"

#include "attempt.hpp"
#include "multigrid.hpp"

namespace pcgbandit {
namespace {

constexpr double megabyte = 1 << 20;
// By default one set-up may be this large, in bytes for each row or in all, whichever is more.
constexpr double largestPerRow = 500, largest = 256 * megabyte;
// Idle set-ups are kept up to this size, and histories up to another such amount.
constexpr double keptPerRow = 200, kept = 24 * megabyte;
constexpr unsigned long historyLife = 300;  // solves without a use

}  // namespace

Workspace::Workspace(Communicator& comm, const Partition& partition)
    : comm_(comm), partition_(partition), residual_(comm, partition), fault_(comm) {}

std::unique_ptr<Workspace> Workspace::create(Communicator& comm, const System& system) {
    std::unique_ptr<Workspace> w;
    bool foreign = false;
    comm.together([&] {
        w.reset(new Workspace(comm, Partition(comm, system.rows)));
        foreign = !system.interfaces->foreignRows().empty();
    });
    w->foreign_ = comm.largest(foreign) > 0;
    w->mostRows_ = Index(comm.largest(system.rows));
    return w;
}

void Workspace::begin(const System& system) {
    system_ = &system;
    residual_.begin(system);
    ++solves_;
    for (auto h = histories_.begin(); h != histories_.end();) {
        h = solves_ - h->second.lastUse > historyLife ? histories_.erase(h) : std::next(h);
    }
}

Outcome Workspace::solve(const Method& method, const Request& request, Meter& meter) {
    Outcome outcome;
    try {
        Attempt(*this, method, request, meter, outcome).run();
    } catch (const Failure& failure) {
        outcome.status = failure.status;
        outcome.norm = residual_.norm();
        forget(method);
    }
    if (outcome.status == Status::breakdown || !std::isfinite(outcome.norm)) {
        outcome.status = Status::breakdown;
        residual_.restore();
        outcome.norm = residual_.norm();
        forget(method);
    }
    return outcome;
}

// After a failure any vector may hold a NaN, and the ranks may differ in what they allocated.
void Workspace::forget(const Method& method) {
    setUps_.drop(method);
    singleCg_.reset();
    doubleCg_.reset();
    histories_.clear();
}

FineMatrix& Workspace::fineMatrix(const Request& request, Meter& meter) {
    if (fineVersion_ == 0) {
        fine_.reset();
        const FineMatrix* known = nullptr;
        for (const Workspace* sibling : request.siblings()) {
            if (sibling->fineVersion_) known = &*sibling->fine_;
        }
        comm_.together([&] {
            known ? fine_.emplace(*known)
                  : fine_.emplace(comm_, *system_, partition_, couplings(false), foreign_);
        });
        meter.charge((known ? 2 : 20) * residual_.work());
    }
    fine_->bind(*system_);
    if (fineVersion_ != residual_.version()) {
        fine_->refill(*system_, residual_.rowSums(), residual_.scale());
        fineVersion_ = residual_.version();
        meter.charge(residual_.work());
    }
    if (!singleCg_) {
        comm_.together([&] { singleCg_.emplace(comm_, system_->rows, fine_->extent()); });
    }
    return *fine_;
}

History* Workspace::history(int depth, const Request& request) {
    if (depth == 0) return nullptr;
    auto found = histories_.find(request.slot);
    if (found == histories_.end() || found->second.history.depth() != depth) {
        histories_.erase(request.slot);
        int depths = depth;
        for (const auto& other : histories_) depths += other.second.history.depth();
        if (8.0 * depths * mostRows_ > idleRoom(request)) return nullptr;
        comm_.together([&] {
            histories_.emplace(request.slot, Kept{History(comm_, system_->rows, depth), 0});
        });
        found = histories_.find(request.slot);
    }
    found->second.lastUse = solves_;
    return &found->second.history;
}

const Couplings& Workspace::couplings(bool withForeign) {
    if (!fixed_) {
        comm_.checkpoint();
        Couplings fixed = system_->interfaces->fixed(partition_);
        comm_.checkpoint();
        fixed_ = std::move(fixed);
    }
    system_->interfaces->fixedValues(fixed_->value.data());
    if (!withForeign || !foreign_) return *fixed_;
    comm_.checkpoint();
    all_ = system_->interfaces->foreign(partition_);
    all_.row.insert(all_.row.end(), fixed_->row.begin(), fixed_->row.end());
    all_.column.insert(all_.column.end(), fixed_->column.begin(), fixed_->column.end());
    all_.value.insert(all_.value.end(), fixed_->value.begin(), fixed_->value.end());
    return all_;
}

void Workspace::rebuild(SetUpCache::Entry& entry, const Request& request, Meter& meter) {
    const double allowed =
        std::min(request.memoryLimit, std::max(largest, largestPerRow * mostRows_));
    makeRoom(request);
    const bool global = entry.method.kind == Kind::amg || entry.method.kind == Kind::boomeramg;
    comm_.together([&] {
        fault_.inSetUp();
        entry.setUp->build({*system_, partition_, couplings(global), residual_.scale()},
                           {std::size_t(allowed), entry.version ? unlimited : request.setUpCap});
        if (entry.setUp->bytes() > allowed) throw Failure{Status::memory};
    });
    double sizes[] = {double(entry.setUp->bytes()), entry.setUp->buildWork()};
    comm_.max(sizes, 2);
    entry.bytes = sizes[0];
    entry.buildWork = sizes[1];
    entry.version = residual_.version();
    entry.rule = ReuseRule();
    meter.charge(entry.buildWork);
    makeRoom(request);
}

// After a change of topology, a flux correction and the pressure have nearly the same matrix.
// Either kind of multigrid is better had for a copy than the right kind for a build.
bool Workspace::inherit(SetUpCache::Entry& entry, const Request& request, Meter& meter) {
    if (entry.method.kind != Kind::amg) return false;
    for (const Workspace* sibling : request.siblings()) {
        const SetUpCache::Entry* theirs = sibling->setUps_.latest();
        if (!theirs || theirs->method.kind != Kind::amg ||
            theirs->lastUse != sibling->fineVersion_ || !fine_->resembles(*sibling->fine_, comm_))
            continue;
        comm_.together([&] {
            static_cast<Multigrid&>(*entry.setUp).inherit(static_cast<Multigrid&>(*theirs->setUp));
        });
        entry.setUp->follow();
        entry.bytes = theirs->bytes;
        entry.buildWork = theirs->buildWork;
        entry.version = SetUpCache::Entry::inherited;
        entry.rule = ReuseRule(true);
        meter.charge(2 * residual_.work());
        makeRoom(request);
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
    return std::min(request.memoryLimit / 2, std::max(kept, keptPerRow * mostRows_));
}

double Workspace::bytes() const {
    double sum = setUps_.bytes() + residual_.bytes() + (fine_ ? fine_->bytes() : 0) +
                 (singleCg_ ? singleCg_->bytes() : 0) + (doubleCg_ ? doubleCg_->bytes() : 0);
    for (const auto& kept : histories_) sum += kept.second.history.bytes();
    return sum;
}

}  // namespace pcgbandit

// All that lasts between the solves of one field on one topology, and the solve that uses it.
// Every function is collective, and returns the same on every rank.
#pragma once

#include <functional>
#include <optional>

#include "fault.hpp"
#include "flexible_cg.hpp"
#include "history.hpp"
#include "meter.hpp"
#include "set_up_cache.hpp"

namespace pcgbandit {

constexpr double unlimited = std::numeric_limits<double>::infinity();

class Workspace;

struct Request {
    double target = 0;  // for sum |b - A x|
    int minIterations = 0, maxIterations = 1000;
    double cap = unlimited, setUpCap = unlimited;  // seconds on the meter
    double memoryLimit = unlimited;                // bytes on a rank
    // The same number in every time step for, say, the second corrector
    std::uint32_t slot = 0;
    // A history to keep up for another method, if this one has none
    int spareHistory = 0;
    // Builds the preconditioner of a Kind::foam method, which lasts one solve.
    std::function<std::unique_ptr<LinearMap<double>>()> borrowed;
    // Finds the workspaces of other fields on the same topology. Collective.
    std::function<std::vector<const Workspace*>()> siblings = [] {
        return std::vector<const Workspace*>();
    };
};

struct Outcome {
    Status status = Status::converged;
    int iterations = 0;
    // The true norm, or the recurrence's where rounding keeps the true one above the target
    double norm = 0;
    double setUpSeconds = 0, spareSeconds = 0;
    bool firstSetUp = false, warming = false;
};

class Workspace {
public:
    // Throws a Failure without the memory for it.
    static std::unique_ptr<Workspace> create(Communicator& comm, const System& system);

    // Starts a solve. `system` must outlive it.
    void begin(const System& system);
    // Improves the solution, or after a breakdown puts the first guess back. Never throws.
    Outcome solve(const Method& method, const Request& request, Meter& meter);

    Residual& residual() { return residual_; }
    const Partition& partition() const { return partition_; }
    // Today's fixed couplings, and perhaps the foreign ones. Call it inside Communicator::together.
    const Couplings& couplings(bool withForeign);
    double bytes() const;

private:
    class Attempt;
    Workspace(Communicator& comm, const Partition& partition);

    FineMatrix& fineMatrix(const Request& request, Meter& meter);
    History* history(int depth, const Request& request);
    void rebuild(SetUpCache::Entry& entry, const Request& request, Meter& meter);
    // Copies a sibling's multigrid into an entry that is not built yet, if there is one that fits.
    bool inherit(SetUpCache::Entry& entry, const Request& request, Meter& meter);
    void makeRoom(const Request& request);
    double idleRoom(const Request& request) const;
    void forget(const Method& method);

    Communicator& comm_;
    Partition partition_;
    const System* system_ = nullptr;
    Residual residual_;
    Fault fault_;
    std::optional<Couplings> fixed_;
    Couplings all_;
    bool foreign_ = false;
    Index mostRows_ = 0;

    std::optional<FineMatrix> fine_;
    unsigned long fineVersion_ = 0;
    std::optional<FlexibleCg<float>> singleCg_;
    std::optional<FlexibleCg<double>> doubleCg_;
    SetUpCache setUps_;

    struct Kept {
        History history;
        unsigned long lastUse;
    };
    std::map<std::uint32_t, Kept> histories_;
    unsigned long solves_ = 0;
};

}  // namespace pcgbandit

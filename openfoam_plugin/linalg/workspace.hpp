// All that lasts between the solves of one field on one mesh, and the solve that uses it. Every
// function is collective, and returns the same on every rank.
#pragma once

#include "fault.hpp"
#include "linalg/krylov/refinement.hpp"
#include "linalg/matrix/equilibration.hpp"
#include "linalg/reuse/history_cache.hpp"
#include "linalg/reuse/set_up_cache.hpp"
#include "mesh_context.hpp"

namespace pcgbandit {

struct Request : Criteria {
    double setUpCap = unlimited;     // seconds on the meter
    double memoryLimit = unlimited;  // bytes on a rank
    double leastAllowance = 0;       // bytes that a set-up may take, however few the rows
    // The same number in every time step for, say, the second corrector
    std::uint32_t slot = 0;
    // A history to keep up for another method, if this one has none
    int spareHistory = 0;
    // Whether a method fails if it takes a positive field, with positive sources, to zero or below
    bool keepsSign = false;
    // For a method whose type makes none. It need last only this solve.
    LinearMap<double>* preconditioner = nullptr;
};

struct ArmResult {
    // The numbers are stored: see docs/formats.md.
    enum Flag {
        firstSetUp = 1,
        historyFilling = 2,
        copied = 4,
        rebuilt = 8,
        newTopology = 16,
        sameMatrix = 32
    };

    Status status = Status::converged;
    int iterations = 0;
    // The true norm, or the recurrence's where rounding keeps the true one above the target
    double norm = 0;
    double setUpSeconds = 0, spareSeconds = 0;
    unsigned flags = 0;
};

class Workspace {
public:
    // Only fields of one `family`, such as a phase, copy each other's set-ups. Throws a Failure
    // without the memory for it.
    static std::unique_ptr<Workspace> create(std::shared_ptr<MeshContext> mesh,
                                             const std::string& family = "");
    ~Workspace();

    // Starts a solve, which lasts until the next one on this mesh. `system` must outlive it.
    // `symmetric` holds for all ranks, and `first` is the method that will run first. Throws a
    // Failure without the memory for it.
    void begin(const System& system, bool symmetric, const Method& first);
    // Improves the solution, or after a breakdown puts the first guess back. Throws only what the
    // request's own preconditioner does.
    ArmResult solve(const Method& method, const Request& request, Meter& meter);

    // The method's set-up, if it was the last in use and was built from the last solve's matrix
    Preconditioner* freshSetUp(const Method& method) const {
        const SetUp* setUp = setUps_.latest();
        const bool fresh = setUp && !stale(setUp) && setUp->method.sharesSetUpWith(method);
        return fresh ? setUp->preconditioner.get() : nullptr;
    }

    const std::shared_ptr<MeshContext>& mesh() { return mesh_; }
    Residual& residual() { return mesh_->residual; }
    double bytes() const;

private:
    struct Attempt {
        const Method& method;
        const Request& request;
        Meter& meter;
        ArmResult result{};
        SetUp* setUp = nullptr;
        bool extrapolates = false;
    };

    Workspace(std::shared_ptr<MeshContext> mesh, const std::string& family);

    // In workspace_set_ups.cpp
    FineMatrix& fineMatrix(Meter& meter);
    void prepare(Attempt& attempt);
    void build(Attempt& attempt);
    bool copyFromSibling(Attempt& attempt);
    void makeRoom(const Request& request);
    double idleRoom(const Request& request) const;
    bool stale(const SetUp* setUp) const { return setUp && setUp->version != values_.version; }

    void run(Attempt& attempt);
    void iterate(Attempt& attempt, History* history, StoppingRule& rule);
    void converge(Attempt& attempt, InnerSolver& solver, StoppingRule& rule);
    void completeMinIterations(Meter& meter, StoppingRule& rule);
    void runOwnLoop(Attempt& attempt);
    void forget(const Method& method);

    std::shared_ptr<MeshContext> mesh_;
    Communicator& comm_;
    std::string family_;
    Fault fault_;
    MatrixValues values_;

    std::unique_ptr<FineMatrix> fine_;
    std::unique_ptr<Equilibration> equilibration_;  // of fine_, if it needs one
    unsigned long fineVersion_ = 0;
    bool asymmetric_ = false;  // on any rank
    bool unchanged_ = false;   // since the last solve
    SetUpCache setUps_;
    HistoryCache histories_;
};

}  // namespace pcgbandit

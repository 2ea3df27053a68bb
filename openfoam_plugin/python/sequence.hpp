// A sequence of systems from Python on one Workspace, judged as SciPy does: by the 2-norm.
#pragma once

#include <deque>

#include "block_multigrid.hpp"
#include "csr_system.hpp"
#include "first_guess.hpp"
#include "linalg/workspace.hpp"

namespace pcgbandit {

// What Python does during a solve. Its vectors are in the caller's order.
class Caller {
public:
    virtual ~Caller() = default;
    // The preconditioners of libraries, by arm. The first two throw a Failure if they cannot work.
    virtual void build(int arm) = 0;
    virtual void apply(int arm, const double* r, double* z) = 0;
    virtual void drop(int arm) noexcept = 0;
    // After each iteration, if the task says `watched`
    virtual void watch(const double* x) = 0;
    // Whether the system is known to have no solution within the tolerance
    virtual bool inconsistent() = 0;
    // Throws if the user has interrupted.
    virtual void poll() = 0;
};

struct Task {
    const double* b;
    double* x;  // the first guess, and then the answer
    double rtol, atol;
    int maxIterations;
    // To play in turn until one converges. With `trial`, the first is not the leader and has caps.
    std::vector<int> arms;
    bool trial;
    double capPerDecade, setUpCap;  // seconds
    std::uint32_t slot;             // the column of b
    bool watched;
};

struct Outcome {
    struct Attempt {
        int arm;
        ArmResult result;  // its norm is the caller's
        double seconds;    // without the set-up
    };
    std::vector<Attempt> attempts;
    double initial = 0, target = 0, residual = 0;
};

class Sequence {
public:
    // These number the arms in the order of the calls.
    void addMethod(const Method& method) {
        arms_.push_back(method);
        direct_.push_back(method.type->name == "cholesky");
    }
    // With `unweighted` it inverts the caller's matrix, and else that with its rows weighted.
    void addLibrary(bool indefinite, bool unweighted, bool direct);
    void addBlockMultigrid();
    // Before the first matrix
    void setNearNullSpace(NearNullSpace space) { nearNull_ = std::move(space); }

    // As CsrSystem::take. Returns whether the faces are new, which drops all set-ups.
    bool take(const CsrView& a);
    // Throws std::domain_error, with "b" or "x0", unless those are finite and within range.
    Outcome solve(const Task& task, Caller& caller);

    const CsrSystem& matrix() const { return matrix_; }

private:
    class Library;
    class Solve;
    // A method that needs more than its options to be made
    struct BoundType : MethodType {
        std::function<std::unique_ptr<Preconditioner>()> create;
    };

    void addBound(unsigned traits, decltype(BoundType::create) create);

    Communicator comm_;
    CsrSystem matrix_;
    NearNullSpace nearNull_;
    std::deque<BoundType> types_;
    std::vector<Method> arms_;
    std::vector<bool> direct_;                // whether an arm is a complete factorisation
    unsigned long begun_ = 0, patterns_ = 0;  // what the workspace has, as the matrix counts
    Caller* caller_ = nullptr;                // during a solve
    // Seconds by the clock that libraries took beyond this thread's own, as on other threads
    double elsewhere_ = 0;
    double normRatio_ = 0;  // the 1-norm of the last residual over its 2-norm
    Array<double> residual_, spare_[3];
    std::map<std::uint32_t, FirstGuess> guesses_;  // by slot
    std::unique_ptr<Workspace> workspace_;
};

}  // namespace pcgbandit

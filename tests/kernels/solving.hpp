// Solves test problems on a workspace, on any number of ranks.
#pragma once

#include "check.hpp"
#include "linalg/registry.hpp"
#include "linalg/workspace.hpp"
#include "problem.hpp"
#include "ranks.hpp"

namespace testing {

// Counts this thread's allocations down to one that fails.
inline thread_local long allocationsLeft = -1;

inline Method amg(int pre = 2, int post = 2, int visits = 1, const char* prolongator = "smoothed") {
    return methodNamed("amg")
        .set("pre", pre)
        .set("post", post)
        .set("visits", visits)
        .set("prolongator", prolongator);
}

inline Method cholesky() { return methodNamed("cholesky"); }
inline Method ict(double droptol) { return methodNamed("ict").set("droptol", droptol); }
inline Method withHistory(Method m) { return m.set("history", 4); }

struct Result {
    ArmResult outcome;
    double reduction;  // by the obvious product
    double bytes;
    long reductions, exchanges;
    std::vector<double> solution;
};

// Solves the problems in turn on one workspace. `cuts` are the ranks' first rows, and the end.
inline std::vector<Result> solve(const std::vector<Problem>& problems, const Method& method,
                                 const std::vector<Index>& cuts, double reduction,
                                 Request request = {}, long failingAllocation = -1) {
    std::vector<Result> results;
    onRanks(int(cuts.size()) - 1, [&](ThreadCommunicator& comm) {
        std::unique_ptr<Workspace> workspace;
        for (const Problem& p : problems) {
            Part part(comm, p, cuts[comm.rank()], cuts[comm.rank() + 1]);
            if (!workspace) workspace = Workspace::create(MeshContext::create(comm, part.system));
            workspace->begin(part.system, p.symmetric(), method);
            Request mine = request;
            mine.target = reduction * workspace->residual().norm();
            Meter meter(true);
            comm.reductions = comm.exchanges = 0;
            if (comm.rank() == comm.size() - 1 && &p == &problems[0])
                allocationsLeft = failingAllocation;
            const ArmResult outcome = workspace->solve(method, mine, meter);
            allocationsLeft = -1;
            const long reductions = comm.reductions;
            const Result counts{
                outcome, 0, workspace->bytes(), reductions, comm.exchanges, part.wholeSolution()};
            const double norm = p.residualNorm(counts.solution);
            if (comm.rank() > 0) continue;
            results.push_back(counts);
            results.back().reduction = norm / p.residualNorm(p.guess);
        }
    });
    return results;
}

inline std::vector<Index> evenly(Index rows, int ranks) {
    std::vector<Index> cuts;
    for (int rank = 0; rank <= ranks; ++rank) cuts.push_back(Index(long(rows) * rank / ranks));
    return cuts;
}

}  // namespace testing

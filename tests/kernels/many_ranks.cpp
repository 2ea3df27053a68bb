// What the distributed algorithms send, and that they stay right while levels change hands.
#include "linalg/amg/multigrid.hpp"
#include "solving.hpp"

using namespace testing;

namespace {

using Cuts = std::vector<Index>;

// Some ranks have no rows, and some have many more than the others.
Cuts ragged(Index rows, int ranks, std::mt19937& random) {
    Cuts cuts{0, rows};
    while (int(cuts.size()) <= ranks)
        cuts.push_back(random() % 4 ? Index(random() % (rows + 1)) : cuts[random() % cuts.size()]);
    std::sort(cuts.begin(), cuts.end());
    return cuts;
}

// With it, meshes of a few thousand cells go through several stages.
Method staged(Method m = amg()) { return m.set("gather", 64); }

// Any rank may ask for any rows, and for more than one message of the router holds.
GROUP(haloFindsOwners) {
    std::mt19937 random(1);
    for (const int ranks : {2, 3, 7, 8, 13}) {
        const Cuts cuts = ragged(6000, ranks, random);
        onRanks(ranks, [&](Communicator& comm) {
            const int rank = comm.rank();
            const Partition partition(comm, cuts[rank + 1] - cuts[rank]);
            CHECK(partition.first() == cuts[rank] && partition.total() == 6000, "rank %d", rank);
            std::vector<Global> ghosts;
            for (Global row = rank; rank % 4 != 3 && row < 6000; row += 1 + rank % 4 * 211) {
                if (!partition.owns(row)) ghosts.push_back(row);
            }
            std::vector<double> x(partition.rows());
            std::iota(x.begin(), x.end(), cuts[rank]);
            Halo(comm, partition, ghosts).fill(x);
            CHECK(std::equal(ghosts.begin(), ghosts.end(), x.begin() + padded(partition.rows())),
                  "rank %d of %d", rank, ranks);
        });
    }
}

GROUP(levelsMoveInStages) {
    onRanks(37, [](Communicator& comm) {
        const int rank = comm.rank();
        Gathering gathering(comm);
        CHECK(!gathering.next(Partition(comm, 60), 600), "pairs of ranks were merged");
        const auto some = gathering.next(Partition(comm, 18), 600);
        const Index expected = rank % 8 ? 0 : 18 * std::min(8, 37 - rank);
        CHECK(some && some->rows() == expected && gathering.comm().parallel(), "rank %d", rank);
        const auto one = gathering.next(Partition(comm, rank % 8 ? 0 : 100), 600);
        CHECK(one && one->rows() == (rank ? 0 : 500) && !gathering.comm().parallel(), "%d", rank);
    });
}

GROUP(twoReductionsAnIteration) {
    const Problem plain = diffusion({60, 60, 1, 100}, 1);
    Problem skewed = plain, scaled = plain;
    for (Edge& e : skewed.edges) e.skew = 0.01 * e.value, skewed.diagonal[e.j] -= e.skew;
    const auto scale = [](Index i) { return 1.0 + i % 7; };
    for (Index i = 0; i < scaled.rows(); ++i) scaled.diagonal[i] *= scale(i) * scale(i);
    for (Edge& e : scaled.edges) e.value *= scale(e.i) * scale(e.j);
    const std::pair<const Problem*, Method> cases[] = {{&plain, staged()},
                                                       {&plain, staged(amg(2, 2, 2))},
                                                       {&plain, ict(0.1)},
                                                       {&skewed, staged()},
                                                       {&scaled, staged()}};
    for (const auto& [p, method] : cases) {
        // The test's own interfaces take a reduction for a product in double precision.
        const long each = 2 + (p == &scaled || method.type->name == "ict");
        long reductions[2];
        for (const int more : {0, 1}) {
            Request request;
            request.maxIterations = 1 + 2 * more;
            const Result r = solve({*p}, method, evenly(p->rows(), 6), 1e-9, request)[0];
            CHECK(r.outcome.iterations == request.maxIterations, "%d", r.outcome.iterations);
            reductions[more] = r.reductions;
        }
        CHECK(reductions[1] - reductions[0] == 2 * each, "%ld", reductions[1] - reductions[0]);
    }
    // Beyond its iterations, a solve on a kept set-up checks its residual, with one product.
    const Result r = solve({plain, plain}, staged(), evenly(plain.rows(), 6), 1e-3)[1];
    CHECK(r.reductions == 2 * r.outcome.iterations + 2, "%ld", r.reductions);
}

// Five on the finest level, three on each other shared one, and two between each pair
GROUP(exchangesInACycle) {
    const Problem p = diffusion({40, 40, 1}, 1);
    for (const auto& [gather, expected] : {std::pair(600, 5 + 2), std::pair(64, 5 + 2 + 3 + 2)}) {
        long exchanges[2];
        for (const int more : {0, 1}) {
            Request request;
            request.maxIterations = 1 + more;
            const Method method = amg().set("gather", gather);
            exchanges[more] = solve({p}, method, evenly(1600, 3), 1e-9, request)[0].exchanges;
        }
        CHECK(exchanges[1] - exchanges[0] == expected, "%ld", exchanges[1] - exchanges[0]);
    }
}

// With four times the ranks, a rank may only take the router's two further steps.
GROUP(setUpDoesNotGrow) {
    long exchanges[2], bytes[2];
    for (const int ranks : {16, 64}) {
        const Problem p = diffusion({10, 10 * ranks, 1}, 1);
        onRanks(ranks, [&](ThreadCommunicator& comm) {
            Part part(comm, p, 100 * comm.rank(), 100 * comm.rank() + 100);
            Topology topology(comm, part.system);
            FinePattern pattern(topology, part.system, false);
            if (comm.rank() == 8) exchanges[ranks > 16] = comm.exchanges;
            if (comm.rank() == 8) bytes[ranks > 16] = comm.sentBytes;
            FineMatrix fine(pattern, 100);
            const std::vector<double> rowSums(100, 0);
            pattern.narrowed.hold(true);
            fine.refill(part.system, rowSums.data(), 1);
            Multigrid(comm, fine, {0.25, true}, 600)
                .build({part.system, topology.partition, topology.couplings(part.system, true), 1},
                       {SIZE_MAX, unlimited});
            CHECK(comm.longestReduction <= doublings(comm) + 1, "%ld", comm.longestReduction);
        });
    }
    CHECK(2 * exchanges[1] <= 3 * exchanges[0] && 2 * bytes[1] <= 3 * bytes[0], "%ld and %ld bytes",
          bytes[0], bytes[1]);
}

// Each against the serial answer. The coefficients then move, which rescales the gathered levels.
GROUP(anyDecomposition) {
    const Grid grids[] = {{50, 40, 1, 1000, 1, Grid::wall, Edge::foreign},
                          {40, 40, 1, 10, 30, Grid::singular, Edge::cyclic},
                          {10, 10, 9, 10, 1, Grid::pinned, Edge::face, true},
                          {45, 45, 1, 10, 1, Grid::wall}};
    std::mt19937 random(2);
    for (const Grid& grid : grids) {
        std::vector<Problem> steps{diffusion(grid, 3), diffusion(grid, 3, 0.42)};
        for (Problem& p : steps) {
            if (&grid != &grids[3]) break;
            for (Edge& e : p.edges) e.skew = 0.1 * e.value, p.diagonal[e.j] -= e.skew;
        }
        const Index rows = steps[0].rows();
        const Result serial = solve(steps, amg(), {0, rows}, 1e-10)[1];
        for (const int ranks : {5, 19}) {
            const Method method = ranks == 5 ? staged(amg(1, 2, 2, "plain")) : staged();
            const Result r = solve(steps, method, ragged(rows, ranks, random), 1e-10)[1];
            const double level =
                grid.closure == Grid::singular ? r.solution[0] - serial.solution[0] : 0;
            double error = 0;
            for (Index i = 0; i < rows; ++i)
                error = std::max(error, std::abs(r.solution[i] - level - serial.solution[i]));
            CHECK(r.outcome.status == Status::converged && error < 1e-5 && std::abs(level) < 5 &&
                      r.outcome.iterations <= 3 * serial.outcome.iterations,
                  "%d rows on %d ranks: error %g after %d iterations against %d", rows, ranks,
                  error, r.outcome.iterations, serial.outcome.iterations);
        }
    }
}

// On the rank that ends up with the coarsest levels, and on one that gives its rows away
GROUP(failureWhileGathering) {
    const Problem p = diffusion({30, 24, 1}, 7);
    for (const int failing : {0, 5}) {
        onRanks(6, [&](ThreadCommunicator& comm) {
            Part part(comm, p, 120 * comm.rank(), 120 * comm.rank() + 120);
            int refusals = 0;
            for (long allocation = 0;; allocation += 37) {
                const auto workspace = Workspace::create(MeshContext::create(comm, part.system));
                workspace->begin(part.system, true, staged());
                Request request;
                request.target = workspace->residual().norm() / 2;
                Meter meter(true);
                if (comm.rank() == failing) allocationsLeft = allocation;
                const Status status = workspace->solve(staged(), request, meter).status;
                allocationsLeft = -1;
                CHECK(comm.largest(int(status)) == int(status), "the ranks disagree");
                if (status == Status::converged) break;
                refusals += status == Status::memory;
            }
            CHECK(refusals > 5, "%d refusals", refusals);
        });
    }
}

}  // namespace

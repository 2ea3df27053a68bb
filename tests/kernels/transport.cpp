// The methods for asymmetric matrices, against a direct solve and against the obvious sweeps.
#include <Eigen/SparseLU>

#include "solving.hpp"

using namespace testing;

namespace {

using Values = std::vector<double>;

Method sweeps(double omega = 1) { return methodNamed("sweeps").set("omega", omega); }
Method biCgStab(double omega = 1) { return methodNamed("bicgstab").set("omega", omega); }

// Upwind convection on top of a diffusion problem. `inertia` is a share of the diagonal.
Problem transport(const Grid& grid, unsigned seed, double peclet, double inertia) {
    std::mt19937 random(seed);
    Problem p = diffusion(grid, seed);
    for (Edge& e : p.edges) {
        const double flux = peclet * (random() % 100 - 30.0) / 70;  // from i to j
        e.value -= std::max(-flux, 0.0), e.skew = -flux;
        p.diagonal[flux > 0 ? e.j : e.i] += std::abs(flux);
    }
    for (double& d : p.diagonal) d = d * (1 + inertia) + 1e-9;
    return p;
}

Values direct(const Problem& p) {
    std::vector<Eigen::Triplet<double>> entries;
    for (Index i = 0; i < p.rows(); ++i) entries.emplace_back(i, i, p.diagonal[i]);
    for (const Edge& e : p.edges)
        entries.emplace_back(e.i, e.j, e.value), entries.emplace_back(e.j, e.i, e.value + e.skew);
    Eigen::SparseMatrix<double> a(p.rows(), p.rows());
    a.setFromTriplets(entries.begin(), entries.end());
    const Eigen::VectorXd x =
        Eigen::SparseLU<decltype(a)>(a).solve(Eigen::VectorXd::Map(p.source.data(), p.rows()));
    return Values(x.begin(), x.end());
}

// Pairs of sweeps in double precision, row by row, until the residual has fallen by `reduction`
std::pair<int, Values> obviousSweeps(const Problem& p, double reduction) {
    std::vector<std::vector<std::pair<Index, double>>> rows(p.rows());
    for (const Edge& e : p.edges)
        rows[e.i].emplace_back(e.j, e.value), rows[e.j].emplace_back(e.i, e.value + e.skew);
    Values x = p.guess;
    int pairs = 0;
    for (const double target = reduction * p.residualNorm(x); p.residualNorm(x) >= target;
         ++pairs) {
        for (Index k = 0; k < 2 * p.rows(); ++k) {
            const Index i = std::min(k, 2 * p.rows() - 1 - k);
            double sum = p.source[i];
            for (const auto& [j, value] : rows[i]) sum -= value * x[j];
            x[i] = sum / p.diagonal[i];
        }
    }
    return {pairs, x};
}

GROUP(asymmetricMethods) {
    const Grid grids[] = {{23, 17, 1, 10},
                          {9, 7, 6, 1, 5, Grid::wall, Edge::cyclic, true},
                          {12, 5, 4, 1, 1, Grid::wall, Edge::foreign},
                          {3, 40, 1},
                          {1, 1, 1},
                          {17, 1, 1}};
    unsigned seed = 0;
    for (const Grid& grid : grids) {
        Problem p = transport(grid, ++seed, 3, 0.05);
        p.scale(seed % 2 ? 1e-14 : -1e9);
        const Values exact = direct(p);
        for (const Method& m : {sweeps(), sweeps(1.15), biCgStab(), biCgStab(1.4), amg()}) {
            for (const auto& cuts : {evenly(p.rows(), 1), {0, 0, p.rows() / 3, p.rows()}}) {
                for (const double reduction : {1e-3, 1e-11}) {
                    const Result r = solve({p}, m, cuts, reduction)[0];
                    double error = 0, size = 0;
                    for (Index i = 0; i < p.rows(); ++i)
                        error = std::max(error, std::abs(r.solution[i] - exact[i])),
                        size = std::max(size, std::abs(exact[i]));
                    CHECK(r.outcome.status == Status::converged &&
                              r.reduction < 1.001 * reduction && error < 300 * reduction * size,
                          "grid %u, %s on %zu: status %d, reduction %g, error %g", seed,
                          m.type->name.c_str(), cuts.size() - 1, int(r.outcome.status), r.reduction,
                          error / size);
                    const double reported = r.outcome.norm / p.residualNorm(p.guess);
                    CHECK(std::abs(reported - r.reduction) < 0.05 * reduction, "%g against %g",
                          reported, r.reduction);
                }
            }
        }
    }
}

// The pass by rows measures what the loop over faces does.
GROUP(intake) {
    Communicator serial;
    for (const auto seam : {Edge::face, Edge::cyclic, Edge::foreign}) {
        Problem p =
            transport({13, 7, 5, 100.3, 3.1, Grid::wall, seam, seam == Edge::cyclic}, 2, 5, 0.1);
        for (Index i = 0; i < p.rows(); ++i) p.guess[i] = 3 + std::sin(i);
        Part part(serial, p, 0, p.rows());
        const auto workspace = Workspace::create(MeshContext::create(serial, part.system));
        const Residual& r = workspace->residual();
        workspace->begin(part.system, false, amg());
        const Values byFaces = {r.norm(), r.normFactor(), r.floor(), r.scale()};
        workspace->begin(part.system, false, sweeps());
        const Values byRows = {r.norm(), r.normFactor(), r.floor(), r.scale()};
        for (int k = 0; k < 4; ++k)
            CHECK(r.byRows() && std::abs(byRows[k] / byFaces[k] - 1) < 1e-12, "figure %d", k);
    }
}

GROUP(asManySweepsAsTheObviousCode) {
    for (const double inertia : {1.0, 0.1, 0.01}) {
        for (const Grid& grid : {Grid{50, 30, 1}, Grid{20, 9, 8}}) {
            const Problem p = transport(grid, 4, 10, inertia);
            const int obvious = obviousSweeps(p, 1e-4).first;
            const int ours = solve({p}, sweeps(), {0, p.rows()}, 1e-4)[0].outcome.iterations;
            CHECK(std::abs(ours - obvious) <= 1, "%d against %d", ours, obvious);
        }
    }
}

// Slices of a shuffled grid would be mostly padding, so its sweeps keep no copy, and are exact.
GROUP(sweepsByFaces) {
    Communicator serial;
    // Slices of four rows suit even a shuffled mesh, but not one that is two cells wide.
    const Grid shuffled{20, 9, 8, 1, 1, Grid::wall, Edge::face, true}, narrow{2, 90, 8};
    const Problem p = transport(kernels().lanes > 4 ? shuffled : narrow, 4, 10, 0.1);
    Part part(serial, p, 0, p.rows());
    CHECK(SweepMatrix(part.system).bytes() < 30u * p.rows(), "a copy");
    const auto [pairs, x] = obviousSweeps(p, 1e-2);
    const Result r = solve({p}, sweeps(), {0, p.rows()}, 1e-2)[0];
    CHECK(r.outcome.iterations == pairs, "%d against %d", r.outcome.iterations, pairs);
    for (Index i = 0; i < p.rows(); ++i)
        CHECK(std::abs(r.solution[i] - x[i]) < 1e-5 * (1 + std::abs(x[i])), "row %d", i);
}

// A large mesh gives its vectors back after each solve, and gets others full of rubbish.
GROUP(loans) {
    for (const bool shuffled : {false, true}) {
        const Problem p =
            transport({13, 9, 7, 1, 1, Grid::wall, Edge::cyclic, shuffled}, 4, 1, 0.1);
        onRanks(2, [&](ThreadCommunicator& comm) {
            const std::vector<Index> cuts = evenly(p.rows(), 2);
            std::vector<Values> solutions[2];
            for (const bool large : {false, true}) {
                std::unique_ptr<Workspace> workspace;
                for (const Method& m : {sweeps(), amg(), biCgStab(), amg(), sweeps()}) {
                    Part part(comm, p, cuts[comm.rank()], cuts[comm.rank() + 1]);
                    if (!workspace)
                        workspace = Workspace::create(MeshContext::create(comm, part.system));
                    if (large) workspace->mesh()->largeRows = 0;
                    for (std::size_t size = 64; size < 20000; size += size / 4)
                        const Array<double> rubbish(size, NAN);
                    workspace->begin(part.system, false, m);
                    Request request;
                    request.target = 1e-9 * workspace->residual().norm();
                    Meter meter(true);
                    workspace->solve(m, request, meter);
                    workspace->mesh()->endSolve();
                    solutions[large].push_back(part.wholeSolution());
                }
            }
            if (comm.rank() > 0) return;
            CHECK(solutions[0] == solutions[1] &&
                      p.residualNorm(solutions[1].back()) < 1e-9 * p.residualNorm(p.guess),
                  "shuffled %d", shuffled);
        });
    }
}

GROUP(nearlyElliptic) {
    const Problem p = transport({70, 70, 1}, 5, 0.05, 0);
    const std::pair<Method, int> bounds[] = {{amg(), 16}, {biCgStab(), 280}, {biCgStab(1.4), 210}};
    for (const auto& [m, most] : bounds) {
        for (const int ranks : {1, 3}) {
            const Result r = solve({p}, m, evenly(p.rows(), ranks), 1e-8)[0];
            CHECK(r.reduction < 1e-8 && r.outcome.iterations <= most, "%s: %d",
                  m.type->name.c_str(), r.outcome.iterations);
        }
    }
}

// A step of a field that spans 25 decades, with sinks that all but empty some cells, and of a
// fraction that fills up. Every value must be as Gauss-Seidel in double precision bounds it.
GROUP(bounds) {
    for (unsigned seed = 1; seed <= 8; ++seed) {
        std::mt19937 random(seed);
        const bool fraction = seed % 2;
        Problem p =
            transport({31, 20, 1, 1, 1, Grid::singular, Edge::cyclic, seed > 6}, seed, 1e4, 0);
        for (Index i = 0; i < p.rows(); ++i) {
            const double inertia = 1e-3 * p.diagonal[i],
                         sink = random() % 9 ? 0 : 1e12 * p.diagonal[i];
            p.guess[i] =
                fraction ? random() % 2 : std::pow(10, -25.0 * (i % 31) / 30) * (1 + random() % 9);
            p.source[i] = inertia * p.guess[i] + (fraction ? sink * (seed % 4 == 1) : 0);
            p.diagonal[i] += inertia + sink;
        }
        for (const int ranks : {1, 3}) {
            const Result r = solve({p}, sweeps(), evenly(p.rows(), ranks), 0.1)[0];
            const auto [low, high] = std::minmax_element(r.solution.begin(), r.solution.end());
            CHECK(r.outcome.status == Status::converged &&
                      (fraction ? *low >= 0 && *high <= 1 + 1e-15 : *low > 0),
                  "seed %u: %g to 1 + %g", seed, *low, *high - 1);
        }
    }
}

// A method that is no smoother may not take a positive field below zero.
GROUP(lostSign) {
    Problem p = transport({40, 40, 1}, 1, 1, 0.01);
    for (Index i = 0; i < p.rows(); ++i) {
        p.guess[i] = i == 820 ? 1 : 1e-20;
        p.source[i] = 0.01 * p.guess[i];
    }
    Request request;
    for (const bool keepsSign : {false, true}) {
        request.keepsSign = keepsSign;
        const Result r = solve({p}, amg(), {0, p.rows()}, 0.1, request)[0];
        const double low = *std::min_element(r.solution.begin(), r.solution.end());
        CHECK((low > 0) == keepsSign && (r.outcome.status == Status::breakdown) == keepsSign, "%g",
              low);
    }
}

GROUP(divergingSweeps) {
    Problem p = diffusion({30, 30, 1}, 1);
    for (Edge& e : p.edges)
        e.value += 4, e.skew = -8;  // central differences at a Peclet number of 8
    const Result r = solve({p}, sweeps(), evenly(p.rows(), 2), 1e-6)[0];
    CHECK(
        r.outcome.status == Status::breakdown && r.outcome.iterations <= 5 && r.solution == p.guess,
        "%d", r.outcome.iterations);
}

GROUP(sweepsThatAreOwed) {
    const Problem p = transport({20, 20, 1}, 1, 1, 3);
    Request request;
    request.minIterations = 40;
    for (const Method& m : {sweeps(), biCgStab(), amg()}) {
        const Result r = solve({p}, m, {0, p.rows()}, 0.5, request)[0];
        CHECK(r.outcome.status == Status::converged && r.outcome.iterations == 40 &&
                  r.reduction < 1e-13,
              "%s: %d, %g", m.type->name.c_str(), r.outcome.iterations, r.reduction);
    }
}

}  // namespace

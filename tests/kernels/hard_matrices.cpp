// Seeded hard matrices. A met residual does not prove a right answer, so each solution is compared
// with a direct one, and the iterations are bounded.
#include <Eigen/SparseCholesky>

#include "solving.hpp"

using namespace testing;

namespace {

using Random = std::mt19937;
using Widths = std::vector<double>;

double uniform(Random& random, double low = 0, double high = 1) {
    return low + (high - low) * (random() / 4294967296.0);
}

// Finite volumes on a box, with harmonic means of the conductivity, and no fixed value yet.
template <class Conductivity>
Problem box(const Widths& x, const Widths& y, const Widths& z, Conductivity conductivity) {
    const Index size[] = {Index(x.size()), Index(y.size()), Index(z.size())};
    const Index n = size[0] * size[1] * size[2], stride[] = {1, size[0], size[0] * size[1]};
    const Widths* widths[] = {&x, &y, &z};
    Problem p{Widths(n), Widths(n), Widths(n), {}};
    Widths k(n);
    for (Index c = 0; c < n; ++c)
        k[c] = conductivity(c % size[0], c / size[0] % size[1], c / stride[2]);
    for (Index c = 0; c < n; ++c) {
        const Index at[] = {c % size[0], c / size[0] % size[1], c / stride[2]};
        const double volume = x[at[0]] * y[at[1]] * z[at[2]];
        for (int d = 0; d < 3; ++d) {
            if (at[d] + 1 == size[d]) continue;
            const double here = (*widths[d])[at[d]], there = (*widths[d])[at[d] + 1];
            p.connect(c, c + stride[d],
                      2 * volume / here / (here / k[c] + there / k[c + stride[d]]));
        }
        if (at[0] + 1 == size[0]) p.diagonal[c] += 2 * k[c] * volume / (x.back() * x.back());
    }
    return p;
}

Widths even(Index cells) { return Widths(cells, 1); }

// From cells of 1 / aspect at both walls to 1 in the middle
Widths graded(Index cells, double aspect) {
    Widths widths(cells);
    for (Index i = 0; i < cells; ++i)
        widths[i] = std::pow(aspect, std::min(i, cells - 1 - i) / (cells / 2 - 1.0) - 1);
    return widths;
}

// In extended precision. `held` rows keep their first guess.
Widths direct(const Problem& p, const std::vector<Index>& held = {}) {
    using Vector = Eigen::Matrix<long double, Eigen::Dynamic, 1>;
    std::vector<Eigen::Triplet<long double>> entries;
    for (Index i = 0; i < p.rows(); ++i) entries.emplace_back(i, i, p.diagonal[i]);
    for (const Index i : held) entries.emplace_back(i, i, p.diagonal[i]);
    for (const Edge& e : p.edges) entries.emplace_back(e.j, e.i, e.value);
    Eigen::SparseMatrix<long double> a(p.rows(), p.rows());
    a.setFromTriplets(entries.begin(), entries.end());
    Vector b(p.rows());
    for (Index i = 0; i < p.rows(); ++i) b[i] = p.source[i];
    for (const Index i : held) b[i] += p.diagonal[i] * p.guess[i];
    const Vector x = Eigen::SimplicialLDLT<decltype(a)>(a).solve(b);
    return Widths(x.begin(), x.end());
}

double largest(const Widths& x) {
    return std::abs(*std::max_element(
        x.begin(), x.end(), [](double a, double b) { return std::abs(a) < std::abs(b); }));
}

double distance(const Widths& a, Widths b) {
    for (std::size_t i = 0; i < a.size(); ++i) b[i] -= a[i];
    return largest(b);
}

// Calls judge(result, description) for the default methods, in serial and on three ranks.
template <class Judge>
void forEachMethod(const Problem& p, double reduction, Judge judge) {
    for (const Method& m : {amg(), amg(1, 2, 1, "plain"), cholesky()}) {
        for (const int ranks : {1, 3}) {
            if (ranks > 1 && m.type->name != "amg") continue;  // a block for each rank is not exact
            const Result r = solve({p}, m, evenly(p.rows(), ranks), reduction)[0];
            const std::string what = m.type->name + " " + std::string(m.word("prolongator")) +
                                     " on " + std::to_string(ranks);
            CHECK(r.outcome.status == Status::converged, "%s: status %d after %d", what.c_str(),
                  int(r.outcome.status), r.outcome.iterations);
            judge(r, m.word("prolongator") == "plain" ? 3 : 1, what.c_str());
        }
    }
}

void checkAgainstDirect(Problem p, Random& random, double reduction, double error, int iterations,
                        double label) {
    for (Index i = 0; i < p.rows(); ++i) p.source[i] += uniform(random, -0.5, 1);
    const Widths exact = direct(p);
    forEachMethod(p, reduction, [&](const Result& r, int slack, const char* what) {
        const double found = distance(exact, r.solution) / largest(exact);
        CHECK(found < error && r.outcome.iterations <= slack * iterations,
              "%g, %s: error %g after %d", label, what, found, r.outcome.iterations);
    });
}

double one(Index, Index, Index) { return 1; }

// These bounds are one above today's counts. Plain Jacobi in place of Chebyshev passes none.
GROUP(iterationCounts) {
    const std::pair<Grid, int> bounds[] = {{{100, 100, 1}, 11},
                                           {{24, 24, 24}, 10},
                                           {{24, 24, 24, 1, 1, Grid::pinned, Edge::cyclic}, 11},
                                           {{80, 80, 1, 1000}, 11},
                                           {{60, 60, 1, 1, 100}, 11}};
    for (const auto& [grid, bound] : bounds) {
        const Problem p = diffusion(grid, 1);
        const int iterations = solve({p}, amg(), {0, p.rows()}, 1e-8)[0].outcome.iterations;
        CHECK(iterations <= bound, "%d x %d x %d: %d iterations", grid.nx, grid.ny, grid.nz,
              iterations);
    }
}

GROUP(thinCells) {
    Random random(1);
    for (const double aspect : {1.0, 1e2, 1e4, 1e5}) {
        const Widths wall = graded(24, aspect);
        checkAgainstDirect(box(even(16), wall, even(8), one), random, 1e-6, 1e-5, 28, aspect);
        checkAgainstDirect(box(even(8), wall, wall, one), random, 1e-6, 1e-5, 28, aspect);
    }
}

GROUP(roughMedia) {
    for (unsigned seed = 1; seed <= 4; ++seed) {
        Random random(seed);
        const auto conductivity = [&](Index, Index, Index) {
            return seed % 2                ? std::pow(10, uniform(random, -3, 3))
                   : uniform(random) < 0.4 ? 1e6
                                           : 1;
        };
        const Problem p = seed < 3 ? box(even(70), even(70), even(1), conductivity)
                                   : box(even(15), even(15), even(15), conductivity);
        checkAgainstDirect(p, random, 1e-8, 1e-6, 32, seed);
    }
}

// Conductors behind shells, in one long step of conduction. No temperature may leave the range of
// the first ones, whatever the tolerance, and a tight one must find those that rounding determines.
GROUP(insulatedIslands) {
    for (unsigned seed = 1; seed <= 12; ++seed) {
        Random random(seed);
        const double shell = std::pow(10, -uniform(random, 7, 18)),
                     inertia = shell * std::pow(10, uniform(random, -1, 3));
        const Index pitch = seed % 3 ? 12 : 6 + 9 * (seed % 2);
        Problem p = box(even(48), even(48), even(1), [&](Index i, Index j, Index) {
            const auto out = [&](Index at) { return std::abs(2 * (at % pitch) - pitch + 1) / 2; };
            return (std::max(out(i), out(j)) == pitch / 2 - 2 && i < 45 ? shell : 1) *
                   (seed % 4 ? uniform(random, 1, 2) : 1);
        });
        const std::vector<long double> fixed = p.times(Widths(p.rows(), 1));
        for (Index i = 0; i < p.rows(); ++i) {
            p.guess[i] = uniform(random, 280, 320);
            p.source[i] = inertia * p.guess[i] + (i % 48 == 47 ? 320 * double(fixed[i]) : 0);
            p.diagonal[i] += inertia;
        }
        for (const double reduction : {1e-2, 1e-6, 1e-10}) {
            forEachMethod(p, reduction, [&](const Result& r, int, const char* what) {
                const auto [low, high] = std::minmax_element(r.solution.begin(), r.solution.end());
                const double margin = reduction > 1e-3 ? 5 : 0.5;  // for the error of a loose solve
                CHECK(*low > 280 - margin && *high < 320 + margin,
                      "seed %u, shell %g, inertia %g, to %g, %s: %g to %g K", seed, shell, inertia,
                      reduction, what, *low, *high);
            });
        }
        if (shell < 1e-11) continue;
        const Widths exact = direct(p);
        forEachMethod(p, 1e-14, [&](const Result& r, int, const char* what) {
            CHECK(distance(exact, r.solution) < 0.05, "seed %u, %s: %g K", seed, what,
                  distance(exact, r.solution));
        });
    }
}

// Closed regions without a reference. Their levels are free, so they must stay near where they
// were.
GROUP(sealedPockets) {
    for (unsigned seed = 1; seed <= 12; ++seed) {
        Random random(seed);
        Problem p = box(even(30), even(30), even(1), one);
        std::vector<Index> firsts;
        for (int pocket = 0; pocket < (seed % 2 ? 3 : 150); ++pocket) {
            const Index first = p.rows(), width = 1 + random() % (pocket ? 3 : 20),
                        rows = width * (2 + random() % 6);
            const double size = std::pow(10, uniform(random, -3, 3));
            firsts.push_back(first);
            p.diagonal.resize(first + rows);
            for (Index c = 0; c < rows; ++c) {
                if ((c + 1) % width)
                    p.connect(first + c, first + c + 1, size * uniform(random, 1, 3));
                if (c + width < rows)
                    p.connect(first + c, first + c + width, size * uniform(random, 1, 3));
            }
        }
        Widths answer(p.rows());
        for (double& x : answer) x = uniform(random, -1, 1);
        const std::vector<long double> b = p.times(answer);
        p.source.assign(b.begin(), b.end());
        p.guess.assign(p.rows(), 0);
        const Widths exact = direct(p, firsts);
        firsts.push_back(p.rows());
        forEachMethod(p, 1e-12, [&](const Result& r, int, const char* what) {
            Widths x = r.solution;
            for (std::size_t k = 0; k + 1 < firsts.size(); ++k) {
                for (Index i = firsts[k + 1]; i-- > firsts[k];) x[i] -= x[firsts[k]];
            }
            CHECK(largest(r.solution) < 5 && distance(exact, x) < 1e-5,
                  "seed %u, %s: up to %g, error %g", seed, what, largest(r.solution),
                  distance(exact, x));
        });
    }
}

// Layers that conduct ever worse, cells held by a huge diagonal, and scaled rows and columns. The
// residual sees only the largest rows, so these are solved to rounding, and judged row by row.
GROUP(manyDecades) {
    for (unsigned seed = 0; seed < 9; ++seed) {
        Random random(seed);
        const unsigned kind = seed % 3;
        const double decades = 6 + 12 * (seed / 3);
        Problem p = box(even(40), even(30), even(2), [&](Index i, Index, Index) {
            return kind == 0 ? std::pow(10, decades * (i / 4 - 9) / 9) : 1e-8;
        });
        Widths answer(p.rows()), scale(p.rows(), 1);
        for (Index i = 0; i < p.rows(); ++i) {
            answer[i] = 2 + std::sin(0.2 * (i % 40)) + 0.1 * uniform(random);
            if (kind == 1 && random() % 50 == 0) p.diagonal[i] += std::pow(10, decades);
            if (kind == 2) scale[i] = std::pow(10, decades / 4 * uniform(random, -1, 1));
            p.diagonal[i] *= scale[i] * scale[i];
            answer[i] /= scale[i];
        }
        for (Edge& e : p.edges) {
            if (kind == 2 && e.i % 7 == 0) e.kind = seed == 5 ? Edge::foreign : Edge::cyclic;
            e.value *= scale[e.i] * scale[e.j];
        }
        const std::vector<long double> b = p.times(answer);
        p.source.assign(b.begin(), b.end());
        for (const int ranks : {1, 3}) {
            const Result r = solve({p}, amg(), evenly(p.rows(), ranks), 0)[0];
            double error = 0;
            for (Index i = 0; i < p.rows(); ++i)
                error = std::max(error, std::abs(r.solution[i] / answer[i] - 1));
            CHECK(
                r.outcome.status == Status::converged && error < 1e-8 && r.outcome.iterations < 150,
                "kind %u over %g decades on %d: status %d, error %g after %d", kind, decades, ranks,
                int(r.outcome.status), error, r.outcome.iterations);
        }
    }
}

// An iterate that has run off raises its own rounding floor, and must get no credit for that.
GROUP(runawayIterate) {
    struct Runaway : LinearMap<double> {
        void apply(double* r, double* z) override {
            for (Index i = 0; i < 100; ++i) z[i] = r[i] + offset;
        }
        double work() const override { return 1; }
        double offset;
    };
    const Problem p = diffusion({10, 10, 1, 3.3, 1.7, Grid::singular}, 1);
    Communicator serial;
    for (const double offset : {1e12, 1e20, 1e36}) {
        Part part(serial, p, 0, p.rows());
        const auto workspace = Workspace::create(MeshContext::create(serial, part.system));
        workspace->begin(part.system, true, amg());
        std::fill_n(part.system.solution, p.rows(), offset);
        workspace->residual().update();
        CHECK(workspace->residual().diverged() && !workspace->residual().meets(0), "%g", offset);
        workspace->residual().restore();

        Runaway runaway;
        runaway.offset = offset;
        Request request;
        request.target = 1e-6 * workspace->residual().norm();
        request.preconditioner = &runaway;
        Meter meter(true);
        const Status status = workspace->solve(ict(0), request, meter).status;
        CHECK(status != Status::converged && largest(part.wholeSolution()) < 1e9, "%g: status %d",
              offset, int(status));
    }
}

// A guess from earlier solves may meet a loose tolerance alone, but is never the last word.
GROUP(looseTolerance) {
    std::vector<Problem> steps;
    for (int step = 0; step < 8; ++step)
        steps.push_back(diffusion({30, 30, 1}, 5, 0.2 + 0.002 * step));
    const std::vector<Result> results = solve(steps, withHistory(amg()), {0, 900}, 0.99);
    for (std::size_t step = 1; step < steps.size(); ++step)
        CHECK(results[step].outcome.iterations >= 2, "step %zu", step);
}

}  // namespace

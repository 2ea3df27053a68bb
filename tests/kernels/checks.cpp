// The linear algebra without OpenFOAM: its kernels, limits and reuse. With no argument, the program
// names the instruction sets that it can run, the chosen one first.
#include <malloc.h>

#include <set>

#include "solving.hpp"

using namespace testing;

namespace {

std::atomic<long> liveBytes, peakBytes;  // from `new`

void checkSolves(const Problem& p, const Method& m, const std::vector<Index>& cuts,
                 const char* what) {
    const Result r = solve({p}, m, cuts, 1e-9)[0];
    CHECK(r.outcome.status == Status::converged && r.reduction < 1.01e-9,
          "%s: %d rows, %zu ranks, %s, status %d, %g", what, p.rows(), cuts.size() - 1,
          m.type->name.c_str(), int(r.outcome.status), r.reduction);
}

// Rectangular products in every layout, against the obvious loop.
GROUP(layouts) {
    std::mt19937 random(1);
    std::uniform_real_distribution<float> real(-1, 1);
    Communicator serial;
    std::set<int> seen;
    for (int trial = 0; trial < 300; ++trial) {
        const Index rows = random() % 200, columns = 1 + random() % 900,
                    spread = 1 << 3 * (trial % 4);
        Transfer a;
        a.columns = Partition(serial, columns);
        a.makeRoom(rows * 9);
        for (Index i = 0, k = 0; i < rows; a.start.push_back(k), ++i) {
            for (Index band = 0; band < 9; ++band) {
                if (random() % 5 == 0) continue;
                a.column[k] = (i + 67 * band + random() % spread) % columns;
                a.value[k++] = random() % (unitWeight + 1);
            }
        }
        a.sortRows();
        const SlicedMatrix<QuantisedWeight> sliced(a);
        for (Index s = 0; s < sliced.view().slices; ++s)
            seen.insert(Index(sliced.view().slice[s].layout));
        Buffer<float> x(columns), y(rows);
        for (Index j = 0; j < columns; ++j) x[j] = real(random);
        kernels().multiply(sliced.view(), x.data(), y.data());
        kernels().multiplyAdd(sliced.view(), x.data(), y.data());
        for (Index i = 0; i < padded(rows); ++i) {
            double sum = 0;
            for (Index k = a.start[std::min(i, rows)]; k < a.start[std::min(i + 1, rows)]; ++k)
                sum += a.value[k] * x[a.column[k]] / unitWeight;
            CHECK(std::abs(y[i] - 2 * sum) < 1e-5, "trial %d, row %d", trial, i);
        }
    }
    // The portable kernels have no shuffle, so a window does not pay there.
    if (kernels().lanes == 4) seen.insert(int(Layout::window));
    CHECK(seen.size() == 3, "%zu layouts", seen.size());
}

// Sorting and multiplying rows of any length, with repeated columns, against dense matrices.
GROUP(sparseProducts) {
    std::mt19937 random(2);
    Communicator serial;
    using Dense = std::map<std::pair<Index, Index>, double>;
    const auto dense = [](const auto& a) {
        Dense entries;
        for (Index i = 0; i < a.rows(); ++i) {
            for (Index k = a.start[i]; k < a.start[i + 1]; ++k)
                entries[{i, a.column[k]}] += a.value[k];
        }
        return entries;
    };
    const auto some = [&](auto a, Index rows, Index columns, Index longest) {
        a.columns = Partition(serial, columns);
        a.makeRoom(rows * longest);
        for (Index k = 0; a.rows() < rows; a.start.push_back(k)) {
            for (Index left = random() % (longest + 1); left > 0; --left) {
                a.column[k] = random() % columns;
                a.value[k++] = 1 + random() % 9;
            }
        }
        return a;
    };
    const auto times = [](const Dense& left, const Dense& right) {
        Dense product;
        for (const auto& [at, x] : left) {
            for (auto y = right.lower_bound({at.second, 0});
                 y != right.lower_bound({at.second + 1, 0}); ++y)
                product[{at.first, y->first.second}] += x * y->second;
        }
        return product;
    };
    for (int trial = 0; trial < 60; ++trial) {
        const Index inner = 1 + random() % 40;
        const Transfer r = some(Transfer(), random() % 30, inner, trial % 7),
                       b = some(Transfer(), inner, 90, 3 * trial);
        const Csr a = some(Csr(), inner, inner, trial % 5), c = galerkinProduct(r, a, b);
        Dense expected = times(times(dense(r), dense(a)), dense(b));
        CHECK(c.entries() == Index(expected.size()), "trial %d", trial);
        for (const auto& [at, x] : dense(c))
            CHECK(std::abs(x * unitWeight * unitWeight / expected[at] - 1) < 1e-13, "%g", x);
        Transfer sorted = b;
        sorted.sortRows();
        CHECK(dense(sorted) == dense(b), "trial %d", trial);
        for (Index i = 0; i < b.rows(); ++i) {
            CHECK(std::is_sorted(&sorted.column[b.start[i]], &sorted.column[b.start[i + 1]]),
                  "row %d", i);
        }
    }
}

// The finest level's product, residual and smoother, and OpenFOAM's measure of a residual.
GROUP(operators) {
    Communicator serial;
    for (const auto seam : {Edge::face, Edge::cyclic, Edge::foreign}) {
        Problem p = diffusion({13, 7, 5, 100.3, 3.1, Grid::wall, seam, seam == Edge::cyclic}, 2);
        const Index n = p.rows();
        Buffer<float> x(n), b(n), product(n), residual(n), relaxed(n);
        for (Index i = 0; i < n; ++i)
            p.guess[i] = x[i] = float(std::sin(i)), b[i] = float(std::cos(i));
        Part part(serial, p, 0, n);
        const Partition partition(serial, n);
        Residual r(serial, partition);
        r.hold(true);
        MatrixValues values;
        r.begin(part.system, values);
        Topology topology(serial, part.system);
        FinePattern pattern(topology, part.system, false);
        FineMatrix a(pattern, n);
        a.bind(part.system);
        pattern.narrowed.hold(true);
        a.refill(part.system, r.rowSums(), 0.5);
        a.apply(x.data(), product.data());
        a.residual(b.data(), x.data(), residual.data());
        a.relax(0.7f, b.data(), x.data(), relaxed.data());

        // The smoother's couplings have 8 bits, and its rows the same sums.
        Problem rough = p;
        for (Edge& e : rough.edges) {
            if (e.kind == Edge::foreign) continue;
            int exponent;
            const double fraction = std::frexp(e.value, &exponent);
            const double lost = e.value - std::ldexp(std::round(256 * fraction), exponent - 8);
            e.value -= lost, rough.diagonal[e.i] += lost, rough.diagonal[e.j] += lost;
        }
        std::vector<double> l1 = rough.diagonal;
        for (const Edge& e : rough.edges) l1[e.i] -= e.value, l1[e.j] -= e.value;
        const auto ax = p.times(p.guess), roughAx = rough.times(p.guess);
        const auto am = p.times(
            std::vector<double>(n, std::accumulate(p.guess.begin(), p.guess.end(), 0.0) / n));
        double factor = 0;
        for (Index i = 0; i < n; ++i) {
            const double y = 0.5 * double(ax[i]), error = 1e-6 * l1[i];
            CHECK(std::abs(product[i] - y) < error, "row %d", i);
            const double left = b[i] - 0.5 * double(roughAx[i]);
            CHECK(std::abs(residual[i] - left) < error, "row %d", i);
            CHECK(std::abs(relaxed[i] - x[i] - 0.7 * left / (0.5 * l1[i])) < 1e-5, "row %d", i);
            factor += double(std::abs(ax[i] - am[i]) + std::abs(p.source[i] - am[i]));
        }
        CHECK(std::abs(r.norm() / p.residualNorm(p.guess) - 1) < 1e-12, "%g", r.norm());
        CHECK(std::abs(r.normFactor() / factor - 1) < 1e-12, "%g", r.normFactor());
    }
}

const std::vector<Method> everyMethod = {
    amg(),     amg(0, 3, 2), amg(1, 2, 1, "plain"), amg(0, 3, 2, "plain"), cholesky(),
    ict(1e-4), ict(0.3)};

GROUP(methods) {
    const Grid grids[] = {{40, 30, 1, 1000, 1, Grid::wall},
                          {30, 30, 1, 1, 200, Grid::pinned, Edge::cyclic},
                          {11, 10, 9, 10, 1, Grid::singular, Edge::cyclic, true},
                          {12, 10, 8, 1, 1, Grid::pinned, Edge::foreign},
                          {2, 300, 1, 1000, 1, Grid::wall, Edge::cyclic},
                          {1, 90, 1, 1, 1, Grid::singular, Edge::cyclic}};
    for (const Grid& grid : grids) {
        Problem p = diffusion(grid, 3);
        for (const double factor : {1e-12, -1e20}) {
            p.scale(factor);
            for (const Method& m : everyMethod) checkSolves(p, m, {0, p.rows()}, "serial");
        }
        const Index third = p.rows() / 3;
        for (const Method& m : everyMethod)
            checkSolves(p, m, {0, 0, third, third + 1, p.rows()}, "uneven");
    }
}

GROUP(tinyMeshes) {
    for (Index n = 1; n <= 70; n += 1 + n / 6) {
        const Problem p = diffusion({n, 1, 1, 1, 1, Grid::pinned}, n);
        for (const Method& m : everyMethod) {
            for (const int ranks : {1, 3}) checkSolves(p, m, evenly(n, ranks), "tiny");
        }
    }
}

// The multigrid is global, so more ranks must not take many more iterations.
GROUP(manyRanks) {
    for (const Grid& grid : {Grid{120, 120, 1, 100}, Grid{24, 24, 32, 1, 1, Grid::pinned}}) {
        const Problem p = diffusion(grid, 4);
        const int serial = solve({p}, amg(), {0, p.rows()}, 1e-8)[0].outcome.iterations;
        for (const int ranks : {2, 16}) {
            const Result r = solve({p, p}, amg(), evenly(p.rows(), ranks), 1e-8)[1];
            CHECK(r.reduction < 1e-8 && r.outcome.iterations <= 1.3 * serial, "%d ranks", ranks);
            std::printf(
                "%d rows, %d ranks: %d iterations against %d, %ld reductions, %ld exchanges\n",
                p.rows(), ranks, r.outcome.iterations, serial, r.reductions, r.exchanges);
        }
    }
}

// A ball of another coefficient crosses the domain.
GROUP(reuseAndHistory) {
    std::vector<Problem> moving, still;
    for (int step = 0; step < 40; ++step) {
        moving.push_back(diffusion({40, 40, 1, 1000}, 5, 0.2 + 0.015 * step));
        still.push_back(diffusion({40, 40, 1}, 5, 0.2 + 0.002 * step));
    }
    const auto totals = [](const std::vector<Problem>& problems, const Method& m) {
        int builds = 0, iterations = 0;
        for (const Result& r : solve(problems, m, evenly(1600, 2), 1e-6)) {
            CHECK(r.reduction < 1e-6, "%s: %g", m.type->name.c_str(), r.reduction);
            builds += r.outcome.setUpSeconds > 0;
            iterations += r.outcome.iterations;
        }
        return std::pair(builds, iterations);
    };
    for (const Method& m : {amg(), cholesky()}) {
        const auto [builds, iterations] = totals(still, m);
        CHECK(builds == 1, "%d builds of one matrix", builds);
        const int rebuilds = totals(moving, m).first;
        CHECK(rebuilds > 1 && (m.type->name != "amg" || rebuilds < 30), "%d builds", rebuilds);
        const int guessed = totals(still, withHistory(m)).second;
        CHECK(guessed < 0.6 * iterations, "%d iterations against %d", guessed, iterations);
    }
}

// A second field takes over the first one's multigrid only if their matrices are alike, outlives
// it, and in the end builds its own.
GROUP(siblings) {
    const Grid grid{30, 30, 12, 1000, 1, Grid::wall, Edge::cyclic};
    const Problem first = diffusion(grid, 8);
    Problem alike = diffusion(grid, 9, 0.41), screened = first;
    alike.scale(-7);
    for (double& d : screened.diagonal) d *= 1.01;
    const Problem uniform = diffusion({30, 30, 12, 1, 1, Grid::wall, Edge::cyclic}, 8);
    for (const int ranks : {1, 3}) {
        const std::vector<Index> cuts = evenly(first.rows(), ranks);
        for (const Problem* p :
             std::initializer_list<const Problem*>{&alike, &screened, &uniform}) {
            const ArmResult alone = solve({*p}, amg(), cuts, 1e-8)[0].outcome;
            onRanks(ranks, [&](ThreadCommunicator& comm) {
                Request request;
                std::shared_ptr<MeshContext> mesh;
                const auto run = [&](std::unique_ptr<Workspace>& w, const Problem& problem) {
                    Part part(comm, problem, cuts[comm.rank()], cuts[comm.rank() + 1]);
                    if (!mesh) mesh = MeshContext::create(comm, part.system);
                    if (!w) w = Workspace::create(mesh);
                    w->begin(part.system, true, amg());
                    request.target = 1e-8 * w->residual().norm();
                    Meter meter(true);
                    const ArmResult outcome = w->solve(amg(), request, meter);
                    const double norm = problem.residualNorm(part.wholeSolution());
                    CHECK(norm < 1.01 * request.target, "%g", norm);
                    return outcome;
                };
                std::unique_ptr<Workspace> theirs, ours;
                run(theirs, first);
                const ArmResult shared = run(ours, *p);
                const bool inherited = shared.setUpSeconds < 0.3 * alone.setUpSeconds;
                CHECK(inherited == (p == &alike), "%g against %g", shared.setUpSeconds,
                      alone.setUpSeconds);
                // The ball has moved, but a set-up would cost some 30 iterations.
                CHECK(shared.iterations <= alone.iterations + 16, "%d against %d",
                      shared.iterations, alone.iterations);
                theirs.reset();
                int builds = 0;
                for (int again = 0; again < 30 && p == &alike; ++again)
                    builds += run(ours, *p).setUpSeconds > 0;
                CHECK(builds == (p == &alike), "%d builds", builds);
            });
        }
    }
}

GROUP(limits) {
    const Problem p = diffusion({20, 20, 20}, 6);
    const auto outcome = [&](const Method& m, const Request& request, double reduction = 1e-9) {
        return solve({p}, m, evenly(p.rows(), 2), reduction, request)[0];
    };
    Request capped, brief, small, owed, few;
    capped.cap = 1e-9;
    brief.setUpCap = 1e-6;
    small.memoryLimit = 1e4;
    owed.minIterations = 40;
    few.maxIterations = 2;
    const Result cut = outcome(amg(), capped);
    CHECK(cut.outcome.status == Status::capped && cut.outcome.iterations == 1 && cut.reduction < 1,
          "cap");
    CHECK(outcome(amg(), few).outcome.status == Status::stalled, "iterations");
    CHECK(outcome(cholesky(), brief).outcome.status == Status::refused, "set-up cap");
    CHECK(outcome(amg(), brief).outcome.status == Status::refused, "set-up cap");
    for (const Method& m : everyMethod)
        CHECK(outcome(m, small).outcome.status == Status::memory, "memory");
    const Result forced = outcome(amg(), owed, 0.1);
    CHECK(forced.outcome.iterations == 40 && forced.reduction < 1e-12, "%d, %g",
          forced.outcome.iterations, forced.reduction);
    // A tolerance below rounding ends at rounding, promptly.
    const Result exact = outcome(amg(), {}, 0);
    CHECK(exact.outcome.status == Status::converged && exact.outcome.iterations < 50 &&
              exact.reduction < 1e-13,
          "%d, %g", exact.outcome.iterations, exact.reduction);

    CHECK(outcome(cholesky(), {}, 0).outcome.iterations < 100, "no tolerance");

    Problem indefinite = p;
    for (double& d : indefinite.diagonal) d *= 0.7;
    for (const Method& m : everyMethod) {
        const Result r = solve({indefinite}, m, {0, p.rows()}, 1e-9)[0];
        CHECK(r.outcome.status == Status::converged ? r.reduction < 1.01e-9 : r.reduction <= 1e3,
              "%s: %g", m.type->name.c_str(), r.reduction);
    }
}

// Arrays that differ only in signs, in order or in one bit are different matrices.
GROUP(fingerprints) {
    std::mt19937 random(3);
    for (const std::size_t n : {1, 2, 31, 512, 4096, 8192}) {
        std::vector<double> x(n);
        for (double& value : x) value = random();
        std::set<std::uint64_t> seen;
        const auto isNew = [&](std::uint64_t seed = 0) {
            return seen.insert(kernels().fingerprint(8 * n, x.data(), seed)).second;
        };
        CHECK(isNew() && !isNew() && isNew(1), "%zu entries", n);
        for (double& value : x) value = -value;
        CHECK(isNew(), "%zu entries negated", n);
        std::swap(x.front(), x.back());
        CHECK(isNew() == (n > 1), "%zu entries reordered", n);
        x[n / 2] = std::nextafter(x[n / 2], 0);
        CHECK(isNew(), "one bit in %zu entries", n);
    }
}

// A set-up that its limit does not allow stops before it has taken that much.
GROUP(memoryWhileBuilding) {
    const Problem p = diffusion({30, 30, 30}, 6);
    Communicator serial;
    std::set<Status> seen;
    for (const double limit : {1e5, 2e6, 4e6, 8e6, 4e7}) {
        Part part(serial, p, 0, p.rows());
        const auto workspace = Workspace::create(MeshContext::create(serial, part.system));
        workspace->begin(part.system, true, amg());
        Request request;
        request.setUpCap = 0;
        Meter meter(true);
        workspace->solve(amg(), request, meter);  // makes the finest level, which is not counted
        request.setUpCap = unlimited;
        request.memoryLimit = limit;
        request.target = workspace->residual().norm() / 10;
        const long before = peakBytes = liveBytes.load();
        seen.insert(workspace->solve(amg(), request, meter).status);
        // The budget covers the matrices, and not the few vectors beside them.
        CHECK(peakBytes - before < limit + 60 * p.rows(), "%ld bytes under a limit of %g",
              peakBytes - before, limit);
    }
    CHECK(seen == (std::set{Status::converged, Status::memory}), "%zu endings", seen.size());
}

// Any allocation may fail on one rank. None may hang the others, or spoil the next solve.
GROUP(failedAllocations) {
    const Problem p = diffusion({70, 70, 1, 1, 1, Grid::wall, Edge::foreign}, 7);
    for (const Method& m : {withHistory(amg()), withHistory(cholesky())}) {
        int refusals = 0;
        for (long allocation = 0;; allocation += 1 + allocation / 12) {
            const std::vector<Result> r =
                solve({p, p}, m, evenly(p.rows(), 2), 1e-2, {}, allocation);
            CHECK(r[1].outcome.status == Status::converged && r[1].reduction < 1e-2,
                  "after allocation %ld", allocation);
            if (r[0].outcome.status == Status::converged && allocation > 2000) break;
            refusals += r[0].outcome.status == Status::memory;
        }
        CHECK(refusals > 20, "%d refusals", refusals);
    }
}

void* allocate(std::size_t bytes, std::size_t alignment) {
    if (!ThreadCommunicator::communicating && allocationsLeft >= 0 && allocationsLeft-- == 0)
        throw std::bad_alloc();
    void* memory;
    if (posix_memalign(&memory, alignment, bytes)) throw std::bad_alloc();
    peakBytes = std::max(peakBytes.load(), liveBytes += malloc_usable_size(memory));
    return memory;
}

void release(void* memory) {
    liveBytes -= malloc_usable_size(memory);
    std::free(memory);
}

}  // namespace

#pragma GCC diagnostic ignored "-Wmismatched-new-delete"
void* operator new(std::size_t bytes) { return allocate(bytes, 16); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept { return std::malloc(bytes); }
void* operator new(std::size_t bytes, std::align_val_t a) {
    return allocate(bytes, std::size_t(a));
}
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }

int main(int count, char** words) {
    if (count > 1) return runGroup(words[1]);
    std::puts(kernels().name);
    for (const Kernels* table : availableKernels()) std::puts(table->name);
}

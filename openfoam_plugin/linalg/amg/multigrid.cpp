#include "multigrid.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "sparsify.hpp"

namespace pcgbandit {
namespace {

// Aggregates stay within a rank. Where they keep more of the rows than this share, coarsening ends,
// unless fewer ranks can take the level over with this many times the usual rows.
constexpr double stuckShare = 0.8, stuckGathering = 16;
// Piecewise constants overstate the energy about twofold, so over-correct (Braess, 1995).
constexpr double plainEnergy = 0.55;
// A level is rescaled once some row has changed by the first share, and then those rows that have
// changed by the second: BFloat16 would swallow less.
constexpr float noticeableChange = 0.05f, representableChange = 0.01f;
constexpr std::size_t maxLevels = 25;
// For each entry of the matrix, no hierarchy keeps fewer bytes or takes fewer nanoseconds.
constexpr double leastBytesPerEntry = 4, leastWorkPerEntry = 25;

// A Chebyshev smoother as a product of weighted Jacobi steps, which needs no extra vector. The
// weights are the reciprocal roots of the fourth-kind polynomial on (0, 1] (Lottes, 2023).
float smootherWeight(int degree, int step) {
    static const auto weights = [] {
        std::array<std::array<float, Multigrid::maxDegree>, Multigrid::maxDegree + 1> table{};
        for (int d = 1; d <= Multigrid::maxDegree; ++d) {
            for (int k = 0; k < d; ++k) {
                table[d][k] = float(1 / std::pow(std::sin(M_PI * (k + 1) / (2 * d + 1)), 2));
            }
        }
        return table;
    }();
    return weights[degree][step];
}

}  // namespace

void Multigrid::build(const Snapshot& matrix, const Allowance& allowance) {
    levels_.clear();
    buildWork_ = 0;
    const double entries = matrix.system.rows + 2.0 * matrix.system.faces;
    allowance.check(leastBytesPerEntry * entries, leastWorkPerEntry * entries);
    Gathering gathering(comm_);
    Csr a = matrix.assemble();
    Halo halo(comm_, a.columns, a.ghosts);
    Index extent = fine_.extent();
    for (;;) {
        Level& level = levels_.emplace_back();
        const bool finest = levels_.size() == 1;
        if (!finest) extent = std::max(extent, level.matrix.emplace(a, halo).extent());
        level.spare = Buffer<float>(extent);
        if (!finest) {
            level.b = level.x = level.spare;
            level.norms.resize(a.rows());
            level.counts.resize(a.rows());
        }
        buildWork_ += 20.0 * a.entries();
        allowance.check(double(bytes()), buildWork_);

        level.distributed = gathering.comm().parallel();
        if (!level.distributed && a.rows() <= DenseLdu::maxRows) level.exact.emplace(a);
        if (level.exact || levels_.size() == maxLevels || !coarsen(gathering, level, a, halo))
            break;
        halo = Halo(gathering.comm(), a.columns, a.ghosts);
        extent = (level.wideHalo ? *level.wideHalo : level.coarseHalo).extent();
    }
    comm_.checkpoint();
    findWeakModes();
}

template <class Use>
void Multigrid::restrictThroughout(Use use) {
    for (std::size_t depth = 1; depth < levels_.size(); ++depth) {
        restrictTo(depth, depth == 1 ? levels_[0].spare.data() : levels_[depth - 1].b.data());
        if (!use(levels_[depth], levels_[depth].b.data())) return;
    }
}

void Multigrid::findWeakModes() {
    Level& finest = levels_[0];
    std::fill_n(finest.spare.data(), fine_.rows(), 1.f);
    restrictThroughout([](Level& level, const float* counts) {
        return std::copy_n(counts, level.counts.size(), level.counts.data()), true;
    });
    fine_.norms(finest.spare.data());
    restrictThroughout([](Level& level, const float* norms) {
        return std::copy_n(norms, level.norms.size(), level.norms.data()), true;
    });
    if (finest.exact) {
        finest.norms.assign(finest.spare.data(), finest.spare.data() + fine_.rows());
        finest.counts.assign(fine_.rows(), 1);
    }

    Weakness worst = Weakness::none;
    for (Level& level : levels_) {
        if (level.exact) {
            level.exact->factorise(level.norms.data(), level.counts.data());
            worst = std::max(worst, level.exact->weakness());
        }
        if (!level.matrix) continue;
        float* energy = level.x.data();
        level.matrix->norms(energy);
        for (Index i = 0; !level.exact && i < level.matrix->rows(); ++i) {
            const Weakness weakness = weaknessOf(energy[i], level.norms[i], level.counts[i]);
            if (weakness == Weakness::none) continue;
            const bool singular = isSingular(energy[i], level.norms[i]);
            level.weak.push_back({i, singular ? std::numeric_limits<float>::infinity() : 0});
            if (!singular) worst = std::max(worst, weakness);
        }
    }
    comm_.checkpoint();
    weakness_ = Weakness(int(comm_.largest(int(worst))));
}

void Multigrid::restart(const Residual& residual, double goal) {
    if (weakness_ == Weakness::none) return;
    const auto expect = [](Level& level, const float* noise) {
        if (level.exact) level.exact->expect(noise);
        for (WeakRow& weak : level.weak) {
            if (std::isfinite(weak.noise)) weak.noise = noise[weak.row];
        }
        return true;
    };
    noiseOf(residual, goal, weakness_, levels_[0].spare.data());
    expect(levels_[0], levels_[0].spare.data());
    restrictThroughout(expect);
}

// A stale coarse level overshoots wherever the coefficients have grown, as at a free surface. The
// restricted row norms tell by how much, and scaling the couplings to match costs under an
// iteration.
void Multigrid::rescale() {
    fine_.norms(levels_[0].spare.data());
    restrictThroughout([&](Level& level, const float* now) {
        float *then = level.norms.data(), *factor = level.x.data();
        int changed = 0;
        for (std::size_t i = 0; i < level.norms.size(); ++i) {
            factor[i] = std::sqrt((now[i] + 1e-30f) / (then[i] + 1e-30f));
            changed += std::abs(factor[i] - 1) > noticeableChange;
        }
        // Ranks that share a level must agree, and one reduction does for all such levels.
        if (level.distributed) changed = &level != &levels_[1] || comm_.largest(changed) > 0;
        if (!changed) return false;
        for (std::size_t i = 0; i < level.norms.size(); ++i) {
            const bool slight = std::abs(factor[i] - 1) < representableChange;
            factor[i] = slight ? 1 : factor[i];
            then[i] = slight ? then[i] : now[i];
        }
        level.exact ? level.exact->rescale(factor) : level.matrix->rescale(factor);
        if (level.exact) level.exact->factorise(then, level.counts.data());
        return true;
    });
}

void Multigrid::restrictTo(std::size_t depth, const float* r) {
    Level &above = levels_[depth - 1], &level = levels_[depth];
    kernels().multiply(above.restriction.view(), r, level.b.data());
    above.coarseHalo.collect(level.b.data());
}

bool Multigrid::coarsen(Gathering& gathering, Level& level, Csr& a, Halo& halo) {
    Communicator& comm = gathering.comm();
    Coarsening coarsening = coarsening_;
    coarsening.smoothed |= levels_.size() > 1;
    Transfer p = prolongator(comm, a, halo, coarsening);
    const Global coarseRows = p.columns.total();
    const bool stuck = coarseRows > stuckShare * a.columns.total();
    if (coarseRows == 0) return false;
    if (const auto fewer = gathering.next(p.columns, (stuck ? stuckGathering : 1) * gatheredRows_))
        repartition(p, *fewer);
    else if (stuck)
        return false;

    level.coarseHalo = Halo(comm, p.columns, p.ghosts);
    Transfer r = transpose(p, a.columns);
    const Partition fineRows = a.columns;
    fetchGhostRows(comm, halo, p);
    buildWork_ += coarsening.smoothed ? 50.0 * p.entries() : 0;
    a = galerkinProduct(r, a, p);
    // Only now that the finer matrix is gone, which lowers the peak of memory
    if (level.distributed && level.matrix) {
        p.tidyGhosts();
        level.wideHalo.emplace(comm, p.columns, p.ghosts);
        Transfer byColumns = transpose(p, fineRows);  // and back, which sorts the rows
        byColumns.ghosts.resize(halo.extent() - byColumns.firstGhost());
        p = transpose(byColumns, p.columns);
    } else {
        p = transpose(r, p.columns);
        p.start.resize(fineRows.rows() + 1);
    }
    level.prolongation = SlicedMatrix<QuantisedWeight>(std::exchange(p, {}));
    level.restriction = SlicedMatrix<QuantisedWeight>(std::exchange(r, {}));

    collectGhostRows(comm, level.coarseHalo, a);
    a.tidyGhosts();
    sparsify(a);
    if (!coarsening.smoothed) {
        for (Index k = 0; k < a.entries(); ++k) a.value[k] *= plainEnergy;
    }
    return true;
}

Cycle Multigrid::cycleAt(std::size_t depth) const {
    Cycle cycle = cycle_;
    if (depth > 0) cycle = {cycle.visits == 1 ? 2 : 1, 2, cycle.visits};
    // A second visit gains nothing above an exact solve, and deep ones cost more than they gain.
    if (depth + 2 >= levels_.size() || depth > 2) cycle.visits = 1;
    return cycle;
}

void Multigrid::descend(std::size_t depth, const float* b, float* x, bool zero) {
    Level& level = levels_[depth];
    LevelMatrix& a = depth ? *level.matrix : fine_;
    if (level.exact) return level.exact->apply(b, x);

    // Each step writes the other vector, so start where the last one will land on x.
    const Cycle cycle = cycleAt(depth);
    float *current = x, *other = level.spare.data();
    if (zero && (cycle.pre + cycle.post) % 2) std::swap(current, other);
    bool ghostsKnown = false;
    const auto smooth = [&](int degree, bool reversed) {
        for (int k = 0; k < degree; ++k, zero = ghostsKnown = false) {
            const float omega = smootherWeight(degree, reversed ? degree - 1 - k : k);
            zero ? a.relaxZero(omega, b, other) : a.relax(omega, b, current, other, ghostsKnown);
            std::swap(current, other);
        }
    };

    smooth(cycle.pre, false);
    if (depth + 1 < levels_.size()) {
        Level& next = levels_[depth + 1];
        if (!zero) a.residual(b, current, other);
        restrictTo(depth + 1, zero ? b : other);
        for (WeakRow& weak : next.weak) filter(next.b[weak.row], weak.noise);
        for (int visit = 0; visit < cycle.visits; ++visit) {
            descend(depth + 1, next.b.data(), next.x.data(), visit == 0);
        }
        ghostsKnown = level.wideHalo.has_value();
        (ghostsKnown ? *level.wideHalo : level.coarseHalo).fill(next.x.data());
        const auto prolong = zero ? kernels().multiply : kernels().multiplyAdd;
        prolong(level.prolongation.view(), next.x.data(), current);
        zero = false;
    }
    smooth(cycle.post, true);
    if (current != x) std::copy_n(current, padded(a.rows()), x);
}

double Multigrid::work() const {
    double work = 0, calls = 1;
    for (std::size_t depth = 0; depth < levels_.size(); ++depth) {
        const Level& level = levels_[depth];
        const Cycle cycle = cycleAt(depth);
        work += calls * ((cycle.pre + cycle.post) * (depth ? level.matrix->work() : fine_.work()) +
                         level.restriction.work() + level.prolongation.work());
        calls *= cycle.visits;
    }
    return work;
}

std::size_t Multigrid::bytes() const {
    std::size_t bytes = 0;
    for (const Level& level : levels_) {
        bytes += (level.matrix ? level.matrix->bytes() : 0) + level.prolongation.bytes() +
                 level.restriction.bytes() +
                 bytesOf(level.b, level.x, level.spare, level.norms, level.counts, level.weak) +
                 (level.exact ? level.exact->bytes() : 0);
    }
    return bytes;
}

MethodType multigridMethod() {
    return {"amg",
            MethodType::single | MethodType::global | MethodType::scalable | MethodType::asymmetric,
            {{"strength", Option::real, 0.25, 0, 0.99},
             {"prolongator", Option::word, 0, 0, 0, {"smoothed", "plain"}},
             {"gather", Option::whole, 600, 64, 1e6},
             atRunTime({"pre", Option::whole, 2, 0, Multigrid::maxDegree}),
             atRunTime({"post", Option::whole, 2, 1, Multigrid::maxDegree}),
             atRunTime({"visits", Option::whole, 1, 1, 2}),
             historyOption(),
             reuseOption()},
            [](const Method& m, Communicator& comm,
               LevelMatrix* fine) -> std::unique_ptr<Preconditioner> {
                return std::make_unique<Multigrid>(
                    comm, *fine, Coarsening{m["strength"], m.word("prolongator") == "smoothed"},
                    Index(m["gather"]));
            }};
}

}  // namespace pcgbandit

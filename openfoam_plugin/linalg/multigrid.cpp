#include "multigrid.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace pcgbandit {
namespace {

constexpr Global replicatedRows = 600;
constexpr std::size_t maxLevels = 25;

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

// Lumps the faint couplings of a Galerkin matrix into its diagonal, which keeps the row sums. Faint
// is judged against a row's tenth largest, so the weak direction of a stretched mesh survives.
void sparsify(Csr& a) {
    const Index n = a.rows(), rank = 10;
    std::vector<double> faint(a.extent(), 0), sizes;  // couplings to ghosts all stay
    for (Index i = 0; i < n; ++i) {
        if (a.start[i + 1] - a.start[i] <= rank + 1) continue;
        sizes.clear();
        for (Index k = a.start[i]; k < a.start[i + 1]; ++k) sizes.push_back(-std::abs(a.value[k]));
        std::nth_element(sizes.begin(), sizes.begin() + rank, sizes.end());
        faint[i] = -0.4 * sizes[rank];
    }
    Index count = 0;
    for (Index i = 0, k = 0; i < n; ++i) {
        Index diagonal = -1;
        double lumped = 0;
        for (const Index end = a.start[i + 1]; k < end; ++k) {
            const Index j = a.column[count] = a.column[k];
            const double value = a.value[count] = a.value[k];
            const bool keep = j == i || std::abs(value) >= std::min(faint[i], faint[j]);
            diagonal = j == i ? count : diagonal;
            lumped += keep ? 0 : value;
            count += keep;
        }
        if (diagonal >= 0) a.value[diagonal] += lumped;
        a.start[i + 1] = count;
    }
}

}  // namespace

void Multigrid::build(const Snapshot& matrix, const Allowance&) {
    levels_.clear();
    buildWork_ = 0;
    Communicator* comm = &comm_;
    Csr a = matrix.assemble();
    Halo halo(*comm, a.columns, a.ghosts);
    Index extent = fine_.extent();
    for (;;) {
        Level& level = levels_.emplace_back();
        const bool finest = levels_.size() == 1;
        level.matrix = finest ? &fine_ : &level.owned.emplace(a, halo);
        extent = std::max(extent, level.matrix->extent());
        level.spare = Buffer<float>(extent);
        if (!finest) {
            level.b = level.x = level.spare;
            level.norms.resize(a.rows());
        }
        buildWork_ += 20.0 * a.entries();

        if (!comm->parallel() && a.rows() <= DenseInverse::maxRows) level.inverse.emplace(a);
        if (level.inverse || levels_.size() == maxLevels || !coarsen(*comm, level, a, halo)) break;
        if (level.nextIsReplicated) comm = &serial_;
        halo = Halo(*comm, a.columns, a.ghosts);
        extent = level.coarseHalo.extent();
    }
    comm_.checkpoint();
    fine_.norms(levels_[0].spare.data());
    for (std::size_t depth = 1; depth < levels_.size(); ++depth) {
        Level& level = levels_[depth];
        restrictTo(depth, depth == 1 ? levels_[0].spare.data() : levels_[depth - 1].b.data());
        std::copy_n(level.b.data(), level.norms.size(), level.norms.data());
    }
}

// A stale coarse level overshoots wherever the coefficients have grown, as at a free surface. The
// restricted row norms tell by how much, and scaling the couplings to match costs under an
// iteration.
void Multigrid::follow() {
    fine_.norms(levels_[0].spare.data());
    for (std::size_t depth = 1; depth < levels_.size(); ++depth) {
        Level& level = levels_[depth];
        restrictTo(depth, depth == 1 ? levels_[0].spare.data() : levels_[depth - 1].b.data());
        const float *now = level.b.data(), *then = level.norms.data();
        float* factor = level.x.data();
        int changed = 0;
        for (std::size_t i = 0; i < level.norms.size(); ++i) {
            factor[i] = std::sqrt((now[i] + 1e-30f) / (then[i] + 1e-30f));
            changed += std::abs(factor[i] - 1) > 0.05f;
        }
        if (!comm_.largest(changed)) return;
        std::copy_n(now, level.norms.size(), level.norms.data());
        level.inverse ? level.inverse->rescale(factor) : level.matrix->rescale(factor);
    }
}

void Multigrid::restrictTo(std::size_t depth, const float* r) {
    Level &above = levels_[depth - 1], &level = levels_[depth];
    kernels().multiply(above.restriction.view(), r, level.b.data());
    if (above.nextIsReplicated) comm_.sum(level.b.data(), level.matrix->rows());
    above.coarseHalo.collect(level.b.data());
}

bool Multigrid::coarsen(Communicator& comm, Level& level, Csr& a, Halo& halo) {
    Coarsening coarsening = coarsening_;
    coarsening.smoothed |= levels_.size() > 1;
    Csr p = prolongator(comm, a, halo, coarsening);
    const Global coarseRows = p.columns.total();
    // Aggregates stay within a rank, so coarsening ends near one row a rank.
    const bool stuck = 10 * coarseRows > 8 * a.columns.total();
    level.nextIsReplicated =
        comm.parallel() && coarseRows <= std::max(replicatedRows, Global(4) * comm.size());
    if (coarseRows == 0 || (stuck && !level.nextIsReplicated)) return false;

    p.sortRows();
    level.coarseHalo = Halo(comm, p.columns, p.ghosts);
    const Csr r = transpose(p, a.columns);
    if (level.nextIsReplicated) {
        Csr whole = p;
        useGlobalColumns(whole);
        whole.sortRows();
        level.prolongation = SlicedMatrix(whole);
        level.restriction = SlicedMatrix(transpose(whole, a.columns));
    } else {
        level.prolongation = SlicedMatrix(p);
        level.restriction = SlicedMatrix(r);
    }

    fetchGhostRows(comm, halo, p);
    if (coarsening.smoothed) {
        a = multiply(a, p);
    } else {
        mapColumns(a, p);
    }
    buildWork_ += coarsening.smoothed ? 20.0 * p.entries() + 10.0 * a.entries() : 0;
    a = multiply(r, a);
    collectGhostRows(comm, level.coarseHalo, a);
    a.tidyGhosts();
    sparsify(a);
    // Piecewise constants overstate the energy about twofold, so over-correct (Braess, 1995).
    if (!coarsening.smoothed) {
        for (Index k = 0; k < a.entries(); ++k) a.value[k] *= 0.55;
    }
    if (level.nextIsReplicated) {
        a = replicate(comm, a);
        level.coarseHalo = Halo();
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
    LevelMatrix& a = *level.matrix;
    if (level.inverse) return level.inverse->apply(b, x);

    // Each step writes the other vector, so start where the last one will land on x.
    const Cycle cycle = cycleAt(depth);
    float *current = x, *other = level.spare.data();
    if (zero && (cycle.pre + cycle.post) % 2) std::swap(current, other);
    const auto smooth = [&](int degree, bool reversed) {
        for (int k = 0; k < degree; ++k, zero = false) {
            const float omega = smootherWeight(degree, reversed ? degree - 1 - k : k);
            zero ? a.relaxZero(omega, b, other) : a.relax(omega, b, current, other);
            std::swap(current, other);
        }
    };

    smooth(cycle.pre, false);
    if (depth + 1 < levels_.size()) {
        Level& next = levels_[depth + 1];
        if (!zero) a.residual(b, current, other);
        restrictTo(depth + 1, zero ? b : other);
        for (int visit = 0; visit < cycle.visits; ++visit) {
            descend(depth + 1, next.b.data(), next.x.data(), visit == 0);
        }
        level.coarseHalo.fill(next.x.data());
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
        work += calls * ((cycle.pre + cycle.post) * level.matrix->work() +
                         level.restriction.work() + level.prolongation.work());
        calls *= cycle.visits;
    }
    return work;
}

std::size_t Multigrid::bytes() const {
    std::size_t bytes = 0;
    for (const Level& level : levels_) {
        bytes += (level.owned ? level.owned->bytes() : 0) + level.prolongation.bytes() +
                 level.restriction.bytes() + bytesOf(level.b, level.x, level.spare, level.norms) +
                 (level.inverse ? level.inverse->bytes() : 0);
    }
    return bytes;
}

}  // namespace pcgbandit

#include "block_multigrid.hpp"

#include <cmath>
#include <random>

#include "block_matrix.hpp"
#include "linalg/amg/aggregation.hpp"

namespace pcgbandit {
namespace {

// Between nodes, as a share of the largest. It is low, since a coarse node has up to six unknowns
// and only large aggregates then shrink a level enough.
constexpr double strength = 0.08;
constexpr Index denseRows = 200;
// Of the prolongator's Jacobi step, over a spectral radius that a few power steps underestimate
constexpr double damping = 4.0 / 3;
constexpr int powerSteps = 10;
// A vector that keeps less of its norm on an aggregate depends on the earlier ones there.
constexpr double dependent = 1e-8;
// Nominal nanoseconds for each value: of a level's matrix in a build, and of any in a cycle
constexpr double buildPerValue = 25, cyclePerValue = 0.3;

double& diagonalOf(Blocks& a, Index row) {
    const Index node = row / a.height, *all = a.column.data();
    const Index* found = std::lower_bound(all + a.start[node], all + a.start[node + 1], node);
    return a.block(Index(found - all))[row % a.height * (a.height + 1)];
}

Blocks inBlocks(const Csr& a, int size) {
    Blocks b{size, size, a.rows() / size};
    b.value.reserve(a.entries() + a.entries() / 4);
    RowBuilder row(b);
    for (Index first = 0; first < a.rows(); first += size) {
        for (Index k = a.start[first]; k < a.start[first + size]; ++k)
            row.expect(a.column[k] / size);
        row.open();
        for (int r = 0; r < size; ++r) {
            for (Index k = a.start[first + r]; k < a.start[first + r + 1]; ++k)
                row[a.column[k] / size][a.column[k] % size * size + r] = a.value[k];
        }
    }
    return b;
}

// Makes it S A S with a diagonal of ones or zeros, which single precision holds. Returns S.
std::vector<double> equilibrate(Blocks& a) {
    const int n = a.height;
    std::vector<double> scales(std::size_t(a.rows()) * n);
    for (std::size_t i = 0; i < scales.size(); ++i) {
        const double diagonal = diagonalOf(a, Index(i));
        scales[i] = diagonal > 0 ? 1 / std::sqrt(diagonal) : 1;
    }
    for (Index i = 0; i < a.rows(); ++i) {
        for (Index k = a.start[i]; k < a.start[i + 1]; ++k) {
            for (int j = 0; j < n; ++j) {
                for (int r = 0; r < n; ++r)
                    a.block(k)[j * n + r] *= scales[i * n + r] * scales[a.column[k] * n + j];
            }
        }
    }
    return scales;
}

// By the scalar multigrid's rule, on the Laplacian of the blocks' norms. A row is an aggregate.
Transfer aggregates(const Blocks& a) {
    Communicator serial;
    Csr graph;
    graph.columns = Partition(serial, a.rows());
    graph.start = a.start;
    graph.makeRoom(a.column.size());
    for (Index i = 0; i < a.rows(); ++i) {
        Index own = 0;
        double sum = 0;
        for (Index k = a.start[i]; k < a.start[i + 1]; ++k) {
            const double* block = a.block(k);
            const double norm = std::sqrt(std::inner_product(block, block + a.size(), block, 0.0));
            graph.column[k] = a.column[k];
            graph.value[k] = -norm;
            a.column[k] == i ? void(own = k) : void(sum += norm);
        }
        graph.value[own] = sum;
    }
    Halo halo(serial, graph.columns, graph.ghosts);
    const Transfer p = prolongator(serial, graph, halo, {strength, false});
    Transfer members = transpose(p, graph.columns);
    members.start.resize(p.columns.rows() + 1);
    return members;
}

// The transpose of the tentative prolongator: on each aggregate, the vectors made orthonormal by
// Gram-Schmidt. `vectors` then become the coarse level's.
Blocks fit(const Transfer& members, const Blocks& a, int count, std::vector<double>& vectors) {
    const int size = count * a.height;
    Blocks t{count, a.height, a.rows(), members.start};
    t.column.assign(members.column.begin(), members.column.begin() + members.entries());
    for (const Index node : t.column) {
        const auto first = vectors.begin() + std::ptrdiff_t(node) * size;
        t.value.insert(t.value.end(), first, first + size);
    }
    vectors.assign(std::size_t(t.rows()) * count * count, 0);
    for (Index i = 0; i < t.rows(); ++i) {
        double *q = t.block(t.start[i]), *r = &vectors[std::size_t(i) * count * count];
        const int length = (t.start[i + 1] - t.start[i]) * size;
        const auto dot = [&](int u, int v) {
            double sum = 0;
            for (int k = 0; k < length; k += count) sum += q[k + u] * q[k + v];
            return sum;
        };
        for (int v = 0; v < count; ++v) {
            const double whole = std::sqrt(dot(v, v));
            for (int u = 0; u < v; ++u) {
                const double share = r[u * count + v] = dot(u, v);
                for (int k = 0; k < length; k += count) q[k + v] -= share * q[k + u];
            }
            const double norm = r[v * count + v] = std::sqrt(dot(v, v));
            const double scale = norm > dependent * whole ? 1 / norm : 0;
            for (int k = 0; k < length; k += count) q[k + v] *= scale;
        }
    }
    return t;
}

double spectralRadius(const BlockMatrix<float>& a) {
    std::vector<float> x(std::size_t(a.rows()) * a.height), y(x);
    std::minstd_rand random;
    for (float& value : x) value = float(random() % 1024) - 512;
    const auto squares = [](const auto& v) {
        return std::inner_product(v.begin(), v.end(), v.begin(), 0.0);
    };
    for (int step = 0; step < powerSteps; ++step, x.swap(y)) {
        std::fill(y.begin(), y.end(), 0.f);
        multiplyAdd(a, x.data(), y.data());
    }
    return std::sqrt(squares(x) / squares(y));
}

// (I - omega A) T, since A has a unit diagonal
Blocks smoothed(const Blocks& a, double omega, const Blocks& t) {
    Blocks p = multiply(a, t);
    for (double& value : p.value) value *= -omega;
    for (Index i = 0; i < t.rows(); ++i) {
        if (t.start[i] == t.start[i + 1]) continue;
        Index k = p.start[i];
        while (p.column[k] != t.column[t.start[i]]) ++k;
        for (int m = 0; m < p.size(); ++m) p.block(k)[m] += t.block(t.start[i])[m];
    }
    return p;
}

class BlockMultigrid : public DoublePreconditioner {
public:
    explicit BlockMultigrid(const NearNullSpace& space) : space_(space) {}

    void build(const Snapshot& matrix, const Allowance& allowance) override {
        buildWork_ = buildPerValue * (matrix.system.rows + 2.0 * matrix.system.faces);
        allowance.check(0, buildWork_);
        levels_.clear();
        inverse_.clear();
        Blocks a = inBlocks(matrix.assemble(), space_.blockSize);
        std::vector<double> vectors = space_.vectors;
        vectors.resize(std::size_t(matrix.system.rows) * space_.count, 1);
        for (;;) {
            std::vector<double> scales = equilibrate(a);
            for (std::size_t k = 0; k < vectors.size(); ++k) vectors[k] /= scales[k / space_.count];
            const std::vector<float> zeros(scales.size());
            Level& level =
                levels_.emplace_back(Level{BlockSmoother(a), scales, zeros, zeros, zeros});
            if (Index(scales.size()) <= denseRows) return invertDense(a);
            const Transfer members = aggregates(a);
            if (members.rows() == 0 || members.rows() > a.rows() / 2) return;
            const Blocks t = transpose(fit(members, a, space_.count, vectors));
            const Blocks p = smoothed(a, damping / spectralRadius(level.smoother.matrix()), t);
            const Blocks r = transpose(p);
            a = multiply(r, multiply(a, p));
            level.prolongation = narrowed(p);
            level.restriction = narrowed(r);
        }
    }

    void apply(double* r, double* z) override {
        Level& level = levels_[0];
        const std::vector<double>& scales = level.scales;
        for (std::size_t i = 0; i < scales.size(); ++i) level.b[i] = float(scales[i] * r[i]);
        descend(0);
        for (std::size_t i = 0; i < scales.size(); ++i) z[i] = scales[i] * level.x[i];
    }

    double work() const override { return cyclePerValue * double(bytes()) / sizeof(float); }
    std::size_t bytes() const override {
        std::size_t sum = 0;
        for (const Level& level : levels_)
            sum += level.smoother.bytes() + 2 * level.prolongation.bytes();
        return sum;
    }

private:
    struct Level {
        BlockSmoother smoother;
        std::vector<double> scales;
        std::vector<float> b, x, r;
        BlockMatrix<float> prolongation{}, restriction{};
    };

    void invertDense(const Blocks& a) {
        const int size = a.height, n = a.rows() * size;
        inverse_.assign(std::size_t(n) * n, 0);
        for (Index i = 0; i < a.rows(); ++i) {
            for (Index k = a.start[i]; k < a.start[i + 1]; ++k) {
                for (int m = 0; m < a.size(); ++m)
                    inverse_[(i * size + m % size) * n + a.column[k] * size + m / size] =
                        a.block(k)[m];
            }
        }
        invert(n, inverse_.data());
    }

    // A V-cycle from zero. Each level's vectors are in its own scaling.
    void descend(std::size_t depth) {
        Level& level = levels_[depth];
        const bool last = depth + 1 == levels_.size();
        if (last && !inverse_.empty()) {
            for (std::size_t i = 0, n = level.b.size(); i < n; ++i)
                level.x[i] = float(
                    std::inner_product(level.b.begin(), level.b.end(), &inverse_[i * n], 0.0));
            return;
        }
        level.smoother.forward(level.b.data(), level.x.data(), level.r.data());
        if (!last) {
            Level& next = levels_[depth + 1];
            std::fill(next.b.begin(), next.b.end(), 0.f);
            multiplyAdd(level.restriction, level.r.data(), next.b.data());
            for (std::size_t i = 0; i < next.b.size(); ++i) next.b[i] *= float(next.scales[i]);
            descend(depth + 1);
            for (std::size_t i = 0; i < next.x.size(); ++i) next.x[i] *= float(next.scales[i]);
            multiplyAdd(level.prolongation, next.x.data(), level.x.data());
        }
        level.smoother.backward(level.b.data(), level.x.data());
    }

    const NearNullSpace& space_;
    std::vector<Level> levels_;
    std::vector<double> inverse_;  // of the last level, if it is small
};

}  // namespace

std::unique_ptr<Preconditioner> blockMultigrid(const NearNullSpace& space) {
    return std::make_unique<BlockMultigrid>(space);
}

}  // namespace pcgbandit

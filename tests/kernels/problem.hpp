// Test systems as graphs, and one rank's part of them in the form that the plugin takes.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <set>

#include "linalg/kernels/kernels.hpp"
#include "linalg/matrix/system.hpp"

namespace testing {
using namespace pcgbandit;

struct Edge {
    Index i, j;
    double value;
    enum { face, cyclic, foreign } kind = face;
    double skew = 0;  // the entry below the diagonal less the one above
};

struct Problem {
    std::vector<double> diagonal, source, guess;
    std::vector<Edge> edges;

    Index rows() const { return Index(diagonal.size()); }

    bool symmetric() const {
        return std::none_of(edges.begin(), edges.end(), [](const Edge& e) { return e.skew != 0; });
    }

    void connect(Index i, Index j, double weight, decltype(Edge::kind) kind = Edge::face) {
        edges.push_back({std::min(i, j), std::max(i, j), -weight, kind});
        diagonal[i] += weight;
        diagonal[j] += weight;
    }

    void scale(double factor) {
        for (double& d : diagonal) d *= factor;
        for (double& b : source) b *= factor;
        for (Edge& e : edges) e.value *= factor, e.skew *= factor;
    }

    // The slow, obvious product
    std::vector<long double> times(const std::vector<double>& x) const {
        std::vector<long double> y(x.size());
        for (Index i = 0; i < rows(); ++i) y[i] = static_cast<long double>(diagonal[i]) * x[i];
        for (const Edge& e : edges) {
            y[e.i] += static_cast<long double>(e.value) * x[e.j];
            y[e.j] += static_cast<long double>(e.value + e.skew) * x[e.i];
        }
        return y;
    }

    double residualNorm(const std::vector<double>& x) const {
        const std::vector<long double> y = times(x);
        long double norm = 0;
        for (Index i = 0; i < rows(); ++i) norm += std::abs(source[i] - y[i]);
        return double(norm);
    }
};

struct Grid {
    Index nx, ny, nz;
    double contrast = 1, anisotropy = 1;
    enum { wall, pinned, singular } closure = wall;
    // How the two ends in x are joined, if they are
    decltype(Edge::kind) seam = Edge::face;
    bool shuffled = false;
};

// A diffusion problem with a ball of another coefficient, and a source that has a solution.
inline Problem diffusion(const Grid& g, unsigned seed, double ballAt = 0.4) {
    std::mt19937 random(seed);
    const Index n = g.nx * g.ny * g.nz;
    std::vector<Index> number(n);
    std::iota(number.begin(), number.end(), 0);
    if (g.shuffled) std::shuffle(number.begin(), number.end(), random);
    Problem p;
    p.diagonal.resize(n);
    p.guess.resize(n);
    std::vector<double> answer(n);
    for (Index c = 0; c < n; ++c) {
        const Index x = c % g.nx, y = c / g.nx % g.ny, z = c / (g.nx * g.ny), i = number[c];
        const double u = (x + 0.5) / g.nx, v = (y + 0.5) / g.ny, w = (z + 0.5) / g.nz;
        const double k = std::hypot(u - ballAt, v - 0.5, w - 0.5) < 0.25 ? g.contrast : 1;
        if (x + 1 < g.nx) p.connect(i, number[c + 1], k * g.anisotropy);
        if (x + 1 == g.nx && g.seam != Edge::face) p.connect(i, number[c - x], k, g.seam);
        if (y + 1 < g.ny) p.connect(i, number[c + g.nx], k);
        if (z + 1 < g.nz) p.connect(i, number[c + g.nx * g.ny], k);
        if (g.closure == Grid::wall && y == 0) p.diagonal[i] += 2 * k;
        answer[i] = std::sin(5 * u + 9 * ballAt) * std::cos(3 * v) + w + 1e-3 * (random() % 100);
    }
    if (g.closure == Grid::pinned) p.diagonal[0] += std::max(p.diagonal[0], 1.0);
    for (const long double b : p.times(answer)) p.source.push_back(double(b));
    return p;
}

// The rows [first, end) of a problem. Edges that leave them become couplings.
class Part : public Interfaces {
public:
    Part(Communicator& comm, const Problem& p, Index first, Index end)
        : comm_(comm),
          first_(first),
          whole_(p.rows()),
          solution_(p.guess.begin() + first, p.guess.begin() + end) {
        const auto mine = [&](Index i) { return i >= first && i < end; };
        std::vector<Edge> edges = p.edges;
        std::stable_sort(edges.begin(), edges.end(), [](const Edge& a, const Edge& b) {
            return std::pair(a.i, a.j) < std::pair(b.i, b.j);
        });
        for (const Edge& e : edges) {
            if (e.kind == Edge::face && mine(e.i) && mine(e.j)) {
                owner_.push_back(e.i - first);
                neighbour_.push_back(e.j - first);
                upper_.push_back(e.value);
                lower_.push_back(e.value + e.skew);
                continue;
            }
            Couplings& c = couplings_[e.kind == Edge::foreign];
            for (const auto& [row, column] : {std::pair(e.i, e.j), std::pair(e.j, e.i)}) {
                if (!mine(row)) continue;
                c.row.push_back(row - first);
                c.column.push_back(column);
                c.value.push_back(e.value + (row == e.j) * e.skew);
            }
        }
        system = {end - first,
                  Index(upper_.size()),
                  owner_.data(),
                  neighbour_.data(),
                  p.diagonal.data() + first,
                  upper_.data(),
                  p.symmetric() ? upper_.data() : lower_.data(),
                  this,
                  p.source.data() + first,
                  solution_.data()};
    }

    std::vector<double> wholeSolution() { return gather(solution_.data()); }

    void add(const double* x, double* y, bool foreignOnly) override {
        const double* all = comm_.parallel() ? gather(x).data() : x;
        for (int kind = foreignOnly; kind < 2; ++kind) {
            const Couplings& c = couplings_[kind];
            for (std::size_t k = 0; k < c.row.size(); ++k)
                y[c.row[k]] += c.value[k] * all[c.column[k]];
        }
    }
    void addRowSums(double* sums, bool foreignOnly) const override {
        for (int kind = foreignOnly; kind < 2; ++kind) {
            const Couplings& c = couplings_[kind];
            for (std::size_t k = 0; k < c.row.size(); ++k) sums[c.row[k]] += c.value[k];
        }
    }
    std::vector<Index> rows(bool foreignOnly) const override {
        std::set<Index> rows;
        for (int kind = foreignOnly; kind < 2; ++kind)
            rows.insert(couplings_[kind].row.begin(), couplings_[kind].row.end());
        return {rows.begin(), rows.end()};
    }
    Index fixedCount() const override { return Index(couplings_[0].row.size()); }
    Couplings fixed(const Partition&) override { return couplings_[0]; }
    Couplings foreign(const Partition&) override { return couplings_[1]; }
    void fixedValues(double* values) const override {
        std::copy(couplings_[0].value.begin(), couplings_[0].value.end(), values);
    }
    std::uint64_t topologyFingerprint() const override { return system.rows; }
    std::uint64_t valueFingerprint() const override {
        return kernels().fingerprint(8 * couplings_[0].value.size(), couplings_[0].value.data(), 0);
    }

    System system;

private:
    const std::vector<double>& gather(const double* x) {
        std::fill(whole_.begin(), whole_.end(), 0);
        std::copy_n(x, system.rows, whole_.begin() + first_);
        comm_.sum(whole_.data(), int(whole_.size()));
        return whole_;
    }

    Communicator& comm_;
    Index first_;
    std::vector<double> whole_, solution_, upper_, lower_;
    std::vector<Index> owner_, neighbour_;
    Couplings couplings_[2];  // fixed, foreign
};

}  // namespace testing

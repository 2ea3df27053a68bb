#include "row_weights.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace pcgbandit {
namespace {

// A coupling below this share of its diagonal may be mostly rounding, so its ratio says nothing.
constexpr double faint = 1e-5;
// The weights that two paths give a row may differ by this much.
constexpr double mismatch = 1e-9;
// Convection without vorticity has such weights too, but they grow exponentially with the Peclet
// number. They may widen the range of the diagonal by this factor.
constexpr double mostWidening = 1e6;

// Disjoint sets, in which a row knows its weight over its parent's
struct Forest {
    explicit Forest(Index rows) : parent(rows), ratio(rows, 1) {
        std::iota(parent.begin(), parent.end(), 0);
    }

    // The root, and the row's weight over the root's. It halves the path.
    std::pair<Index, double> find(Index i) {
        double weight = 1;
        for (; parent[i] != i; i = parent[i]) {
            weight *= ratio[i] *= ratio[parent[i]];
            parent[i] = parent[parent[i]];
        }
        return {i, weight};
    }

    std::vector<Index> parent;
    std::vector<double> ratio;
};

struct Extremes {
    void add(double x) { low = std::min(low, x), high = std::max(high, x); }
    double low = unlimited, high = 0;
};

}  // namespace

std::vector<double> symmetrisingWeights(const System& s) {
    Forest forest(s.rows);
    for (Index f = 0; f < s.faces; ++f) {
        const Index i = s.owner[f], j = s.neighbour[f];
        const bool upper = std::abs(s.upper[f]) > faint * std::abs(s.diagonal[i]),
                   lower = std::abs(s.lower[f]) > faint * std::abs(s.diagonal[j]);
        if (!upper && !lower) continue;
        const auto [root, weight] = forest.find(i);
        const auto [otherRoot, otherWeight] = forest.find(j);
        const double ratio = weight * s.upper[f] / (otherWeight * s.lower[f]);
        if (!std::isnormal(ratio) || (root == otherRoot && std::abs(ratio - 1) > mismatch))
            return {};
        if (root == otherRoot) continue;
        const Index child = std::max(root, otherRoot);
        forest.parent[child] = std::min(root, otherRoot);
        forest.ratio[child] = child == otherRoot ? ratio : 1 / ratio;
    }
    std::vector<double> weights(s.rows);
    Extremes before, after;
    for (Index i = 0; i < s.rows; ++i) {
        const auto [root, weight] = forest.find(i);
        weights[i] = weight / s.diagonal[root];
        if (!(weights[i] * s.diagonal[i] > 0)) return {};
        before.add(std::abs(s.diagonal[i]));
        after.add(weights[i] * s.diagonal[i]);
    }
    if (!(after.high / after.low < mostWidening * before.high / before.low)) return {};
    return weights;
}

bool unitDiagonalHelps(const System& s) {
    const auto skew = [](double a, double b) {
        return a == b ? 0 : std::abs(a - b) / (std::abs(a) + std::abs(b));
    };
    double given = 0, divided = 0;
    for (Index f = 0; f < s.faces; ++f) {
        given += skew(s.upper[f], s.lower[f]);
        divided +=
            skew(s.upper[f] / s.diagonal[s.owner[f]], s.lower[f] / s.diagonal[s.neighbour[f]]);
    }
    constexpr double clearGain = 0.8;
    return divided < clearGain * given && std::count(s.diagonal, s.diagonal + s.rows, 0.0) == 0;
}

bool columnsAreScaled(const System& s) {
    constexpr Index samples = 1000;
    constexpr double many = 0.02;
    Index seen = 0, large = 0;
    for (Index f = 0; f < s.faces; f += (s.faces / samples) | 1, ++seen) {
        const double lesser =
            std::min(std::abs(s.diagonal[s.owner[f]]), std::abs(s.diagonal[s.neighbour[f]]));
        large += std::abs(s.upper[f]) > lesser;
    }
    return large > many * seen;
}

}  // namespace pcgbandit

#include "aggregation.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace pcgbandit {
namespace {

constexpr Index unassigned = -1, isolated = -2;
// A row whose sum is this many times its largest coupling is left to the smoother.
constexpr double dominance = 8;
// Beside a jump in the coefficient, a row judges its couplings by at most this times its own scale.
constexpr double oneSided = 1.4;
// Above the textbook's 2/3, which costs some 15 % more iterations on the tutorials.
constexpr double damping = 0.8;
// A prolongator keeps the entries above this share of the largest in their row.
constexpr double truncation = 0.08;

// The strong couplings of each row of a matrix. The rest is lumped into `diagonal`.
struct StrongGraph {
    const Csr& a;
    Array<Index> start;
    Array<Index> edges;  // as entries of the matrix
    // For each edge, whether it is strong for the row at its other end too
    Array<std::uint8_t> mutual;
    Array<double> diagonal;

    Index column(Index edge) const { return a.column[edges[edge]]; }
    double weight(Index edge) const { return -a.value[edges[edge]]; }
};

StrongGraph strongGraph(const Csr& a, Halo& halo, double strength) {
    const Index n = a.rows();
    StrongGraph graph{a, Array<Index>(n + 1, 0), Array<Index>(a.entries() + 1),
                      Array<std::uint8_t>(a.entries() + 1), Array<double>(n)};
    std::vector<double> root(n);  // of the row's largest coupling
    for (Index i = 0; i < n; ++i) {
        double largest = 0, sum = 0;
        for (Index k = a.start[i], end = a.start[i + 1]; k < end; ++k) {
            largest = std::max(largest, -a.value[k]);
            sum += a.value[k];
        }
        root[i] = std::sqrt(largest);
        graph.diagonal[i] = std::max(sum, 0.0);
    }
    halo.fill(root);

    Index count = 0;
    for (Index i = 0; i < n; ++i) {
        const bool dominated = graph.diagonal[i] > dominance * root[i] * root[i];
        const double threshold = strength * root[i];
        double sum = 0;
        for (Index k = a.start[i], end = dominated ? k : a.start[i + 1]; k < end; ++k) {
            const Index j = a.column[k];
            const double weight = -a.value[k];
            const bool strong =
                j != i && weight > threshold * std::min(root[j], root[i] * oneSided);
            graph.edges[count] = k;
            graph.mutual[count] = weight * oneSided > strength * root[j] * root[j];
            count += strong;
            sum += strong ? weight : 0;
        }
        graph.start[i + 1] = count;
        graph.diagonal[i] += sum;
    }
    return graph;
}

// Numbers the aggregates in the order of their first rows, and returns how many there are.
Index aggregate(const StrongGraph& graph, std::vector<Index>& owner) {
    const Index n = graph.a.rows();
    owner.assign(n, unassigned);
    Index count = 0;
    // A row takes the neighbours that depend on it, if they are all free. It leaves the others, or
    // a poor conductor would tie together the good ones on its two sides.
    for (Index i = 0; i < n; ++i) {
        if (owner[i] != unassigned) continue;
        const Index first = graph.start[i], end = graph.start[i + 1];
        if (first == end) {
            owner[i] = isolated;
            continue;
        }
        const auto takes = [&](Index k) {
            const Index j = graph.column(k);
            return graph.mutual[k] && j < n && graph.start[j] < graph.start[j + 1];
        };
        Index k = first, taken = 0;
        for (; k < end && !(takes(k) && owner[graph.column(k)] >= 0); ++k) taken += takes(k);
        if (k < end || taken == 0) continue;
        owner[i] = count;
        for (k = first; k < end; ++k) {
            if (takes(k)) owner[graph.column(k)] = count;
        }
        ++count;
    }
    // Every other row joins its strongest neighbour in one of those, or else begins an aggregate.
    for (int round = 0; round < 2; ++round) {
        const std::vector<Index> seeded = owner;
        for (Index i = 0; i < n; ++i) {
            if (owner[i] != unassigned) continue;
            double best = 0;
            for (Index k = graph.start[i]; k < graph.start[i + 1]; ++k) {
                const Index j = graph.column(k);
                if (j < n && seeded[j] >= 0 && graph.weight(k) > best * 1.001) {
                    best = graph.weight(k);
                    owner[i] = seeded[j];
                }
            }
            if (round == 1 && owner[i] == unassigned) owner[i] = count++;
        }
    }
    return count;
}

// The column of each row's aggregate, ghost rows included, or a negative number.
std::vector<Index> aggregateColumns(Communicator& comm, const StrongGraph& graph, Halo& halo,
                                    Transfer& p) {
    std::vector<Index> owner;
    p.columns = Partition(comm, aggregate(graph, owner));
    if (!comm.parallel()) return owner;

    std::vector<double> global(owner.size());
    for (std::size_t i = 0; i < owner.size(); ++i) {
        global[i] = owner[i] < 0 ? -1 : double(p.columns.first() + owner[i]);
    }
    halo.fill(global);
    owner.resize(halo.extent(), isolated);
    const auto ghosts = global.begin() + padded(graph.a.rows());
    std::copy_if(ghosts, global.end(), std::back_inserter(p.ghosts),
                 [](double g) { return g >= 0; });
    std::sort(p.ghosts.begin(), p.ghosts.end());
    p.ghosts.erase(std::unique(p.ghosts.begin(), p.ghosts.end()), p.ghosts.end());
    for (Index j = padded(graph.a.rows()); j < halo.extent(); ++j) {
        if (global[j] < 0) continue;
        const auto place = std::lower_bound(p.ghosts.begin(), p.ghosts.end(), Global(global[j]));
        owner[j] = p.firstGhost() + Index(place - p.ghosts.begin());
    }
    return owner;
}

// Drops the small entries of a row, which cost gathers and gain little, and rounds the rest to
// QuantisedWeights. Both keep the row's sum, so a constant is still interpolated exactly.
Index truncate(Index length, Index* columns, double* values, QuantisedWeight* weights) {
    double largest = 0, sum = 0, kept = 0;
    for (Index k = 0; k < length; ++k) {
        largest = std::max(largest, values[k]);
        sum += values[k];
    }
    Index count = 0;
    for (Index k = 0; k < length; ++k) {
        const bool keep = values[k] >= truncation * largest;
        columns[count] = columns[k];
        values[count] = kept += keep * values[k];
        count += keep;
    }
    const double scale = unitWeight * std::min(sum, 1.0) / kept;
    for (Index k = 0, given = 0; k < count; ++k) {
        const Index upToHere = Index(std::min(double(unitWeight), scale * values[k] + 0.5));
        weights[k] = QuantisedWeight(upToHere - std::exchange(given, upToHere));
    }
    return count;
}

void injectConstants(const std::vector<Index>& columns, Transfer& p) {
    for (Index i = 0, count = 0; i < p.rows(); ++i) {
        p.column[count] = columns[i];
        p.value[count] = unitWeight;
        p.start[i + 1] = count += columns[i] >= 0;
    }
}

// The same after one Jacobi step on the filtered matrix, whose spectrum ends at 2.
void smooth(const StrongGraph& graph, const std::vector<Index>& columns, Transfer& p) {
    RowSum row(p.extent());
    Array<double> values(graph.a.longestRow() + 1 + widestVector);
    for (Index i = 0; i < p.rows(); ++i) {
        Index *const first = &p.column[p.start[i]], *end = first;
        const auto add = [&](Index column, double value) {
            if (column >= 0) row.add(*end++ = column, value);
        };
        add(columns[i], graph.start[i] < graph.start[i + 1] ? 1 - damping : 1);
        const double factor = damping / graph.diagonal[i];
        for (Index k = graph.start[i], last = graph.start[i + 1]; k < last; ++k)
            add(columns[graph.column(k)], factor * graph.weight(k));
        const Index length = row.take(Index(end - first), first, first, values.data());
        p.start[i + 1] = p.start[i] + truncate(length, first, values.data(), &p.value[p.start[i]]);
    }
}

}  // namespace

Transfer prolongator(Communicator& comm, const Csr& a, Halo& halo, const Coarsening& coarsening) {
    const StrongGraph graph = strongGraph(a, halo, coarsening.strength);
    Transfer p;
    const std::vector<Index> columns = aggregateColumns(comm, graph, halo, p);

    p.start.resize(a.rows() + 1);
    p.makeRoom(std::size_t(a.rows()) + coarsening.smoothed * graph.start.back() + 1);
    coarsening.smoothed ? smooth(graph, columns, p) : injectConstants(columns, p);
    p.tidyGhosts();
    return p;
}

}  // namespace pcgbandit

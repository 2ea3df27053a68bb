#include "system.hpp"

#include <algorithm>
#include <numeric>

namespace pcgbandit {

void multiply(const System& system, const double* __restrict x, double* __restrict y,
              double* __restrict rowSums) {
    const System s = system;
    for (Index i = 0; i < s.rows; ++i) y[i] = s.diagonal[i] * x[i];
    if (rowSums) std::copy_n(s.diagonal, s.rows, rowSums);
    for (Index f = 0; f < s.faces; ++f) {
        const Index i = s.owner[f], j = s.neighbour[f];
        const double lower = s.lower[f], upper = s.upper[f];
        y[j] += lower * x[i];
        y[i] += upper * x[j];
        if (!rowSums) continue;
        rowSums[j] += lower;
        rowSums[i] += upper;
    }
    s.interfaces->add(x, y, false);
    if (rowSums) s.interfaces->addRowSums(rowSums, false);
}

namespace {

// Leaves `spare` unwritten entries at the start of each row. A cell's coupling to itself is left
// out.
template <class Value>
Csr layOut(const System& s, const Partition& partition, const Couplings& couplings, Index spare,
           Value value) {
    const auto toItself = [&](std::size_t c) {
        return couplings.column[c] == partition.first() + couplings.row[c];
    };
    Csr a;
    a.columns = partition;
    a.makeRoom(std::size_t(spare) * s.rows + 2 * std::size_t(s.faces) + couplings.row.size());
    a.start.assign(s.rows + 1, spare);
    a.start[0] = 0;
    for (Index f = 0; f < s.faces; ++f) {
        ++a.start[s.owner[f] + 1];
        ++a.start[s.neighbour[f] + 1];
    }
    for (std::size_t c = 0; c < couplings.row.size(); ++c) {
        a.start[couplings.row[c] + 1] += !toItself(c);
    }
    std::partial_sum(a.start.begin(), a.start.end(), a.start.begin());

    const Index firstLower = s.faces + Index(couplings.row.size());
    std::vector<Index> next(a.start);
    const auto put = [&](Index row, Index column, double v) {
        const Index k = spare + next[row]++;
        a.column[k] = column;
        a.value[k] = v;
    };
    for (Index f = 0; f < s.faces; ++f) {
        put(s.owner[f], s.neighbour[f], value(f));
        put(s.neighbour[f], s.owner[f], value(firstLower + f));
    }
    for (std::size_t c = 0; c < couplings.row.size(); ++c) {
        if (toItself(c)) continue;
        const Global column = couplings.column[c];
        const bool local = partition.owns(column);
        put(couplings.row[c], local ? Index(column - partition.first()) : a.extent(),
            value(s.faces + Index(c)));
        if (!local) a.ghosts.push_back(column);
    }
    return a;
}

}  // namespace

Csr assemble(const System& s, const Partition& partition, const Couplings& couplings,
             double scale) {
    const Index firstLower = s.faces + Index(couplings.row.size());
    Csr a = layOut(s, partition, couplings, 1, [&](Index k) {
        return scale * (k < s.faces      ? s.upper[k]
                        : k < firstLower ? couplings.value[k - s.faces]
                                         : s.lower[k - firstLower]);
    });
    for (Index i = 0; i < s.rows; ++i) {
        a.column[a.start[i]] = i;
        a.value[a.start[i]] = scale * s.diagonal[i];
    }
    for (std::size_t c = 0; c < couplings.row.size(); ++c) {
        const Index i = couplings.row[c];
        if (couplings.column[c] == partition.first() + i) {
            a.value[a.start[i]] += scale * couplings.value[c];
        }
    }
    a.tidyGhosts();
    return a;
}

Csr assemblePattern(const System& s, const Partition& partition, const Couplings& couplings,
                    bool asymmetric) {
    const Index firstLower = s.faces + Index(couplings.row.size());
    Csr a = layOut(s, partition, couplings, 0, [&](Index k) {
        return 1.0 + (asymmetric || k < firstLower ? k : k - firstLower);
    });
    a.tidyGhosts();
    a.sortRows();
    return a;
}

}  // namespace pcgbandit

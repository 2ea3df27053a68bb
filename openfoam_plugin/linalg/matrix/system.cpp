#include "system.hpp"

#include <algorithm>
#include <numeric>

#include "linalg/kernels/registers.hpp"

namespace pcgbandit {

void multiply(const System& system, const double* __restrict x, double* __restrict y,
              double* scratch) {
    const System s = system;
    if (scratch) {  // Side by side in one register, the sums cost hardly more than the product.
        using Pair = Register<double, 2>::type;
        const auto at = [scratch](std::ptrdiff_t i) { return scratch + 2 * i; };
        for (Index i = 0; i < s.rows; ++i) store(at(i), s.diagonal[i] * Pair{x[i], 1});
#pragma GCC unroll 2
        for (Index f = 0; f < s.faces; ++f) {
            const Index i = s.owner[f], j = s.neighbour[f];
            const Pair toJ = s.lower[f] * Pair{x[i], 1}, toI = s.upper[f] * Pair{x[j], 1};
            store(at(j), load<Pair>(at(j)) + toJ);
            store(at(i), load<Pair>(at(i)) + toI);
        }
        for (Index i = s.rows; i-- > 0;) y[i] = at(i)[0], scratch[s.rows + i] = at(i)[1];
    } else {
        for (Index i = 0; i < s.rows; ++i) y[i] = s.diagonal[i] * x[i];
#pragma GCC unroll 2
        for (Index f = 0; f < s.faces; ++f) {
            const Index i = s.owner[f], j = s.neighbour[f];
            y[j] += s.lower[f] * x[i];
            y[i] += s.upper[f] * x[j];
        }
    }
    s.interfaces->add(x, y, false);
    if (scratch) s.interfaces->addRowSums(scratch + s.rows, false);
}

namespace {

// Leaves `spare` unwritten entries at the start of each row. A cell's coupling to itself is left
// out.
template <class Value>
auto layOut(const System& s, const Partition& partition, const Couplings& couplings, Index spare,
            Value value) {
    const auto toItself = [&](std::size_t c) {
        return couplings.column[c] == partition.first() + couplings.row[c];
    };
    CsrOf<decltype(value(0))> a;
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
    Array<Index> next(a.start.begin(), a.start.end());
    const auto put = [&](Index row, Index column, auto v) {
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

IndexCsr assemblePattern(const System& s, const Partition& partition, const Couplings& couplings,
                         bool asymmetric) {
    const Index firstLower = s.faces + Index(couplings.row.size());
    IndexCsr a = layOut(s, partition, couplings, 0, [&](Index k) {
        return 1 + (asymmetric || k < firstLower ? k : k - firstLower);
    });
    a.tidyGhosts();
    a.sortRows();
    return a;
}

}  // namespace pcgbandit

#include "csr.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "linalg/kernels/kernels.hpp"

namespace pcgbandit {

template <class Value>
void CsrOf<Value>::makeRoom(std::size_t count) {
    if ((count += widestVector) <= column.size()) return;
    if (count > std::size_t(std::numeric_limits<Index>::max())) throw Failure{Status::memory};
    count = std::max(count, column.size() + column.size() / 2);
    column.resize(count);
    value.resize(count);
}

template <class Value>
Index CsrOf<Value>::longestRow() const {
    Index longest = 0;
    for (Index i = 0; i < rows(); ++i) longest = std::max(longest, start[i + 1] - start[i]);
    return longest;
}

template <class Value>
void CsrOf<Value>::tidyGhosts() {
    if (ghosts.empty()) return;
    const Index first = firstGhost();
    std::vector<Index> place(ghosts.size(), -1);
    for (Index k = 0; k < entries(); ++k) {
        if (column[k] >= first) place[column[k] - first] = 0;
    }
    std::vector<Global> used;
    for (std::size_t g = 0; g < ghosts.size(); ++g) {
        if (place[g] == 0) used.push_back(ghosts[g]);
    }
    std::sort(used.begin(), used.end());
    used.erase(std::unique(used.begin(), used.end()), used.end());
    for (std::size_t g = 0; g < ghosts.size(); ++g) {
        place[g] = Index(std::lower_bound(used.begin(), used.end(), ghosts[g]) - used.begin());
    }
    for (Index k = 0; k < entries(); ++k) {
        if (column[k] >= first) column[k] = first + place[column[k] - first];
    }
    ghosts = std::move(used);
}

template <class Value>
void CsrOf<Value>::sortRows() {
    // They often are already, and then every descent is between two rows.
    Index descents = 0;
    for (Index k = 1, end = entries(); k < end; ++k) descents += column[k - 1] > column[k];
    for (Index i = 0; i < rows(); ++i) {
        const Index k = start[i];
        descents -= k > 0 && k < start[i + 1] && column[k - 1] > column[k];
    }
    if (descents == 0) return;

    CsrOf spare;
    spare.makeRoom(longestRow());
    Array<Index> places(spare.column.size());
    for (Index i = 0; i < rows(); ++i) {
        const Index first = start[i], length = start[i + 1] - first;
        kernels().rank(length, &column[first], places.data());
        for (Index k = 0; k < length; ++k) {
            spare.column[places[k]] = column[first + k];
            spare.value[places[k]] = value[first + k];
        }
        std::copy_n(spare.column.data(), length, &column[first]);
        std::copy_n(spare.value.data(), length, &value[first]);
    }
}

template struct CsrOf<double>;
template struct CsrOf<QuantisedWeight>;
template struct CsrOf<Index>;

// Row by row, as (r a) p. That takes as many operations as r (a p), and holds no a p.
Csr galerkinProduct(const Transfer& r, const Csr& a, const Transfer& p) {
    constexpr Index ahead = 12;  // rows of a and p, which are scattered in memory
    Csr c, ra, terms;
    c.columns = p.columns;
    c.ghosts = p.ghosts;
    c.start.resize(r.rows() + 1);
    c.makeRoom(std::size_t(p.entries()) + p.entries() / 2);
    RowSum fine(a.extent()), coarse(p.extent());
    const std::size_t longestOfA = a.longestRow(), longestOfP = p.longestRow();
    for (Index row = 0; row < r.rows(); ++row) {
        ra.makeRoom(longestOfA * (r.start[row + 1] - r.start[row]));
        Index *columns = ra.column.data(), size = 0;
        for (Index m = r.start[row]; m < r.start[row + 1]; ++m) {
            if (m + 2 * ahead < r.entries()) {
                __builtin_prefetch(&a.start[r.column[m + 2 * ahead]]);
                __builtin_prefetch(&p.start[r.column[m + 2 * ahead]]);
                const Index soon = r.column[m + ahead];
                __builtin_prefetch(&a.column[a.start[soon]]);
                __builtin_prefetch(&a.value[a.start[soon]]);
                __builtin_prefetch(&a.value[a.start[soon + 1]]);
                __builtin_prefetch(&p.column[p.start[soon]]);
                __builtin_prefetch(&p.value[p.start[soon]]);
            }
            const double weight = r.value[m] * (1.0 / (unitWeight * unitWeight));
            for (Index k = a.start[r.column[m]], last = a.start[r.column[m] + 1]; k < last; ++k)
                fine.add(columns[size++] = a.column[k], weight * a.value[k]);
        }
        size = fine.take(size, columns, columns, ra.value.data());

        terms.makeRoom(longestOfP * size);
        const Entries term{terms.column.data(), terms.value.data()};
        const Index length = kernels().joinRows(size, {columns, ra.value.data()}, p.start.data(),
                                                p.column.data(), p.value.data(), term);
        for (Index k = 0; k < length; ++k) coarse.add(term.column[k], term.value[k]);
        const Index first = c.start[row];
        c.makeRoom(std::size_t(first) + length);
        c.start[row + 1] =
            first + coarse.take(length, term.column, &c.column[first], &c.value[first]);
    }
    return c;
}

Transfer transpose(const Transfer& a, const Partition& rows) {
    Transfer t;
    t.columns = rows;
    t.start.assign(a.extent() + 2, 0);
    t.makeRoom(a.entries());
    for (Index k = 0; k < a.entries(); ++k) ++t.start[a.column[k] + 2];
    std::partial_sum(t.start.begin(), t.start.end(), t.start.begin());
    for (Index i = 0; i < a.rows(); ++i) {
        for (Index k = a.start[i], end = a.start[i + 1]; k < end; ++k) {
            const Index to = t.start[a.column[k] + 1]++;
            t.column[to] = i;
            t.value[to] = a.value[k];
        }
    }
    t.start.pop_back();
    return t;
}

namespace {

using Links = std::vector<Halo::Link>;

struct Entry {
    Global column;
    double value;
};

// Turns runs of rows into runs of their entries.
Links entryLinks(Links links, const std::vector<Index>& lengths) {
    Index first = 0;
    for (Halo::Link& link : links) {
        const auto begin = lengths.begin() + link.first;
        link = {link.peer, first, std::accumulate(begin, begin + link.count, 0)};
        first += link.count;
    }
    return links;
}

// Sends the given rows of a along `to`, and appends the rows that arrive along `from`.
template <class Value>
void swapRows(Communicator& comm, Halo& halo, CsrOf<Value>& a, const std::vector<Index>& rows,
              const Links& to, const Links& from) {
    std::vector<Index> sentLengths,
        lengths(from.empty() ? 0 : from.back().first + from.back().count);
    std::vector<Entry> sent;
    for (const Index i : rows) {
        sentLengths.push_back(a.start[i + 1] - a.start[i]);
        for (Index k = a.start[i]; k < a.start[i + 1]; ++k) {
            sent.push_back({a.globalColumn(a.column[k]), double(a.value[k])});
        }
    }
    comm.checkpoint();
    halo.transfer(to, sentLengths.data(), from, lengths.data());

    const Links entriesTo = entryLinks(to, sentLengths), entriesFrom = entryLinks(from, lengths);
    std::vector<Entry> received(std::accumulate(lengths.begin(), lengths.end(), std::size_t(0)));
    comm.checkpoint();
    halo.transfer(entriesTo, sent.data(), entriesFrom, received.data());

    std::unordered_map<Global, Index> places;
    for (Index c = a.firstGhost(); c < a.extent(); ++c) places[a.globalColumn(c)] = c;
    Index count = a.entries();
    a.makeRoom(count + received.size());
    for (const Entry& entry : received) {
        a.value[count] = Value(entry.value);
        if (a.columns.owns(entry.column)) {
            a.column[count++] = Index(entry.column - a.columns.first());
            continue;
        }
        const auto [place, added] = places.try_emplace(entry.column, a.extent());
        if (added) a.ghosts.push_back(entry.column);
        a.column[count++] = place->second;
    }
    for (const Index length : lengths) a.start.push_back(a.entries() + length);
}

}  // namespace

void fetchGhostRows(Communicator& comm, Halo& halo, Transfer& a) {
    a.start.resize(padded(a.rows()) + 1, Index(a.entries()));
    swapRows(comm, halo, a, halo.exported(), halo.exports(), halo.imports());
}

void collectGhostRows(Communicator& comm, Halo& halo, Csr& a) {
    const Index rows = a.columns.rows(), firstReceived = a.rows();
    std::vector<Index> ghostRows(firstReceived - padded(rows));
    std::iota(ghostRows.begin(), ghostRows.end(), padded(rows));
    swapRows(comm, halo, a, ghostRows, halo.imports(), halo.exports());
    if (halo.exported().empty()) {
        a.start.resize(rows + 1);
        return;
    }
    std::vector<std::pair<Index, Index>> arrivals;  // the row to add to, and the row to add
    for (Index i = firstReceived; i < a.rows(); ++i)
        arrivals.emplace_back(halo.exported()[i - firstReceived], i);
    std::sort(arrivals.begin(), arrivals.end());
    Csr whole{{0}, {}, {}, a.columns, a.ghosts};
    whole.makeRoom(a.entries());
    RowSum sum(a.extent());
    auto next = arrivals.begin();
    for (Index i = 0; i < rows; ++i) {
        const Index first = whole.entries();
        Index *columns = &whole.column[first], terms = 0;
        const auto add = [&](Index from) {
            for (Index k = a.start[from]; k < a.start[from + 1]; ++k)
                sum.add(columns[terms++] = a.column[k], a.value[k]);
        };
        for (add(i); next != arrivals.end() && next->first == i; ++next) add(next->second);
        whole.start.push_back(first + sum.take(terms, columns, columns, &whole.value[first]));
    }
    a = std::move(whole);
}

void repartition(Transfer& a, const Partition& columns) {
    std::vector<Index> place(a.extent());
    std::vector<Global> ghosts;
    for (Index c = 0; c < a.extent(); ++c) {
        const Global column = a.globalColumn(c);
        place[c] = columns.owns(column) ? Index(column - columns.first())
                                        : padded(columns.rows()) + Index(ghosts.size());
        if (!columns.owns(column)) ghosts.push_back(column);
    }
    for (Index k = 0; k < a.entries(); ++k) a.column[k] = place[a.column[k]];
    a.columns = columns;
    a.ghosts = std::move(ghosts);
    a.tidyGhosts();
}

}  // namespace pcgbandit

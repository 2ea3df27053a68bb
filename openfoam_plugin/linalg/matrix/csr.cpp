#include "csr.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <unordered_map>
#include <utility>

#include "linalg/kernels/kernels.hpp"

namespace pcgbandit {
namespace {

Entries entriesOf(const Csr& a, Index first = 0) {
    return {const_cast<Index*>(a.column.data()) + first,
            const_cast<double*>(a.value.data()) + first};
}

}  // namespace

void Csr::makeRoom(std::size_t count) {
    if ((count += widestVector) <= column.size()) return;
    if (count > std::size_t(std::numeric_limits<Index>::max())) throw Failure{Status::memory};
    count = std::max(count, column.size() + column.size() / 2);
    column.resize(count);
    value.resize(count);
}

Index Csr::longestRow() const {
    Index longest = 0;
    for (Index i = 0; i < rows(); ++i) longest = std::max(longest, start[i + 1] - start[i]);
    return longest;
}

void Csr::tidyGhosts() {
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

void Csr::sortRows() {
    Csr spare;
    spare.makeRoom(longestRow());
    Array<Index> places(spare.column.size());
    kernels().sortRows(rows(), start.data(), entriesOf(*this), entriesOf(spare), places.data());
}

// Gustavson's method. A row's terms are first put end to end, and then summed in one loop that has
// no branch on whether a column is new.
Csr multiply(const Csr& a, const Csr& b) {
    Csr c, terms;
    c.columns = b.columns;
    c.ghosts = b.ghosts;
    c.start.resize(a.rows() + 1);
    c.makeRoom(std::size_t(a.entries()) + b.entries());
    std::vector<double> sums(b.extent(), 0);
    std::vector<Index> lastRow(b.extent(), -1);
    const std::size_t longest = b.longestRow();
    for (Index i = 0, count = 0; i < a.rows(); ++i) {
        const Index size = a.start[i + 1] - a.start[i];
        terms.makeRoom(longest * size);
        const Entries term = entriesOf(terms);
        const Index length =
            kernels().joinRows(size, entriesOf(a, a.start[i]), b.start.data(), entriesOf(b), term);
        c.makeRoom(std::size_t(count) + length);
        Index* columns = c.column.data();
        for (Index k = 0; k < length; ++k) {
            const Index column = columns[count] = term.column[k];
            count += std::exchange(lastRow[column], i) != i;
            sums[column] += term.value[k];
        }
        for (Index k = c.start[i]; k < count; ++k) c.value[k] = std::exchange(sums[columns[k]], 0);
        c.start[i + 1] = count;
    }
    return c;
}

void mapColumns(Csr& a, const Csr& b) {
    Index count = 0;
    for (Index i = 0, k = 0; i < a.rows(); a.start[++i] = count) {
        for (const Index end = a.start[i + 1]; k < end; ++k) {
            const Index m = b.start[a.column[k]];
            if (m == b.start[a.column[k] + 1]) continue;
            a.value[count] = a.value[k] * b.value[m];
            a.column[count++] = b.column[m];
        }
    }
    a.columns = b.columns;
    a.ghosts = b.ghosts;
}

Csr transpose(const Csr& a, const Partition& rows) {
    Csr t;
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
void swapRows(Communicator& comm, Halo& halo, Csr& a, const std::vector<Index>& rows,
              const Links& to, const Links& from) {
    std::vector<Index> sentLengths,
        lengths(from.empty() ? 0 : from.back().first + from.back().count);
    std::vector<Entry> sent;
    for (const Index i : rows) {
        sentLengths.push_back(a.start[i + 1] - a.start[i]);
        for (Index k = a.start[i]; k < a.start[i + 1]; ++k) {
            sent.push_back({a.globalColumn(a.column[k]), a.value[k]});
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
        a.value[count] = entry.value;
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

void fetchGhostRows(Communicator& comm, Halo& halo, Csr& a) {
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
    // Row i of `targets` names the row that row i of a is added to.
    Csr targets;
    targets.columns = a.columns;
    targets.makeRoom(a.rows());
    for (Index i = 0; i < a.rows(); ++i) {
        Index count = targets.entries();
        if (i < rows || i >= firstReceived) {
            targets.column[count] = i < rows ? i : halo.exported()[i - firstReceived];
            targets.value[count++] = 1;
        }
        targets.start.push_back(count);
    }
    a = multiply(transpose(targets, Partition()), a);
    a.start.resize(rows + 1);
}

void repartition(Csr& a, const Partition& columns) {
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

// One rank's rows of a distributed sparse matrix, and the products that a multigrid set-up needs.
// Eigen's products know no ghosts and sort every result, which would dominate a set-up.
#pragma once

#include <memory>
#include <utility>

#include "linalg/kernels/kernels.hpp"
#include "linalg/parallel/halo.hpp"

namespace pcgbandit {

template <class Value>
struct CsrOf {
    std::vector<Index> start{0};
    // Below firstGhost() a local column; from there on, a place in `ghosts`.
    Array<Index> column;
    Array<Value> value;
    Partition columns;
    std::vector<Global> ghosts;

    Index rows() const { return Index(start.size()) - 1; }
    Index entries() const { return start.back(); }
    Index firstGhost() const { return padded(columns.rows()); }
    Index extent() const { return firstGhost() + Index(ghosts.size()); }
    Global globalColumn(Index c) const {
        return c < firstGhost() ? columns.first() + c : ghosts[c - firstGhost()];
    }
    Index longestRow() const;
    // Makes room for `count` entries in all, and for a register that overhangs them. Throws a
    // Failure if they would overflow an Index.
    void makeRoom(std::size_t count);
    // Drops unused ghosts and sorts the rest, as a Halo needs them.
    void tidyGhosts();
    void sortRows();
};

using Csr = CsrOf<double>;
// A prolongator or a restriction
using Transfer = CsrOf<QuantisedWeight>;
// Its values say where each entry comes from.
using IndexCsr = CsrOf<Index>;

// Adds up the terms of one row by column (Gustavson, 1978). No loop both looks a column up and
// decides where to write, which would make each term wait for the last.
class RowSum {
public:
    explicit RowSum(Index extent) : sums_(extent, 0) {}

    void add(Index column, double value) { sums_[column] += value; }
    // Given the column of every term, writes the sums that are not zero, and returns how many.
    // `values` has room for every term, and `to` may be `columns`.
    Index take(Index terms, const Index* columns, Index* to, double* values) {
        for (Index k = 0; k < terms; ++k) values[k] = std::exchange(sums_[columns[k]], 0);
        return kernels().dropZeros(terms, columns, {to, values});
    }

private:
    Array<double> sums_;
};

// r a p, where p has a row for each of a's columns, ghosts included. Local.
Csr galerkinProduct(const Transfer& r, const Csr& a, const Transfer& p);

// Local: the result has a row for each of a's columns, ghosts included, and its rows are sorted.
Transfer transpose(const Transfer& a, const Partition& rows);

// Appends the owners' rows for the ghosts of `halo`. Collective.
void fetchGhostRows(Communicator& comm, Halo& halo, Transfer& p);

// Adds the rows that stand for ghosts of `halo` to their owners' rows, and drops them. Collective.
void collectGhostRows(Communicator& comm, Halo& halo, Csr& a);

// Gives the columns other owners, under the same global numbers. Local.
void repartition(Transfer& a, const Partition& columns);

}  // namespace pcgbandit

// One rank's rows of a distributed sparse matrix, and the products that a multigrid set-up needs.
// Eigen's products know no ghosts and sort every result, which would dominate a set-up.
#pragma once

#include <memory>

#include "linalg/parallel/halo.hpp"

namespace pcgbandit {

struct Csr {
    std::vector<Index> start{0};
    // Below firstGhost() a local column; from there on, a place in `ghosts`.
    Array<Index> column;
    Array<double> value;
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

// a times b, where b has a row for each of a's columns, ghosts included. Local.
Csr multiply(const Csr& a, const Csr& b);

// The same in place, for a b with at most one entry in a row. Repeated columns are not added up.
void mapColumns(Csr& a, const Csr& b);

// Local: the result has a row for each of a's columns, ghosts included, and its rows are sorted.
Csr transpose(const Csr& a, const Partition& rows);

// Appends the owners' rows for the ghosts of `halo`. Collective.
void fetchGhostRows(Communicator& comm, Halo& halo, Csr& a);

// Adds the rows that stand for ghosts of `halo` to their owners' rows, and drops them. Collective.
void collectGhostRows(Communicator& comm, Halo& halo, Csr& a);

// Gives the columns other owners, under the same global numbers. Local.
void repartition(Csr& a, const Partition& columns);

}  // namespace pcgbandit

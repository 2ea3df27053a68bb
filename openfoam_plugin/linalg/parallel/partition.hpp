// Which rows a rank owns. Each rank's rows follow those of the rank before.
#pragma once

#include <array>

#include "communicator.hpp"

namespace pcgbandit {

// No rank holds the table of all owners. It knows how far ahead the ranks 1, 2, 4, ... places on
// begin, which is enough to pass a message towards any row's owner (as in Chord; Stoica et al.,
// 2001).
class Partition {
public:
    Partition() = default;
    Partition(Communicator& comm, Index rows);  // collective

    Index rows() const { return Index(spans_[0]); }
    Global first() const { return first_; }
    Global total() const { return total_; }
    bool owns(Global row) const { return row >= first_ && row < first_ + rows(); }
    // The rows of 2^k ranks from this one on, where rank 0 follows the last. k is at most
    // doublings(comm).
    Global span(int k) const { return spans_[k]; }
    // Whether the row's owner is at least 2^k ranks ahead, in that ring
    bool isBeyond(int k, Global row) const {
        return row - first_ + (row < first_ ? total_ : 0) >= spans_[k];
    }

private:
    Global first_ = 0, total_ = 0;
    std::array<Global, 32> spans_{};
};

// The least k for which 2^k is at least the number of ranks
inline int doublings(const Communicator& comm) {
    int k = 0;
    while (Global(1) << k < comm.size()) ++k;
    return k;
}

// The rank that is `places` ahead in the ring, or behind by less than a round
inline int rankAhead(const Communicator& comm, int places) {
    return int((Global(comm.rank()) + comm.size() + places) % comm.size());
}

}  // namespace pcgbandit

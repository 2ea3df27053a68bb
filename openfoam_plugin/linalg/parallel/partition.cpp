#include "partition.hpp"

namespace pcgbandit {

// A scan by recursive doubling
Partition::Partition(Communicator& comm, Index rows) {
    comm.checkpoint();
    struct Counts {
        Global span, toLastRank;
    } mine{spans_[0] = rows, rows}, theirs{};
    for (int k = 0; k < doublings(comm); ++k) {
        comm.receive({rankAhead(comm, 1 << k), &theirs, sizeof theirs});
        comm.send({rankAhead(comm, -(1 << k)), &mine, sizeof mine});
        comm.wait();
        spans_[k + 1] = mine.span += theirs.span;
        if (1 << k < comm.size() - comm.rank()) mine.toLastRank += theirs.toLastRank;
    }
    total_ = Global(comm.total(rows));
    first_ = total_ - mine.toLastRank;
}

}  // namespace pcgbandit

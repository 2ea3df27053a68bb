// Moves the levels of a hierarchy onto ever fewer ranks. A group of consecutive ranks, which mostly
// share a node and a part of the mesh, hands its rows to its first. The rows keep their numbers, so
// the restriction's own exchange takes them there.
#pragma once

#include <optional>

#include "partition.hpp"

namespace pcgbandit {

class Gathering {
public:
    explicit Gathering(Communicator& comm) : comm_(comm) {}

    // Of the latest level. Once rank 0 has all rows, each rank goes on alone.
    Communicator& comm() const;
    // The owners of the next level, if fewer ranks can hold it: one with `mostRows`, or several
    // with a share of that each. Collective.
    std::optional<Partition> next(const Partition& level, double mostRows);

private:
    Communicator& comm_;
    int doublings_ = 0;  // a group has 2^doublings_ ranks
};

}  // namespace pcgbandit

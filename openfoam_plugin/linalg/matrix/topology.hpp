// What all the matrices of one mesh have in common. Every function is collective, and those that
// allocate are called inside Communicator::collectiveTry.
#pragma once

#include <optional>

#include "system.hpp"

namespace pcgbandit {

class Topology {
public:
    Topology(Communicator& comm, const System& system);

    // This system's fixed couplings, and perhaps the foreign ones
    const Couplings& couplings(const System& system, bool withForeign);

    Communicator& comm;
    const Partition partition;
    bool foreign;      // whether any rank has a foreign interface
    Index mostRows;    // on any rank
    Index mostGhosts;  // that a matrix on this rank can have

private:
    std::optional<Couplings> fixed_;
    Couplings all_;
};

}  // namespace pcgbandit

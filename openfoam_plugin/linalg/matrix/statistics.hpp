// What the learner is told about a matrix. docs/protocol.md defines each figure.
#pragma once

#include "system.hpp"

namespace pcgbandit {

struct Statistics {
    Global rows, nonzeros, minRows;
    double bandwidth, dominance, contrast, anisotropy;
    bool foreign;
};

// Collective. Throws a Failure without the memory for it.
Statistics describe(Communicator& comm, const System& system);

}  // namespace pcgbandit

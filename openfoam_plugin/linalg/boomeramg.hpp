// hypre's BoomerAMG as a preconditioner, in builds that found hypre.
#pragma once

#include "set_up.hpp"

namespace pcgbandit {

bool haveBoomerAmg();

// The result is also a LinearMap<double>. Starts MPI if nobody has. Throws a Failure without hypre,
// or if `comm` is neither one rank nor all of them.
std::unique_ptr<SetUp> makeBoomerAmg(Communicator& comm, double strength);

}  // namespace pcgbandit

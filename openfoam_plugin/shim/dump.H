// Writes a system for the Python reader. See docs/formats.md.
#pragma once

#include "session.H"

namespace pcgbandit {

// Collective, before the solve. Throws a Failure without the memory for it.
void dumpSystem(Session& session, Stream& stream, const System& system, int component);

}  // namespace pcgbandit

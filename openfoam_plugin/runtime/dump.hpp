// Writes a system for the Python reader. See docs/formats.md.
#pragma once

#include "session.hpp"

namespace pcgbandit {

// Collective, before the solve. Throws a Failure without the memory for it.
void dumpSystem(Session& session, Stream& stream, int component);

}  // namespace pcgbandit

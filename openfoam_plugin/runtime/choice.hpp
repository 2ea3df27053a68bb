// Which arm a stream plays in this time step. The master rank asks its advisor, and tells the rest.
#pragma once

#include "session.hpp"

namespace pcgbandit {

// Brings `stream.choice` up to date, and returns the seconds that this took. Collective.
double choose(Session& session, Stream& stream, const System& system);

}  // namespace pcgbandit

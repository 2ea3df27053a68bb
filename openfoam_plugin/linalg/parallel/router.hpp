// Delivers notes to ranks that do not expect them, in log2(ranks) steps around a ring (after the
// crystal router of Fox et al., 1988). An all-to-all would cost every rank an entry for every
// other, and not every OpenFOAM has a non-blocking barrier.
#pragma once

#include <algorithm>

#include "partition.hpp"

namespace pcgbandit {

struct Note {
    Global address;
    int sender;
    Index count;
};

// Passes on the notes from `kept` on, and appends those of the rank that is as far behind. Returns
// false if there was no memory for them, but only after it has done its part for the others.
bool passOn(Communicator& comm, int places, std::vector<Note>& notes, std::size_t kept);

// Replaces this rank's notes by those addressed to it, in no order. isBeyond(k, address) says
// whether that is at least 2^k ranks ahead. Collective. It may throw on one rank alone, so the
// result counts only after a checkpoint.
template <class IsBeyond>
void route(Communicator& comm, std::vector<Note>& notes, IsBeyond isBeyond) {
    comm.checkpoint();
    bool whole = true;
    for (int k = doublings(comm); k-- > 0;) {
        const auto stays = [&](const Note& note) { return !isBeyond(k, note.address); };
        const auto leaving = std::partition(notes.begin(), notes.end(), stays);
        whole &= passOn(comm, 1 << k, notes, leaving - notes.begin());
    }
    if (!whole) throw Failure{Status::memory};
}

}  // namespace pcgbandit

#include "router.hpp"

namespace pcgbandit {

bool passOn(Communicator& comm, int places, std::vector<Note>& notes, std::size_t kept) {
    // Notes arrive on the stack, so a rank without memory can still take them. The first message
    // has their number, and room for as many as most steps have.
    constexpr std::size_t firstBatch = 31, laterBatch = 2048;
    struct Opening {
        std::size_t count;
        Note notes[firstBatch];
    } mine{notes.size() - kept, {}}, theirs;
    Note batch[laterBatch];
    bool whole = true;
    const auto keep = [&](const Note* arrived, std::size_t count) {
        try {
            notes.insert(notes.end(), arrived, arrived + count);
        } catch (const std::bad_alloc&) {
            whole = false;
        }
    };

    const int to = rankAhead(comm, places), from = rankAhead(comm, -places);
    std::copy_n(notes.begin() + kept, std::min(mine.count, firstBatch), mine.notes);
    comm.receive({from, &theirs, sizeof theirs});
    comm.send({to, &mine, sizeof mine});
    comm.wait();
    keep(theirs.notes, std::min(theirs.count, firstBatch));
    for (auto done = firstBatch; done < std::max(mine.count, theirs.count); done += laterBatch) {
        const auto due = [&](std::size_t all) {
            return std::min(all - std::min(all, done), laterBatch);
        };
        if (due(theirs.count)) comm.receive({from, batch, due(theirs.count) * sizeof(Note)});
        if (due(mine.count)) comm.send({to, &notes[kept + done], due(mine.count) * sizeof(Note)});
        comm.wait();
        keep(batch, due(theirs.count));
    }
    notes.erase(notes.begin() + kept, notes.begin() + kept + mine.count);
    return whole;
}

}  // namespace pcgbandit

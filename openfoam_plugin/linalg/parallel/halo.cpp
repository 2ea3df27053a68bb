#include "halo.hpp"

#include <tuple>

#include "router.hpp"

namespace pcgbandit {
namespace {

// Sorts the notes, and gives each sender a run as long as its counts add up to.
std::vector<Halo::Link> linksOf(std::vector<Note>& notes) {
    std::sort(notes.begin(), notes.end(), [](const Note& a, const Note& b) {
        return std::tie(a.sender, a.address) < std::tie(b.sender, b.address);
    });
    std::vector<Halo::Link> links;
    Index first = 0;
    for (const Note& note : notes) {
        if (links.empty() || links.back().peer != note.sender)
            links.push_back({note.sender, first, 0});
        links.back().count += note.count;
        first += note.count;
    }
    return links;
}

}  // namespace

// A request for each ghost finds its owner, which answers with how many of them it has.
Halo::Halo(Communicator& comm, const Partition& partition, const std::vector<Global>& ghosts)
    : comm_(&comm), firstGhost_(padded(partition.rows())), ghosts_(Index(ghosts.size())) {
    std::vector<Note> notes;
    notes.reserve(2 * ghosts.size());
    for (const Global ghost : ghosts) notes.push_back({ghost, comm.rank(), 1});
    route(comm, notes, [&](int k, Global row) { return partition.isBeyond(k, row); });
    exports_ = linksOf(notes);
    exported_.reserve(notes.size());
    for (const Note& note : notes) exported_.push_back(Index(note.address - partition.first()));
    buffer_.resize(exported_.size());

    notes.clear();
    for (const Link& link : exports_) notes.push_back({link.peer, comm.rank(), link.count});
    route(comm, notes, [&](int k, Global rank) {
        return (rank + comm.size() - comm.rank()) % comm.size() >> k;
    });
    imports_ = linksOf(notes);
}

void Halo::collect(float* x) {
    transfer(imports_, x + firstGhost_, exports_, buffer_.data());
    for (std::size_t i = 0; i < exported_.size(); ++i) x[exported_[i]] += buffer_[i];
}

void Halo::fill(std::vector<double>& x) {
    x.resize(extent());
    std::vector<double> buffer(exported_.size());
    comm_->checkpoint();
    startFill(x.data(), buffer.data()), wait();
}

}  // namespace pcgbandit

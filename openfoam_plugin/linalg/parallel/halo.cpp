#include "halo.hpp"

#include <algorithm>

namespace pcgbandit {

Partition::Partition(Communicator& comm, Index rows)
    : rank_(comm.rank()), offsets_(comm.size() + 1, 0) {
    std::vector<double> counts(comm.size(), 0);
    counts[rank_] = rows;
    comm.checkpoint();
    comm.sum(counts.data(), comm.size());
    for (int i = 0; i < comm.size(); ++i) offsets_[i + 1] = offsets_[i] + Global(counts[i]);
}

int Partition::owner(Global row) const {
    return int(std::upper_bound(offsets_.begin(), offsets_.end(), row) - offsets_.begin()) - 1;
}

namespace {

std::vector<Halo::Link> linksOf(const std::vector<Index>& counts) {
    std::vector<Halo::Link> links;
    Index first = 0;
    for (int peer = 0; peer < int(counts.size()); first += counts[peer++]) {
        if (counts[peer]) links.push_back({peer, first, counts[peer]});
    }
    return links;
}

}  // namespace

Halo::Halo(Communicator& comm, const Partition& partition, const std::vector<Global>& ghosts)
    : comm_(&comm), firstGhost_(padded(partition.rows())), ghosts_(Index(ghosts.size())) {
    std::vector<Index> wanted(comm.size(), 0), offered(comm.size());
    for (const Global ghost : ghosts) ++wanted[partition.owner(ghost)];
    comm.checkpoint();
    comm.allToAll(wanted.data(), offered.data());

    imports_ = linksOf(wanted);
    exports_ = linksOf(offered);
    std::vector<Global> asked(exports_.empty() ? 0 : exports_.back().first + exports_.back().count);
    sends_.reserve(imports_.size() + exports_.size());
    receives_.reserve(sends_.capacity());
    comm.checkpoint();
    transfer(imports_, ghosts.data(), exports_, asked.data());

    for (const Global row : asked) exported_.push_back(Index(row - partition.first()));
    buffer_.resize(exported_.size());
}

void Halo::collect(float* x) {
    transfer(imports_, x + firstGhost_, exports_, buffer_.data());
    for (std::size_t i = 0; i < exported_.size(); ++i) x[exported_[i]] += buffer_[i];
}

void Halo::fill(std::vector<double>& x) {
    x.resize(extent());
    std::vector<double> buffer(exported_.size());
    comm_->checkpoint();
    fill(x.data(), buffer.data());
}

}  // namespace pcgbandit

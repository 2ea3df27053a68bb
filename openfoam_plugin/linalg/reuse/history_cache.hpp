// The histories of one field: one for each of its solves in a time step.
#pragma once

#include <map>

#include "linalg/krylov/history.hpp"
#include "linalg/matrix/topology.hpp"

namespace pcgbandit {

class HistoryCache {
public:
    // Null for a depth of 0, or where all of them would take more than `room` bytes on a rank.
    // Collective.
    History* use(std::uint32_t slot, int depth, const Topology& topology, double room) {
        if (depth == 0) return nullptr;
        auto found = kept_.find(slot);
        if (found == kept_.end() || found->second.history.depth() != depth) {
            kept_.erase(slot);
            int depths = depth;
            for (const auto& other : kept_) depths += other.second.history.depth();
            if (2.0 * sizeof(float) * depths * topology.mostRows > room) return nullptr;
            topology.comm.collectiveTry([&] {
                kept_.emplace(slot, Kept{{topology.comm, topology.partition.rows(), depth}, 0});
            });
            found = kept_.find(slot);
        }
        found->second.lastUse = solves_;
        return &found->second.history;
    }

    // Once in each solve
    void age() {
        ++solves_;
        for (auto h = kept_.begin(); h != kept_.end();)
            h = solves_ - h->second.lastUse > idleSolves ? kept_.erase(h) : std::next(h);
    }

    void clear() { kept_.clear(); }
    std::size_t bytes() const {
        std::size_t sum = 0;
        for (const auto& kept : kept_) sum += kept.second.history.bytes();
        return sum;
    }

private:
    // More than the solves of any time step, so a history this old belongs to no corrector.
    static constexpr unsigned long idleSolves = 300;

    struct Kept {
        History history;
        unsigned long lastUse;
    };
    std::map<std::uint32_t, Kept> kept_;
    unsigned long solves_ = 0;
};

}  // namespace pcgbandit

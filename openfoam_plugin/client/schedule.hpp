// The blocks that a stream is to play, and the leader that plays when there are none.
#pragma once

#include <algorithm>
#include <deque>
#include <utility>

#include "reply.hpp"

namespace pcgbandit {

struct Schedule {
    struct Block {
        std::uint32_t ticket = 0;
        std::uint16_t arm = 0;
        long steps = 0;
        double probability = 1;
        Caps caps;
    };

    // Uses up one step.
    Block next() {
        if (blocks.empty()) return {0, leader, 0, 1, {}};
        Block block = blocks.front();
        block.steps = --blocks.front().steps;
        if (block.steps == 0) blocks.pop_front();
        return block;
    }

    // Where more blocks follow, the leader plays the rest of this one, to keep the streams in step.
    void abandon(std::uint32_t ticket) {
        if (!continues(ticket)) return;
        blocks.front() = {0, leader, blocks.front().steps, 1, {}};
        if (blocks.size() == 1) blocks.clear();
    }

    // Trials are capped by the leader's cost, so they end with it, as do its steps between them.
    void lead(std::uint16_t arm) {
        if (std::exchange(leader, arm) == arm) return;
        const auto outdated = [](const Block& block) { return !block.ticket || block.caps.any(); };
        blocks.erase(std::remove_if(blocks.begin(), blocks.end(), outdated), blocks.end());
    }

    bool continues(std::uint32_t ticket) const {
        return !blocks.empty() && blocks.front().ticket == ticket;
    }

    long queued() const {
        long steps = 0;
        for (const Block& block : blocks) steps += block.steps;
        return steps;
    }

    std::uint16_t leader = 0;
    std::deque<Block> blocks;
};

}  // namespace pcgbandit

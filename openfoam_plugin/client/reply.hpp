// A reply of the server, checked in full before any of it is used. See docs/protocol.md.
#pragma once

#include <limits>

#include "arm.hpp"
#include "wire.hpp"

namespace pcgbandit {

constexpr std::size_t maxStreams = 1024, maxArms = 4096, maxBlocks = 4096;

// What may be spent on a trial, in seconds.
struct Caps {
    static constexpr double none = std::numeric_limits<double>::infinity();
    double base = none, perDecade = 0, setUp = none;

    bool any() const { return base != none; }
};

struct Reply {
    struct Block {
        std::uint32_t ticket;
        std::string arm;
        long steps;
        double probability;
        Caps caps;
    };
    struct Plan {
        std::size_t stream;
        std::string leader;
        std::vector<Block> blocks;
    };

    // Throws Invalid. `streams` is the number declared.
    Reply(std::string_view bytes, std::size_t streams);

    std::string job, error;
    long sequence = 0;
    bool resend = false, damaged = false;
    std::vector<std::string> notes;
    std::map<std::string, Arm> arms;
    std::vector<Plan> plans;
    std::optional<double> interval;
    double spacing = Caps::none, alarm = Caps::none;
    wire::Items bandits;  // by name
    std::map<std::string, std::string> choices;
    std::optional<std::string> learner;

private:
    std::string armName(const wire::Node& node) const;
    Plan readPlan(const wire::Node& node, std::size_t streams) const;
};

}  // namespace pcgbandit

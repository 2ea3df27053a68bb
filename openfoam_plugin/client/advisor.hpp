// What the runtime asks of whoever chooses its arms. Only the master rank has one.
#pragma once

#include "journal.hpp"
#include "linalg/matrix/statistics.hpp"
#include "reply.hpp"

namespace pcgbandit {

struct StreamInfo {
    std::string region, field, entry, own;
    bool symmetric = true;
    double tolerance = 0, relTol = 0;
    Settings controls;
    // To play until the server answers, or always
    std::optional<Arm> first;
    bool pinned = false, deterministic = false, waitsOnce = false;
    // Whether a choice that was saved under other controls may come first
    bool open = true;
    std::string warmStart;

    bool ownIsSmoother() const { return own == "smoothSolver"; }
};

// What every rank needs for one time step of a stream.
struct Choice {
    Method arm, leader;
    std::uint16_t armId, leaderId;
    std::uint32_t ticket;
    double probability;
    Caps caps;
};

class Advisor {
public:
    virtual ~Advisor() = default;

    virtual void declare(const StreamInfo& info) = 0;  // streams are numbered in this order
    virtual void describe(std::size_t stream, double time, const Statistics& statistics) = 0;
    // At a stream's first solve in a time step
    virtual Choice choose(std::size_t stream, double time) = 0;
    virtual void record(const SolveRecord& record) = 0;
    virtual void finish(double time) = 0;
    // The arm that the stream plays when it tries nothing else
    virtual const std::string& leaderOf(std::size_t stream) const = 0;
};

inline std::string storeFolder(const std::string& caseFolder) {
    return caseFolder + "/postProcessing/PCGBandit";
}

}  // namespace pcgbandit

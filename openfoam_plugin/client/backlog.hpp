// The solves that the next report is to carry. The server needs the steps around a trial, a first
// set-up or a failure, and the latest ones. All others shrink to a sum for each stream.
#pragma once

#include <deque>

#include "journal.hpp"

namespace pcgbandit {

class Backlog {
public:
    void add(const SolveRecord& record);
    // Adds `solves` and `earlier` to a report, and starts afresh.
    void moveTo(wire::Items& report);

private:
    // Steps are counted for each stream, since some solve in few of the time steps.
    struct Stream {
        std::deque<SolveRecord> recent;  // kept if something happens soon
        int recentSteps = 0, stepsToKeep = 0;
        std::int32_t step = -1;
        long summedSteps = 0, arm = 0;
        double setUp = 0, seconds = 0;

        void sumOldestStep();
    };

    void keep(const SolveRecord& record);
    void keepRecent();

    std::vector<SolveRecord> records_;
    std::vector<Stream> streams_;
    std::int32_t eventfulStep_ = -1;
};

}  // namespace pcgbandit

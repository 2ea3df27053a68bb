// The solves that the next report is to carry. A long stretch in which the leaders played and
// nothing happened shrinks to a sum for each stream, because the server needs no more of it.
#pragma once

#include "journal.hpp"

namespace pcgbandit {

class Backlog {
public:
    void add(const SolveRecord& record);
    // Adds `solves` and `earlier` to a report, and starts afresh.
    void moveTo(wire::Items& report);

private:
    struct Sum {
        long steps = 0, lastStep = 0, arm = 0;
        double setUp = 0, seconds = 0;
    };

    void fold();

    std::vector<SolveRecord> records_;
    std::map<long, Sum> sums_;  // by stream
};

}  // namespace pcgbandit

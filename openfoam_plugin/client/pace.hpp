// Counts what has been solved since the last report, against the marks that the server has set for
// the next one. See docs/protocol.md.
#pragma once

#include <algorithm>
#include <utility>

#include "linalg/types.hpp"
#include "reply.hpp"
#include "solve_record.hpp"

namespace pcgbandit {

class Pace {
public:
    void reported() {
        solved_ = excess_ = 0;
        spacing_ = alarm_ = Caps::none;
    }

    void follow(const Reply& reply) {
        spacing_ = reply.spacing;
        alarm_ = reply.alarm;
    }

    // By CPU seconds, which another process on the core does not add to. A rescue has only the
    // clock.
    void add(const SolveRecord& r) {
        const bool rescued = Status(r.status) > Status::empty;
        const double seconds = rescued ? r.seconds - r.overhead : r.setUp + r.solve;
        solved_ += seconds;
        step_ += r.ticket ? 0 : seconds;
        iterating_ += r.ticket ? 0 : seconds - r.setUp;
    }

    // Ends a time step, and says whether a report is due.
    bool endStep() {
        // A cumulative sum, in which no single step counts for much
        excess_ = std::max(0.0, excess_ + std::min(std::exchange(step_, 0) / alarm_, 2.0) - 1);
        const bool collapsed = std::exchange(iterating_, 0) > collapse * alarm_;
        return collapsed || excess_ >= 3 || solved_ >= spacing_;
    }

private:
    // Times the alarm: no spike but a set-up is so large, and each such step is worth many reports.
    static constexpr double collapse = 10;

    double spacing_ = Caps::none, alarm_ = Caps::none;
    double step_ = 0, iterating_ = 0, solved_ = 0, excess_ = 0;
};

}  // namespace pcgbandit

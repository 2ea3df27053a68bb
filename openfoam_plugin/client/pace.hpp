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

    void follow(double spacing, double alarm) { spacing_ = spacing, alarm_ = alarm; }

    // By CPU seconds, which another process on the core does not add to. A rescue has only the
    // clock.
    void add(const SolveRecord& r, bool endsTrial) {
        const bool rescued = Status(r.status) > Status::empty;
        const double seconds = rescued ? r.seconds - r.overhead : r.setUp + r.solve;
        solved_ += seconds;
        (r.ticket ? step_.tried : step_.led) += seconds;
        step_.setUps += r.ticket ? 0 : r.setUp;
        step_.builds += r.flags & SolveRecord::firstSetUp ? r.setUp : 0;
        step_.endsTrial |= endsTrial;
    }

    // Ends a time step, and says whether a report is due.
    bool endStep() {
        const Step step = std::exchange(step_, {});
        // A cumulative sum, in which no single step counts for much
        excess_ = std::max(0.0, excess_ + std::min(step.led / alarm_, 2.0) - 1);
        const bool collapsed = step.led - step.setUps > collapse * alarm_;
        const bool won = step.endsTrial && step.led + step.tried - step.builds < bargain * usual_;
        if (won || !step.tried) usual_ = won ? 0 : step.led - step.setUps;
        return won || collapsed || excess_ >= 3 || solved_ >= spacing_;
    }

private:
    // Times the alarm: no spike but a set-up is so large, and each such step is worth many reports.
    static constexpr double collapse = 10;
    // Times the last step without trials: a trial that is so far ahead is not just lucky.
    static constexpr double bargain = 0.85;

    struct Step {
        double led = 0, setUps = 0;  // the leaders' seconds, and their part in set-ups
        double tried = 0, builds = 0;
        bool endsTrial = false;
    } step_;
    double spacing_ = Caps::none, alarm_ = Caps::none;
    double usual_ = 0, solved_ = 0, excess_ = 0;
};

}  // namespace pcgbandit

// When an iteration stops. It counts the iterations of one method on one solve, over all passes.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "linalg/meter.hpp"
#include "linalg/types.hpp"

namespace pcgbandit {

struct Criteria {
    // For sum |b - A x|: the larger of the two tolerances, and the absolute one
    double target = 0, absolute = 0;
    int minIterations = 0, maxIterations = 1000;
    double cap = unlimited;  // seconds on the meter, without set-ups
    // Hears the iteration's number and its estimate of the norm.
    std::function<void(int, double)> monitor;
    // Hears of the true residual after each pass. A caller with another norm then moves `target`.
    std::function<void()> measured;
};

class StoppingRule {
public:
    // A method has stalled if `stallIterations` do not halve the norm. 0 sets no such limit.
    StoppingRule(const Criteria& criteria, Meter& meter, int stallIterations)
        : criteria_(criteria),
          meter_(meter),
          stallIterations_(stallIterations),
          deadline_(criteria.cap < unlimited ? meter.seconds() + criteria.cap : unlimited) {}

    struct Pass {
        double goal;
        double noise;     // below which even minIterations asks for no more
        double patience;  // iterations
    };
    void beginPass(const Pass& pass) {
        pass_ = pass;
        passStart_ = bestAt_ = iterations_;
        best_ = norm_;
    }

    // Asked before each iteration. Nothing means to go on.
    std::optional<Status> verdict() {
        if (late_ && norm_ >= criteria_.target) return Status::capped;
        if (norm_ == 0 || (norm_ < pass_.goal && (!owesIterations() || norm_ <= pass_.noise)))
            return Status::converged;
        if (norm_ < 0.5 * best_) best_ = norm_, bestAt_ = iterations_;
        if (stagnant()) return Status::converged;
        if (iterations_ - passStart_ >= pass_.patience || outOfIterations() ||
            (stallIterations_ && iterations_ - bestAt_ > stallIterations_)) {
            return Status::stalled;
        }
        return std::nullopt;
    }

    // Whether the norm has been within the noise, and has stopped falling
    bool stagnant() const {
        return stallIterations_ && best_ <= pass_.noise && iterations_ - bestAt_ >= idleIterations;
    }

    // On this rank. An iteration shares it in a reduction that it makes anyway.
    bool late() const { return deadline_ < unlimited && meter_.seconds() > deadline_; }
    void extendDeadline(double seconds) { deadline_ += seconds; }

    void charge(double work) { meter_.charge(work); }
    void restart(double norm) { norm_ = norm, late_ = false; }
    void count(double norm, bool lateOnAnyRank) {
        norm_ = norm, late_ = lateOnAnyRank, ++iterations_;
        if (criteria_.monitor) criteria_.monitor(iterations_, norm);
    }

    // Users set minIter so that rows too small to show in the norm still move, which a guess from
    // earlier solves does not ensure.
    void lastWasGuess() { guesses_ = iterations_; }

    const Criteria& criteria() const { return criteria_; }
    double goal() const { return pass_.goal; }
    int iterations() const { return iterations_; }
    bool owesIterations() const {
        return criteria_.minIterations > 0 &&
               iterations_ < std::min(criteria_.minIterations + guesses_,
                                      std::max(criteria_.minIterations, criteria_.maxIterations));
    }
    bool outOfIterations() const { return iterations_ >= criteria_.maxIterations; }
    // The iteration's own estimate, by its recurrence
    double norm() const { return norm_; }

private:
    // Within the noise it gets only this many.
    static constexpr int idleIterations = 3;

    const Criteria& criteria_;
    Meter& meter_;
    int stallIterations_;
    bool late_ = false;
    double deadline_, norm_ = 0, best_ = 0;
    Pass pass_{};
    int iterations_ = 0, guesses_ = 0, passStart_ = 0, bestAt_ = 0;
};

}  // namespace pcgbandit

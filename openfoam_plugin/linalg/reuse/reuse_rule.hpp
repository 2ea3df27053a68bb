// When to rebuild a set-up: once the iterations lost to its age have cost as much as a rebuild.
// It counts operations, not seconds, so every rank and every repeat of a run decides alike.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

#include "linalg/krylov/refinement.hpp"

namespace pcgbandit {

class ReuseRule {
public:
    // Solves of one kind, such as the second corrector under one smoother, converge alike.
    using Kind = std::uint64_t;

    // A copied set-up has never shown how fast a fresh one would be.
    static ReuseRule forCopy() {
        ReuseRule rule;
        rule.assumedLoss_ = copyLoss;
        return rule;
    }

    bool due(double reuse) const { return lost_ >= reuse; }

    // The cost of an iteration over that of a rebuild. Finding it takes a reduction, so it is kept
    // while the set-up is applied in the same way.
    template <class Find>
    double share(std::uint32_t variant, Find find) {
        if (!share_ || share_->first != variant) share_ = {variant, find()};
        return share_->second;
    }

    // The iterations after which a single solve should stop and rebuild.
    Patience patience(Kind kind, double share) const {
        const auto known = rates_.find(kind);
        const double rate = known == rates_.end() ? slowRate : known->second.best;
        return {spareIterations + 1 / share, slowdown / rate};
    }

    void observe(Kind kind, int iterations, double decades, double share) {
        if (iterations == 0 || !(decades > 0)) return;
        Rate& rate = rates_[kind];
        rate.recent +=
            (decades / iterations - rate.recent) / std::min(++rate.count, averagedSolves);
        rate.best = rate.count <= settlingSolves && share < costlyBuild
                        ? rate.recent
                        : std::max(rate.best, rate.recent);
        // Good solves offset bad ones, so that noise alone does not force a rebuild.
        const double needed = (1 - assumedLoss_) * std::max(1.0, decades / rate.best);
        lost_ = std::max(0.0, lost_ + share * (iterations - needed));
    }

private:
    // The share of a copy's iterations that count as lost, so that a mesh that stays gets its own
    static constexpr double copyLoss = 0.25;
    // Decades in an iteration, assumed until a rate has been seen
    static constexpr double slowRate = 0.25;
    // What a solve may take beyond the best rate before it is thought lost, and not just unlucky
    static constexpr double spareIterations = 2, slowdown = 1.5;
    // Single solves are noisy, so the rate is a running mean. Where a build costs many iterations,
    // the first few solves do not set the best rate alone.
    static constexpr int averagedSolves = 8, settlingSolves = 3;
    static constexpr double costlyBuild = 0.2;

    struct Rate {  // decades in an iteration
        double recent = 0, best = 0;
        int count = 0;
    };
    std::map<Kind, Rate> rates_;
    std::optional<std::pair<std::uint32_t, double>> share_;
    double assumedLoss_ = 0;
    double lost_ = 0;  // in rebuilds
};

}  // namespace pcgbandit

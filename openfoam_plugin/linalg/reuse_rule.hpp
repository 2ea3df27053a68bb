// When to rebuild a set-up: once the iterations lost to its age have cost as much as a rebuild.
// It counts operations, not seconds, so every rank and every repeat of a run decides alike.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

namespace pcgbandit {

class ReuseRule {
public:
    // Solves of one kind, such as the second corrector under one smoother, converge alike.
    using Kind = std::uint64_t;

    // A set-up that was `inherited` has never shown how fast a fresh one would be.
    explicit ReuseRule(bool inherited = false) : assumedLoss_(inherited ? 0.25 : 0) {}

    bool due(double reuse) const { return lost_ >= reuse; }

    // The iterations after which a single solve should stop and rebuild. `share` is the cost of an
    // iteration over that of a rebuild.
    double patience(Kind kind, double decades, double share) const {
        const auto known = rates_.find(kind);
        const double rate = known == rates_.end() ? 0.25 : known->second.best;
        return 2 + 1.5 * decades / rate + 1 / share;
    }

    void observe(Kind kind, int iterations, double decades, double share) {
        if (iterations == 0 || !(decades > 0)) return;
        Rate& rate = rates_[kind];
        rate.recent += (decades / iterations - rate.recent) / std::min(++rate.count, 8);
        rate.best = rate.count <= 3 && share < 0.2 ? rate.recent : std::max(rate.best, rate.recent);
        // Good solves offset bad ones, so that noise alone does not force a rebuild.
        const double needed = (1 - assumedLoss_) * std::max(1.0, decades / rate.best);
        lost_ = std::max(0.0, lost_ + share * (iterations - needed));
    }

private:
    struct Rate {  // decades in an iteration
        double recent = 0, best = 0;
        int count = 0;
    };
    std::map<Kind, Rate> rates_;
    double assumedLoss_;
    double lost_ = 0;  // in rebuilds
};

}  // namespace pcgbandit

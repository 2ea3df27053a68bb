// Arms that have failed sit out a while, so that a run without a server does not keep paying.
#pragma once

#include <algorithm>
#include <map>
#include <optional>

#include "linalg/types.hpp"

namespace pcgbandit {

class Suspensions {
public:
    // How the arm last failed, if it still sits out at this solve and on this topology
    std::optional<Status> find(std::uint16_t arm, long solve, long topology) const {
        const auto known = arms_.find(arm);
        if (known == arms_.end()) return std::nullopt;
        const Suspension& s = known->second;
        const bool out = s.status >= Status::memory ? s.topology == topology : solve < s.until;
        return out ? std::optional(s.status) : std::nullopt;
    }

    // Each failure in a row doubles the wait. An arm that did not fit waits for another topology.
    void note(std::uint16_t arm, Status status, long solve, long topology) {
        if (status <= Status::capped) return void(arms_.erase(arm));
        Suspension& s = arms_[arm];
        s = {status, s.failures + 1, solve + (1L << std::min(s.failures, mostDoublings)), topology};
    }

private:
    static constexpr long mostDoublings = 10;  // so that an arm that has recovered is found again

    struct Suspension {
        Status status;
        long failures, until, topology;
    };
    std::map<std::uint16_t, Suspension> arms_;
};

}  // namespace pcgbandit

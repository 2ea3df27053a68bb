// Which solves of a long run are stored, and the sums of those that are not. See docs/formats.md.
#pragma once

#include <array>
#include <map>
#include <random>
#include <vector>

#include "solve_record.hpp"

namespace pcgbandit {

class Sampler {
public:
    // stream, arm, solves, unfinished, iterations, setup, seconds, overhead
    using Sums = std::array<double, 8>;

    // If not, the record is added to the sums.
    bool keeps(const SolveRecord& r) {
        if (++seen_ <= wholeSolves) return true;
        auto& [seen, sums] = pairs_[{r.stream, r.arm}];
        if (++seen <= wholeTrial || std::uniform_int_distribution<long>(1, seen_)(random_) <= rate)
            return true;
        sums = {double(r.stream),
                double(r.arm),
                sums[2] + 1,
                sums[3] + (Status(r.status) > Status::empty),
                sums[4] + r.iterations,
                sums[5] + r.setUp,
                sums[6] + r.seconds,
                sums[7] + r.overhead};
        return false;
    }

    long seen() const { return seen_; }

    std::vector<Sums> leftOut() const {
        std::vector<Sums> rows;
        for (const auto& pair : pairs_) {
            if (pair.second.sums[2]) rows.push_back(pair.second.sums);
        }
        return rows;
    }

private:
    static constexpr long wholeSolves = 200000;  // 12.8 MB, and more than most runs have
    static constexpr long wholeTrial = 8;        // more of each stream and arm, so that trials show
    static constexpr long rate = 10000;  // solve n has the chance rate / n: enough for a chart

    struct Pair {
        long seen = 0;
        Sums sums{};
    };
    std::map<std::pair<int, int>, Pair> pairs_;
    long seen_ = 0;
    std::mt19937_64 random_;
};

}  // namespace pcgbandit

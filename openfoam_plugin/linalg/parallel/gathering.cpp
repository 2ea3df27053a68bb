#include "gathering.hpp"

#include <algorithm>

namespace pcgbandit {
namespace {

// Merging only pairs of ranks leaves each as many neighbours, so a stage merges at least four.
constexpr int leastDoublings = 2;
// A level on one rank needs no exchanges. One on several still does, which pays for fewer rows.
constexpr double sharedLevel = 0.25;
Communicator serial;  // it has no state

}  // namespace

Communicator& Gathering::comm() const { return doublings_ < doublings(comm_) ? comm_ : serial; }

std::optional<Partition> Gathering::next(const Partition& level, double mostRows) {
    if (!comm().parallel()) return std::nullopt;
    const int all = doublings(comm_);
    const auto rowsAfter = [&](int k) {
        const bool leads = comm_.rank() % (Global(1) << k) == 0;
        return leads ? std::min(level.span(k), level.total() - level.first()) : 0;
    };
    double busiest[32];
    for (int k = 0; k <= all; ++k) busiest[k] = double(rowsAfter(k));
    comm_.checkpoint();
    comm_.max(busiest, all + 1);

    int k = all;
    while (k > doublings_ && busiest[k] > (k < all ? sharedLevel : 1) * mostRows) --k;
    if (k < std::min(all, doublings_ + leastDoublings)) return std::nullopt;
    return Partition(comm_, Index(rowsAfter(doublings_ = k)));
}

}  // namespace pcgbandit

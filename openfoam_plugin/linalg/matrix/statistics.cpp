#include "statistics.hpp"

#include <algorithm>
#include <cmath>

namespace pcgbandit {

Statistics describe(Communicator& comm, const System& s) {
    std::vector<double> others, strongest;
    std::vector<Index> reach;
    bool foreign = false;
    comm.collectiveTry([&] {
        others.resize(s.rows);
        strongest.resize(s.rows);
        reach.resize(s.rows);
        foreign = !s.interfaces->rows(true).empty();
    });
    s.interfaces->addRowSums(others.data(), false);
    for (double& sum : others) sum = std::abs(sum);
    const auto note = [&](Index i, double value) {
        others[i] += std::abs(value);
        strongest[i] = std::max(strongest[i], std::abs(value));
    };
    for (Index f = 0; f < s.faces; ++f) {
        note(s.owner[f], s.upper[f]);
        note(s.neighbour[f], s.lower[f]);
        reach[s.neighbour[f]] = std::max(reach[s.neighbour[f]], s.neighbour[f] - s.owner[f]);
    }

    double sums[] = {double(s.rows), s.rows + 2.0 * s.faces, 0, 0, 0, 0, 0, 0};
    double extremes[] = {0, -1e300, s.rows ? -double(s.rows) : -1e300, double(foreign)};
    for (Index i = 0; i < s.rows; ++i) {
        const double diagonal = std::abs(s.diagonal[i]);
        sums[2] += reach[i];
        // A row with no coupling, as in an overset hole, says nothing of the rest.
        sums[5] += others[i] > 0;
        sums[6] += others[i];
        sums[7] += others[i] > 0 ? diagonal : 0;
        sums[3] += diagonal > 0 && others[i] > 0 ? 1 - others[i] / diagonal : 0;
        sums[4] += others[i] > 0 ? strongest[i] / others[i] : 0;
        extremes[0] = std::max(extremes[0], diagonal);
        if (diagonal > 0) extremes[1] = std::max(extremes[1], -diagonal);
    }
    comm.sum(sums, 8);
    comm.max(extremes, 4);
    const double rows = sums[0];
    const auto finite = [](double x) { return std::isfinite(x) ? x : 0; };
    // The plain mean would be misled by poor conductors, and the weighted one by penalty rows.
    const double dominance =
        sums[5] > 0 ? std::min(finite(sums[3] / sums[5]), finite(1 - sums[6] / sums[7])) : 1;
    return {
        Global(rows),           Global(sums[1]), Global(std::min(rows, -extremes[2])),
        finite(sums[2] / rows), dominance,       std::max(1.0, finite(extremes[0] / -extremes[1])),
        finite(sums[4] / rows), extremes[3] > 0};
}

}  // namespace pcgbandit

// The reductions and broadcasts that stand in for those of an older OpenFOAM.
#include "linalg/parallel/collectives.hpp"

#include <cmath>

#include "check.hpp"
#include "ranks.hpp"

using namespace testing;

GROUP(collectivesOfMessages) {
    for (const int size : {1, 2, 3, 5, 6, 8, 13}) {
        for (const int n : {1, 3, 2500}) {
            std::vector<std::vector<double>> sums(size);
            onRanks(size, [&](ThreadCommunicator& comm) {
                std::vector<double>& x = sums[comm.rank()];
                for (int i = 0; i < n; ++i) x.push_back(0.1 * (comm.rank() + 1) * (i + 1));
                std::vector<double> most = x, first = x;
                by_messages::allReduce(comm, 0, x.data(), n, std::plus<>());
                by_messages::allReduce(comm, 0, most.data(), n,
                                       [](double a, double b) { return std::max(a, b); });
                by_messages::broadcastBytes(comm, 0, first.data(), n * sizeof(double));
                for (int i = 0; i < n; ++i) {
                    const double exact = 0.05 * size * (size + 1) * (i + 1);
                    CHECK(std::abs(x[i] / exact - 1) < 1e-14 && most[i] == 0.1 * size * (i + 1) &&
                              first[i] == 0.1 * (i + 1),
                          "value %d on %d ranks", i, size);
                }
            });
            CHECK(std::count(sums.begin(), sums.end(), sums[0]) == size, "on %d ranks", size);
        }
    }
}

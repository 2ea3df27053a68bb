// Collectives out of messages, for a host that offers none on arrays. They allocate nothing, and
// end whatever messages were under way.
#pragma once

#include <algorithm>

#include "communicator.hpp"

namespace pcgbandit::by_messages {

// By recursive doubling. Every rank gets the same bits. `HostComm` is what the host's own would
// need.
template <class HostComm, class Operation>
void allReduce(Communicator& comm, HostComm, double* values, int count, Operation operation) {
    constexpr int piece = 1024;
    const int rank = comm.rank(), size = comm.size();
    int paired = 1;  // The ranks from here on have one of those below it stand in for them.
    while (2 * paired <= size) paired *= 2;
    for (double* x = values; x < values + count; x += piece) {
        const int n = int(std::min<std::ptrdiff_t>(piece, values + count - x));
        const std::size_t bytes = n * sizeof(double);
        const auto combineWith = [&](int peer) {
            double theirs[piece];
            comm.receive({peer, theirs, bytes});
            if (peer < paired) comm.send({peer, x, bytes});
            comm.wait();
            for (int i = 0; i < n; ++i)
                x[i] = peer < rank ? operation(theirs[i], x[i]) : operation(x[i], theirs[i]);
        };
        if (rank >= paired) {
            comm.send({rank - paired, x, bytes}), comm.wait();
            comm.receive({rank - paired, x, bytes}), comm.wait();
            continue;
        }
        const bool standsIn = rank + paired < size;
        if (standsIn) combineWith(rank + paired);
        for (int bit = 1; bit < paired; bit *= 2) combineWith(rank ^ bit);
        if (standsIn) comm.send({rank + paired, x, bytes}), comm.wait();
    }
}

// From rank 0, along a binomial tree
template <class HostComm>
void broadcastBytes(Communicator& comm, HostComm, void* data, std::size_t bytes) {
    const int rank = comm.rank();
    for (int have = 1; have < comm.size(); have *= 2) {
        if (rank < have && rank + have < comm.size()) comm.send({rank + have, data, bytes});
        if (rank >= have && rank < 2 * have) comm.receive({rank - have, data, bytes}), comm.wait();
    }
    comm.wait();
}

}  // namespace pcgbandit::by_messages

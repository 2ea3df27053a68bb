// The process's heap, which we share with the host.
#pragma once

#include <functional>

namespace pcgbandit {

// By default glibc returns the host's temporary fields to the system whenever they lie at the top
// of the heap, and faults them in again at the next step. The same goes for our work vectors.
void keepHeap();

// While it lives, a `new` that fails on this thread first calls `giveBack`, and tries again if that
// returns true. So our caches never cost the host an allocation.
class GiveBackOnDemand {
public:
    explicit GiveBackOnDemand(std::function<bool()> giveBack);
    ~GiveBackOnDemand();
    GiveBackOnDemand(const GiveBackOnDemand&) = delete;
};

// While it lives, a `new` that fails throws, where OpenFOAM's handler would end the job.
class AllocationsThrow {
public:
    // Nothing is given back while our own code is using it.
    explicit AllocationsThrow(bool mayGiveBack);
    ~AllocationsThrow();
    AllocationsThrow(const AllocationsThrow&) = delete;

private:
    bool threw_, gaveBack_;
};

}  // namespace pcgbandit

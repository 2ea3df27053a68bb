// A preconditioner that owns its data, and so can serve later solves.
#pragma once

#include "system.hpp"

namespace pcgbandit {

// The matrix to build from: `scale` times the system's, which makes the mean diagonal entry 1.
struct Snapshot {
    const System& system;
    const Partition& partition;
    // The fixed couplings, and for methods that are global also the known foreign ones
    const Couplings& couplings;
    double scale;

    Csr assemble() const { return pcgbandit::assemble(system, partition, couplings, scale); }
};

struct Allowance {
    std::size_t bytes;
    double seconds;
};

class SetUp {
public:
    virtual ~SetUp() = default;
    // Called inside Communicator::together, and again for each rebuild on the same topology.
    virtual void build(const Snapshot& matrix, const Allowance& allowance) = 0;
    // Adjusts cheaply to a matrix that has changed since. Collective, and allocates nothing.
    virtual void follow() {}
    virtual std::size_t bytes() const = 0;
    // Nominal nanoseconds for a rebuild on this rank
    double buildWork() const { return buildWork_; }

protected:
    double buildWork_ = 0;
};

}  // namespace pcgbandit

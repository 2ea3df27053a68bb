// A preconditioner owns its set-up, and so can serve later solves.
#pragma once

#include "linalg/matrix/system.hpp"

namespace pcgbandit {

class Method;

// The matrix to build from: `scale` times the system's, which makes the diagonal positive.
struct Snapshot {
    const System& system;
    const Partition& partition;
    // The fixed couplings, and for methods that are global also the known foreign ones
    const Couplings& couplings;
    double scale;

    Csr assemble() const { return pcgbandit::assemble(system, partition, couplings, scale); }
};

// What a set-up may take. One that will pass either limit throws a Failure as soon as it knows.
struct Allowance {
    std::size_t bytes;
    double seconds;

    void check(double bytesNeeded, double nominalNanoseconds) const {
        if (bytesNeeded > double(bytes)) throw Failure{Status::memory};
        if (1e-9 * nominalNanoseconds > seconds) throw Failure{Status::refused};
    }
};

class Preconditioner {
public:
    virtual ~Preconditioner() = default;
    // Called inside Communicator::collectiveTry, and again for each rebuild on the same topology.
    virtual void build(const Snapshot& matrix, const Allowance& allowance) = 0;
    // Whether the set-up of another field, of the same type, would serve this one. Collective.
    virtual bool canCopy(const Preconditioner&) const { return false; }
    virtual void copy(const Preconditioner&) {}
    // Adjusts cheaply to a matrix that has changed since. Collective, and allocates nothing.
    virtual void rescale() {}
    // Takes the options that do not shape the set-up, before each solve.
    virtual void configure(const Method&) {}
    virtual std::size_t bytes() const = 0;
    // Nominal nanoseconds for a rebuild on this rank
    double buildWork() const { return buildWork_; }

protected:
    double buildWork_ = 0;
};

template <class T>
class PreconditionerIn : public Preconditioner, public LinearMap<T> {};
using SinglePreconditioner = PreconditionerIn<float>;
using DoublePreconditioner = PreconditionerIn<double>;

}  // namespace pcgbandit

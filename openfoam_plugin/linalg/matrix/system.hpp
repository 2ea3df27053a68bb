// A linear system as the caller holds it: faces in owner order, and coupled interfaces.
#pragma once

#include "csr.hpp"

namespace pcgbandit {

// Matrix entries across interfaces, by local row and global column.
struct Couplings {
    std::vector<Index> row;
    std::vector<Global> column;
    std::vector<double> value;

    void add(Index i, Global j, double a) {
        row.push_back(i), column.push_back(j), value.push_back(a);
    }
};

// A *fixed* interface (processor, cyclic) joins pairs of cells, and becomes part of our matrices. A
// *foreign* one (AMI, a transform, anything unknown) is applied by the caller's own code.
class Interfaces {
public:
    virtual ~Interfaces() = default;
    // y += C x, across all interfaces or the foreign ones. Collective. If x is the solution itself,
    // jumps are included.
    virtual void add(const double* x, double* y, bool foreignOnly) = 0;
    // Adds each row's interface coefficients to `sums`.
    virtual void addRowSums(double* sums, bool foreignOnly) const = 0;
    // The rows next to an interface, in order and without repeats
    virtual std::vector<Index> rows(bool foreignOnly) const = 0;
    // The fixed couplings. Collective.
    virtual Couplings fixed(const Partition& partition) = 0;
    virtual Index fixedCount() const = 0;
    // Today's values of those couplings.
    virtual void fixedValues(double* values) const = 0;
    // As much of the foreign couplings as is known. Collective.
    virtual Couplings foreign(const Partition& partition) = 0;
    virtual std::uint64_t topologyFingerprint() const = 0;
    virtual std::uint64_t valueFingerprint() const = 0;
};

struct System {
    Index rows, faces;
    const Index *owner, *neighbour;
    const double *diagonal, *upper, *lower;
    Interfaces* interfaces;
    const double* source;
    double* solution;

    bool symmetric() const { return lower == upper; }
};

// y = A x, in the order of operations of OpenFOAM's Amul. Collective. Given a `scratch` of twice
// the rows, it sums each row on the way, interfaces included, into the second half of that.
void multiply(const System& system, const double* x, double* y, double* scratch = nullptr);

// `scale` times the matrix, with the diagonal first in each row.
Csr assemble(const System& system, const Partition& partition, const Couplings& couplings,
             double scale);

// Its off-diagonal part, where the values count from 1: the upper faces, the couplings, and then
// the lower faces if `asymmetric`.
IndexCsr assemblePattern(const System& system, const Partition& partition,
                         const Couplings& couplings, bool asymmetric);

}  // namespace pcgbandit

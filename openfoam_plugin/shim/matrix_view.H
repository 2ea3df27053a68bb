// An OpenFOAM matrix and its coupled interfaces, as the linear algebra wants to see them.
#pragma once

#include "lduMatrix.H"

#include "linalg/matrix/system.hpp"
#include "pstream_communicator.H"

namespace pcgbandit {

static_assert(sizeof(Foam::solveScalar) == sizeof(double),
              "PCGBandit needs an OpenFOAM that solves in double precision: DP or SPDP");

// A field over memory that it does not own, for OpenFOAM's functions that insist on one.
struct FieldAlias : Foam::solveScalarField {
    FieldAlias(const double* data, Foam::label size) {
        base().shallowCopy(const_cast<double*>(data), size);
    }
    ~FieldAlias() { base().shallowCopy(nullptr); }
    Foam::UList<double>& base() { return *this; }
};

class MatrixView : public Interfaces {
public:
    // For a preconditioner, all but the matrix may be empty.
    MatrixView(const Foam::lduMatrix& matrix,
               const Foam::FieldField<Foam::Field, Foam::scalar>& coefficients,
               const Foam::lduInterfaceFieldPtrsList& fields, Foam::solveScalarField& psi,
               const Foam::solveScalarField& source, Foam::direction component);
    MatrixView(const MatrixView&) = delete;

    const System& system() const { return system_; }

    void add(const double* x, double* y, bool foreignOnly) override;
    void addRowSums(double* sums, bool foreignOnly) const override;
    std::vector<Index> rows(bool foreignOnly) const override;
    Couplings fixed(const Partition& partition) override;
    Index fixedCount() const override;
    void fixedValues(double* values) const override;
    Couplings foreign(const Partition& partition) override;
    std::uint64_t topologyFingerprint() const override;
    std::uint64_t valueFingerprint() const override;

private:
    using Patches = std::vector<Foam::label>;

    const Foam::labelUList& rowsOf(Foam::label patch) const {
        return matrix_.lduAddr().patchAddr(patch);
    }
    const Foam::scalarField& coefficientsOf(Foam::label patch) const {
        return coefficients_[patch];
    }
    Couplings pairs(const Patches& patches, const Partition& partition) const;
    void addAmi(Foam::label patch, const Partition& partition, Couplings& couplings) const;

    const Foam::lduMatrix& matrix_;
    const Foam::FieldField<Foam::Field, Foam::scalar>& coefficients_;
    const Foam::lduInterfaceFieldPtrsList& fields_;
    const Foam::solveScalarField& psi_;
    Foam::direction component_;
    Patches all_, fixed_, foreign_;
    Foam::lduInterfaceFieldPtrsList foreignFields_;
    // Copies, in builds with other labels or scalars than ours
    std::vector<Index> owner_, neighbour_;
    std::vector<double> diagonal_, upper_, lower_;
    System system_;
};

}  // namespace pcgbandit

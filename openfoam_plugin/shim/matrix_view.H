// An OpenFOAM matrix and its coupled interfaces, as the linear algebra wants to see them.
#pragma once

#include "lduMatrix.H"

#include "linalg/matrix/patched_system.hpp"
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

class MatrixView : public PatchedSystem {
public:
    // For a preconditioner, all but the matrix may be empty.
    MatrixView(const Foam::lduMatrix& matrix,
               const Foam::FieldField<Foam::Field, Foam::scalar>& coefficients,
               const Foam::lduInterfaceFieldPtrsList& fields, Foam::solveScalarField& psi,
               const Foam::solveScalarField& source, Foam::direction component);

    void add(const double* x, double* y, bool foreignOnly) override;
    Couplings fixed(const Partition& partition) override { return pairs(false, partition); }
    Couplings foreign(const Partition& partition) override;

private:
    // Of the fixed patches, or of the foreign ones that also join cells in pairs
    Couplings pairs(bool foreign, const Partition& partition) const;
    void addAmi(const Patch& patch, const Partition& partition, Couplings& couplings) const;

    const Foam::lduMatrix& matrix_;
    const Foam::FieldField<Foam::Field, Foam::scalar>& coefficients_;
    const Foam::lduInterfaceFieldPtrsList& fields_;
    const Foam::solveScalarField& psi_;
    Foam::lduInterfaceFieldPtrsList foreignFields_;
};

}  // namespace pcgbandit

// An OpenFOAM matrix and its coupled interfaces, as the linear algebra wants to see them.
#pragma once

#include "linalg/matrix/patched_system.hpp"
#include "pstream_communicator.H"

namespace pcgbandit {

static_assert(sizeof(solveScalar) == sizeof(double),
              "PCGBandit needs an OpenFOAM that solves in double precision: DP or SPDP");

// A field over memory that it does not own, for OpenFOAM's functions that insist on one.
struct FieldAlias : solveScalarField {
    FieldAlias(const double* data, Foam::label size) { alias(const_cast<double*>(data), size); }
    ~FieldAlias() { alias(nullptr, 0); }
    void alias(double* data, Foam::label size) {
        static_cast<Foam::UList<double>&>(*this).shallowCopy(Foam::UList<double>(data, size));
    }
};

class MatrixView : public PatchedSystem {
public:
    // For a preconditioner, all but the matrix may be empty.
    MatrixView(const Foam::lduMatrix& matrix,
               const Foam::FieldField<Foam::Field, Foam::scalar>& coefficients,
               const Foam::lduInterfaceFieldPtrsList& fields, solveScalarField& psi,
               const solveScalarField& source, Foam::direction component);

    void add(const double* x, double* y, bool foreignOnly) override;
    Couplings fixed(const Partition& partition) override { return pairs(false, partition); }
    Couplings foreign(const Partition& partition) override;

private:
    // Of the fixed patches, or of the foreign ones that also join cells in pairs
    Couplings pairs(bool foreign, const Partition& partition) const;

    const Foam::lduMatrix& matrix_;
    const Foam::FieldField<Foam::Field, Foam::scalar>& coefficients_;
    const Foam::lduInterfaceFieldPtrsList& fields_;
    const solveScalarField& psi_;
    Foam::lduInterfaceFieldPtrsList foreignFields_;
};

}  // namespace pcgbandit

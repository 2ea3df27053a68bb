// openfoam.org, from 11 on. Its headers name no release, so the build defines PCGBANDIT_RELEASE.
#pragma once

#include "DemandDrivenMeshObject.H"

namespace pcgbandit {

// It solves in the precision of its fields.
using solveScalar = Foam::scalar;
using solveScalarField = Foam::scalarField;
template <class, class, class Field = Foam::scalarField>
struct PrecisionAdaptor {
    PrecisionAdaptor(Field& field) : field_(field) {}
    Field& ref() const { return field_; }
    Field& operator()() const { return field_; }
    Field& field_;
};
template <class To, class From>
using ConstPrecisionAdaptor = PrecisionAdaptor<To, From, const Foam::scalarField>;

#if PCGBANDIT_RELEASE >= 12
template <class T>
using MeshCache = Foam::DemandDrivenMeshObject<Foam::lduMesh, Foam::DeletableMeshObject, T>;
constexpr auto neighbourOf = [](const auto& side) { return side.nbrPatchIndex(); };
#else
template <class T>
using MeshCache = Foam::DemandDrivenMeshObject<Foam::lduMesh, Foam::GeometricMeshObject, T>;
constexpr auto neighbourOf = [](const auto& side) { return side.nbrPatchID(); };
#endif
constexpr auto scalarSolveOf = &Foam::lduMatrix::solver::solve;
constexpr auto scalarSmoothOf = &Foam::lduMatrix::smoother::smooth;
constexpr auto isText = &Foam::token::isAnyString;
constexpr auto textOf = &Foam::token::anyStringToken;
constexpr auto transforms = [](const auto& field) { return field.transforms(); };

struct SolverBase : Foam::lduMatrix::solver {
    using solver::solver;
    bool verbose() const { return false; }
    bool normalised() const { return true; }
};

using by_messages::allReduce, by_messages::broadcastBytes;

inline const Foam::objectRegistry* registryOf(const Foam::lduMatrix& matrix) {
    return dynamic_cast<const Foam::objectRegistry*>(&matrix.mesh());
}
inline bool setThrowing(Foam::error& error, bool on) {
    struct Flag : Foam::error {  // which has no getter
        static bool& of(Foam::error& e) { return e.*&Flag::throwExceptions_; }
    };
    return std::exchange(Flag::of(error), on);
}
inline const Foam::entry* entryIn(const Foam::dictionary& dict, const char* key, bool up = false) {
    return dict.lookupEntryPtr(key, up, false);
}

template <class... Arguments>
void addInterfaces(const Foam::lduMatrix& matrix, Arguments&... arguments) {
    matrix.initMatrixInterfaces(arguments...);
    matrix.updateMatrixInterfaces(arguments...);
}

// It has no residual fields, and no AMI: a non-conformal coupling is a cyclic patch.
constexpr auto wantsResidualFields = [](const auto&...) { return false; };
constexpr auto setResidualField = [](const auto&...) {};
constexpr auto eachAmiWeight = [](const auto&...) {};

}  // namespace pcgbandit

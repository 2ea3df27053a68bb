// openfoam.com, from v2112 on
#pragma once

#include "MeshObject.H"
#include "PrecisionAdaptor.H"

namespace Foam {
class cyclicAMILduInterface;
}

namespace pcgbandit {

using Foam::solveScalar, Foam::solveScalarField;
template <class T>
using MeshCache = Foam::MeshObject<Foam::lduMesh, Foam::GeometricMeshObject, T>;
constexpr auto scalarSolveOf = &Foam::lduMatrix::solver::scalarSolve;
constexpr auto scalarSmoothOf = &Foam::lduMatrix::smoother::scalarSmooth;
constexpr auto isText = &Foam::token::isStringType;
constexpr auto textOf = &Foam::token::stringToken;
constexpr auto transforms = [](const auto& field) { return field.doTransform(); };
constexpr auto neighbourOf = [](const auto& side) { return side.neighbPatchID(); };

struct SolverBase : Foam::lduMatrix::solver {
    using solver::solver;
    bool verbose() const { return log_ >= 2; }
#if OPENFOAM >= 2212
    bool normalised() const { return normType_ != Foam::lduMatrix::normTypes::NO_NORM; }
#else
    bool normalised() const { return true; }
#endif
};

#if OPENFOAM >= 2212
template <class Operation>
void allReduce(Communicator&, Foam::label comm, double* x, int n, Operation operation) {
    Foam::reduce(x, n, operation, Foam::UPstream::msgType(), comm);
}
inline void broadcastBytes(Communicator&, Foam::label comm, void* data, std::size_t bytes) {
    Foam::UPstream::broadcast(static_cast<char*>(data), bytes, comm);
}
#else
using by_messages::allReduce, by_messages::broadcastBytes;
#endif

inline const Foam::objectRegistry* registryOf(const Foam::lduMatrix& matrix) {
    return matrix.mesh().hasDb() ? &matrix.mesh().thisDb() : nullptr;
}
inline bool setThrowing(Foam::error& error, bool on) { return error.throwing(on); }
inline const Foam::entry* entryIn(const Foam::dictionary& dict, const char* key, bool up = false) {
    return dict.findEntry(key, up ? Foam::keyType::LITERAL_RECURSIVE : Foam::keyType::LITERAL);
}

inline bool wantsResidualFields(const Foam::objectRegistry& mesh, const Foam::word& field) {
    return mesh.found(Foam::IOobject::scopedName("initialResidual", field)) ||
           mesh.found(Foam::IOobject::scopedName("residual", field));
}
inline void setResidualField(const Foam::lduMatrix::solver& host, const Foam::solveScalarField& r,
                             bool first) {
    const Foam::ConstPrecisionAdaptor<Foam::scalar, Foam::solveScalar> narrow(r);
    host.matrix().setResidualField(narrow(), host.fieldName(), first);
}

template <class... Arguments>
void addInterfaces(const Foam::lduMatrix& matrix, Arguments&... arguments) {
    const Foam::label firstRequest = Foam::UPstream::nRequests();
    matrix.initMatrixInterfaces(true, arguments...);
    matrix.updateMatrixInterfaces(true, arguments..., firstRequest);
}

// If patch `id` is an AMI, calls add(face, column, weight). `first` is this rank's first row.
template <class Add, class Side = Foam::cyclicAMILduInterface>
void eachAmiWeight(const Foam::lduInterface& patch, const Foam::lduAddressing& rows, int id,
                   Foam::label first, Add add) {
    const auto* side = dynamic_cast<const Side*>(&patch);
    if (!side) return;
    const bool owner = side->owner();
    const auto& ami = owner ? side->AMI() : side->neighbPatch().AMI();
#if OPENFOAM >= 2506  // A rank with no face of either side has no communicator, and no map.
    if (ami.distributed() && ami.comm() == -1) return;
#endif
    const auto& slots = owner ? ami.srcAddress() : ami.tgtAddress();
    const auto& weights = owner ? ami.srcWeights() : ami.tgtWeights();
    const auto& covered = owner ? ami.srcWeightsSum() : ami.tgtWeightsSum();
    Foam::labelList across(rows.patchAddr(side->neighbPatchID()));
    for (Foam::label& row : across) row += first;
    if (ami.distributed()) (owner ? ami.tgtMap() : ami.srcMap()).distribute(across);

    for (Index f = 0; slots.size() == rows.patchAddr(id).size() && f < slots.size(); ++f) {
        const bool low = ami.applyLowWeightCorrection() && covered[f] < ami.lowWeightCorrection();
        if (low) add(f, first + rows.patchAddr(id)[f], 1);
        for (Index k = 0; !low && k < slots[f].size(); ++k) {
            if (slots[f][k] < across.size()) add(f, across[slots[f][k]], weights[f][k]);
        }
    }
}

}  // namespace pcgbandit

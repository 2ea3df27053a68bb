#include "gamg.H"

#include <list>
#include <set>

#include "cyclicLduInterface.H"
#include "polyMesh.H"
#include "processorLduInterface.H"

#include "linalg/fault.hpp"
#include "pstream_communicator.H"

using namespace Foam;

namespace pcgbandit {

// Rough bytes for each row: of an agglomeration, and of all that GAMG allocates for a solve
constexpr double agglomerationBytes = 100, gamgBytes = 300;
// Idle agglomerations may take this many bytes, and two are kept unless the user's limit is lower.
constexpr double shelfBytes = 128 << 20, mostShelved = 8;
// A dense factorisation of more rows would take minutes, and no cap can stop it.
constexpr label mostDenseRows = 2000;

// The arms' agglomerations, by their settings. OpenFOAM deletes this when the topology changes.
struct Shelf : MeshObject<polyMesh, TopologicalMeshObject, Shelf> {
    TypeNameNoDebug("PCGBanditAgglomerations");
    explicit Shelf(const polyMesh& mesh)
        : MeshObject<polyMesh, TopologicalMeshObject, Shelf>(mesh) {
        all.insert(this);
    }
    ~Shelf() override { all.erase(this); }

    inline static std::set<const Shelf*> all;
    mutable std::list<std::pair<std::string, std::unique_ptr<GAMGAgglomeration>>>
        kept;  // most recently used first
};
defineTypeName(Shelf);

bool dropAgglomerations() {
    bool any = false;
    for (const Shelf* shelf : Shelf::all) any |= !std::exchange(shelf->kept, {}).empty();
    return any;
}

// GAMG does not follow the addressing that overset and implicit coupling swap in.
// Its direct solver knows only processor and cyclic interfaces, and aborts on others.
static const polyMesh* plainMesh(const lduMatrix::solver& host, bool direct = false) {
    const auto* mesh = isA<polyMesh>(host.matrix().mesh());
    bool plain = mesh && host.matrix().upper().size() == mesh->nInternalFaces();
    forAll(host.interfaces(), patch) {
        if (!host.interfaces().set(patch)) continue;
        const lduInterface& side = host.interfaces()[patch].interface();
        plain &= direct ? isA<processorLduInterface>(side) || isA<cyclicLduInterface>(side)
                        : side.type() != "overset";
    }
    return returnReduceAnd(plain, host.matrix().mesh().comm()) ? mesh : nullptr;
}

bool mayHaveBeenGamg(const lduMatrix::solver& host, const dictionary& entry) {
    const lduMesh& mesh = host.matrix().mesh();
    if (!mesh.hasDb()) return false;
    if (entry.found("agglomerator") || entry.found("nCellsInCoarsestLevel")) return true;
    const label mostRows =
        returnReduce(host.matrix().diag().size(), maxOp<label>(), UPstream::msgType(), mesh.comm());
    return plainMesh(host) && (mostRows > 100 * UPstream::nProcs(mesh.comm()) ||
                               GAMGAgglomeration::New(host.matrix(), entry).size() > 0);
}

AgglomerationScope::AgglomerationScope(const lduMatrix::solver& host, const dictionary& settings,
                                       double memoryLimit)
    : ldu_(host.matrix().mesh()) {
    PstreamCommunicator comm(ldu_.comm());
    const label coarsest = settings.getOrDefault<label>("nCellsInCoarsestLevel", 10);
    const bool direct = settings.getOrDefault("directSolveCoarsest", false);
    const polyMesh* mesh = plainMesh(host, direct);
    if (!mesh || (direct && coarsest > mostDenseRows / comm.size())) throw Failure{Status::refused};
    // Ranks cannot agree on a failure inside OpenFOAM's code, so ask for its memory first.
    const double rows = comm.largest(mesh->nCells()), bytes = agglomerationBytes * rows;
    comm.collectiveTry([&] {
        Fault(comm).inSetUp();
        if (gamgBytes * rows > memoryLimit) throw Failure{Status::memory};
        if (comm.parallel()) ::operator delete(::operator new(gamgBytes * mesh->nCells()));
    });
    room_ =
        std::min(std::min(memoryLimit / 2, std::max(shelfBytes, 2 * bytes)) / bytes, mostShelved);
    shelf_ = &Shelf::New(*mesh);
    // Off the registry, an agglomeration would not hear of the mesh's motion.
    if (mesh->changing()) shelf_->kept.clear();
    key_ = settings.getOrDefault<word>("agglomerator", "faceAreaPair") + ' ' + name(coarsest) +
           ' ' + name(settings.getOrDefault<label>("mergeLevels", 1));
    users_ = GAMGAgglomeration::Release(ldu_, true);
    for (auto& [key, kept] : shelf_->kept) {
        if (key == key_) GAMGAgglomeration::Store(std::move(kept));
    }
    shelf_->kept.remove_if([&](const auto& item) { return item.first == key_; });
    if (mesh->changing() || !settings.get<label>("keepAgglomeration")) key_.clear();
}

AgglomerationScope::~AgglomerationScope() {
    std::unique_ptr<GAMGAgglomeration> ours = GAMGAgglomeration::Release(ldu_, true);
    if (ours && !key_.empty()) shelf_->kept.emplace_front(key_, std::move(ours));
    if (shelf_->kept.size() > room_) shelf_->kept.resize(room_);
    ours.reset();
    GAMGAgglomeration::Store(std::move(users_));
}

}  // namespace pcgbandit

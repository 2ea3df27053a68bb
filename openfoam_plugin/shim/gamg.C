#include "gamg.H"

#include <list>
#include <set>

#include "Switch.H"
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

// The arms' agglomerations, by their settings. OpenFOAM deletes this when the mesh changes.
struct Shelf : MeshCache<Shelf> {
    TypeNameNoDebug("PCGBanditAgglomerations");
    explicit Shelf(const lduMesh& mesh) : MeshCache<Shelf>(mesh) { all.insert(this); }
    ~Shelf() { all.erase(this); }

    inline static std::set<Shelf*> all;
    std::list<std::pair<std::string, std::unique_ptr<GAMGAgglomeration>>> kept;  // latest first
};
defineTypeName(Shelf);

// Takes the mesh's agglomeration off its registry.
static std::unique_ptr<GAMGAgglomeration> takeFrom(const objectRegistry& mesh) {
    GAMGAgglomeration* cached = onRegistry<GAMGAgglomeration>(mesh);
    if (cached) cached->release(), cached->checkOut();
    return std::unique_ptr<GAMGAgglomeration>(cached);
}

bool dropAgglomerations() {
    bool any = false;
    for (Shelf* shelf : Shelf::all) any |= !std::exchange(shelf->kept, {}).empty();
    return any;
}

// GAMG does not follow the addressing that overset and implicit coupling swap in.
// Its direct solver knows only processor and cyclic interfaces, and aborts on others.
static const polyMesh* plainMesh(const lduMatrix::solver& host, bool direct = false) {
    const auto* mesh = as<polyMesh>(host.matrix().mesh());
    bool plain = mesh && host.matrix().upper().size() == mesh->nInternalFaces();
    forAll(host.interfaces(), patch) {
        if (!host.interfaces().set(patch)) continue;
        const lduInterface& side = host.interfaces()[patch].interface();
        plain &= direct ? as<processorLduInterface>(side) || as<cyclicLduInterface>(side)
                        : side.type() != "overset";
    }
    return PstreamCommunicator(host.matrix().mesh().comm()).largest(!plain) > 0 ? nullptr : mesh;
}

bool mayHaveBeenGamg(const lduMatrix::solver& host, const dictionary& entry) {
    const lduMesh& mesh = host.matrix().mesh();
    if (!registryOf(host.matrix())) return false;
    if (entry.found("agglomerator") || entry.found("nCellsInCoarsestLevel")) return true;
    const double mostRows = PstreamCommunicator(mesh.comm()).largest(host.matrix().diag().size());
    return plainMesh(host) && (mostRows > 100 * UPstream::nProcs(mesh.comm()) ||
                               GAMGAgglomeration::New(host.matrix(), entry).size() > 0);
}

AgglomerationScope::AgglomerationScope(const lduMatrix::solver& host, const dictionary& settings,
                                       double memoryLimit) {
    PstreamCommunicator comm(host.matrix().mesh().comm());
    const label coarsest = settings.lookupOrDefault<label>("nCellsInCoarsestLevel", 10);
    const bool direct = settings.lookupOrDefault<Switch>("directSolveCoarsest", false);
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
    shelf_ = onRegistry<Shelf>(*(mesh_ = mesh));
    if (!shelf_) (shelf_ = new Shelf(host.matrix().mesh()))->store();
    // Off the registry, an agglomeration would not hear of the mesh's motion.
    if (mesh->changing()) shelf_->kept.clear();
    key_ = settings.lookupOrDefault<word>("agglomerator", "faceAreaPair") + ' ' + name(coarsest) +
           ' ' + name(settings.lookupOrDefault<label>("mergeLevels", 1));
    users_ = takeFrom(*mesh_);
    for (auto& [key, kept] : shelf_->kept) {
        if (key == key_) kept.release()->store();
    }
    shelf_->kept.remove_if([&](const auto& item) { return item.first == key_; });
    if (mesh->changing() || !readLabel(settings.lookup("keepAgglomeration"))) key_.clear();
}

AgglomerationScope::~AgglomerationScope() {
    std::unique_ptr<GAMGAgglomeration> ours = takeFrom(*mesh_);
    if (ours && !key_.empty()) shelf_->kept.emplace_front(key_, std::move(ours));
    if (shelf_->kept.size() > room_) shelf_->kept.resize(room_);
    ours.reset();
    if (users_) users_.release()->store();
}

}  // namespace pcgbandit

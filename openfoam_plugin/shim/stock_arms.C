#include "stock_arms.H"

#include <list>

#include "GAMGAgglomeration.H"
#include "polyMesh.H"

#include "controls.H"
#include "linalg/fault.hpp"
#include "matrix_view.H"

using namespace Foam;

namespace pcgbandit {
namespace {

using Agglomeration = std::unique_ptr<GAMGAgglomeration>;

// Rough bytes for each row: of an agglomeration, and of all that GAMG allocates for a solve
constexpr double agglomerationBytes = 100, gamgBytes = 300;
// Idle agglomerations may take this many bytes, and two are kept unless the user's limit is lower.
constexpr double shelfBytes = 128 << 20;

// The arms' agglomerations, by their settings. OpenFOAM deletes this when the topology changes.
struct Shelf : MeshObject<polyMesh, TopologicalMeshObject, Shelf> {
    TypeNameNoDebug("PCGBanditAgglomerations");
    explicit Shelf(const polyMesh& mesh)
        : MeshObject<polyMesh, TopologicalMeshObject, Shelf>(mesh) {}

    mutable std::list<std::pair<std::string, Agglomeration>> kept;  // most recently used first
};
defineTypeName(Shelf);

// The dictionary that holds an entry's GAMG settings, if it uses GAMG
const dictionary* gamgSettings(const dictionary& entry) {
    const std::string name = solverName(entry);
    if (name == "GAMG") return &entry;
    if (name.find("+GAMG") == name.npos) return nullptr;
    const dictionary* settings = entry.findDict("preconditioner", keyType::LITERAL);
    return settings ? settings : &dictionary::null;
}

// GAMG does not follow the addressing that overset and implicit coupling swap in.
const polyMesh* plainMesh(const lduMatrix::solver& host) {
    const auto* mesh = isA<polyMesh>(host.matrix().mesh());
    bool plain = mesh && host.matrix().upper().size() == mesh->nInternalFaces();
    forAll(host.interfaces(), patch) {
        plain &= !host.interfaces().set(patch) ||
                 host.interfaces()[patch].interface().type() != "overset";
    }
    return returnReduceAnd(plain, host.matrix().mesh().comm()) ? mesh : nullptr;
}

// A smoother may also be left from smoothSolver, so a guess of GAMG must not end the job.
bool mayHaveBeenGamg(const lduMatrix::solver& host, const dictionary& entry) {
    const lduMesh& mesh = host.matrix().mesh();
    if (!mesh.hasDb()) return false;
    if (entry.found("agglomerator") || entry.found("nCellsInCoarsestLevel")) return true;
    const label mostRows =
        returnReduce(host.matrix().diag().size(), maxOp<label>(), UPstream::msgType(), mesh.comm());
    return plainMesh(host) && (mostRows > 100 * UPstream::nProcs(mesh.comm()) ||
                               GAMGAgglomeration::New(host.matrix(), entry).size() > 0);
}

class StockPreconditioner : public LinearMap<double> {
public:
    StockPreconditioner(const lduMatrix::solver& host, const dictionary& entry, direction component,
                        double work)
        : preconditioner_(lduMatrix::preconditioner::New(host, entry)),
          rows_(host.matrix().diag().size()),
          component_(component),
          work_(work) {}

    void apply(double* r, double* z) override {
        FieldAlias result(z, rows_);
        preconditioner_->precondition(result, FieldAlias(r, rows_), component_);
    }
    double work() const override { return work_; }

private:
    autoPtr<lduMatrix::preconditioner> preconditioner_;
    label rows_;
    direction component_;
    double work_;
};

}  // namespace

dictionary ownEntry(const lduMatrix::solver& host, const dictionary& dict, bool symmetric,
                    word solver) {
    // It outlives the dictionaries around the entry, where GAMG also seeks this one key.
    dictionary own(dictionary::null, dict);
    if (const entry* e = dict.findEntry("coarsestLevelCorr", keyType::LITERAL_RECURSIVE))
        own.set(*e);

    const entry* preconditioner = own.findEntry("preconditioner", keyType::LITERAL);
    const bool krylov = preconditioner && namesStockPreconditioner(*preconditioner);
    if (solver.empty() && !krylov && own.found("smoother", keyType::LITERAL)) {
        if (own.found("nSweeps") ||
            (!symmetric && lduMatrix::smoother::getName(own) == "symGaussSeidel")) {
            solver = "smoothSolver";
        } else if (mayHaveBeenGamg(host, own)) {
            solver = "GAMG";
        }
    }
    own.set("solver", !solver.empty() ? solver : word(symmetric ? "PCG" : "PBiCGStab"));

    const bool here = host.matrix().symmetric();
    if (!krylov || lduMatrix::preconditioner::getName(own).ends_with(here ? "DILU" : "DIC"))
        own.set("preconditioner", word(here ? "DIC" : "DILU"));
    return own;
}

solverPerformance runOwn(const lduMatrix::solver& host, const dictionary& entry,
                         solveScalarField& psi, const solveScalarField& source,
                         direction component) {
    const bool symmetric = returnReduceAnd(host.matrix().symmetric(), host.matrix().mesh().comm());
    const word solver = entry.getOrDefault<word>("ownSolver", word::null);
    return runStock(host, ownEntry(host, entry, symmetric, solver), psi, source, component);
}

dictionary stockEntry(const Method& m, const dictionary& user) {
    dictionary entry, options;
    for (const char* key : {"tolerance", "relTol", "minIter", "maxIter", "norm"}) {
        if (const auto* e = user.findEntry(key)) entry.add(*e);
    }
    const std::pair<const char*, int> numbers[] = {
        {"nCellsInCoarsestLevel", m.nCellsInCoarsestLevel},
        {"mergeLevels", m.mergeLevels},
        {"directSolveCoarsest", m.directSolveCoarsest},
        {"nPreSweeps", m.nPreSweeps},
        {"nPostSweeps", m.nPostSweeps},
        {"nFinestSweeps", m.nFinestSweeps},
        {"nVcycles", m.nVcycles}};
    for (const auto& [key, value] : numbers) {
        if (value >= 0) options.add(key, label(value));
    }
    if (*m.agglomerator) options.add("agglomerator", word(m.agglomerator));
    options.add("smoother", word(*m.smoother ? m.smoother : "GaussSeidel"));
    options.add("keepAgglomeration", label(m.cacheAgglomeration));

    entry.add("solver", word(*m.solver ? m.solver : "PCG"));
    if (!*m.preconditioner) return entry + options;
    options.add("preconditioner", word(m.preconditioner));
    entry.add("preconditioner", options);
    return entry;
}

double productsPerIteration(const dictionary& entry) {
    const std::string name = solverName(entry);
    const double sides = name.find("PBiCG") == 0 ? 2 : 1;
    const dictionary* gamg = gamgSettings(entry);
    return sides * (!gamg            ? 3.5
                    : name == "GAMG" ? 18
                                     : 18 * gamg->getOrDefault<label>("nVcycles", 2));
}

solverPerformance runStock(const lduMatrix::solver& host, const dictionary& entry,
                           solveScalarField& psi, const solveScalarField& source,
                           direction component) {
    return lduMatrix::solver::New(host.fieldName(), host.matrix(), host.interfaceBouCoeffs(),
                                  host.interfaceIntCoeffs(), host.interfaces(), entry)
        ->scalarSolve(psi, source, component);
}

struct AgglomerationScope::Swap {
    Swap(const polyMesh& mesh, const lduMesh& ldu, const dictionary& settings, std::size_t room)
        : ldu_(ldu),
          shelf_(Shelf::New(mesh)),
          room_(room),
          // Off the registry, it would not hear of the mesh's motion.
          keep_(settings.get<label>("keepAgglomeration") && !mesh.changing()),
          key_(settings.getOrDefault<word>("agglomerator", "faceAreaPair") + ' ' +
               name(settings.getOrDefault<label>("nCellsInCoarsestLevel", 10)) + ' ' +
               name(settings.getOrDefault<label>("mergeLevels", 1))),
          users_(GAMGAgglomeration::Release(ldu, true)) {
        if (mesh.changing()) shelf_.kept.clear();
        for (auto& [key, kept] : shelf_.kept) {
            if (key == key_) GAMGAgglomeration::Store(std::move(kept));
        }
        shelf_.kept.remove_if([&](const auto& item) { return item.first == key_; });
    }

    ~Swap() {
        Agglomeration ours = GAMGAgglomeration::Release(ldu_, true);
        if (ours && keep_) shelf_.kept.emplace_front(key_, std::move(ours));
        if (shelf_.kept.size() > room_) shelf_.kept.resize(room_);
        ours.reset();
        GAMGAgglomeration::Store(std::move(users_));
    }

private:
    const lduMesh& ldu_;
    const Shelf& shelf_;
    std::size_t room_;
    bool keep_;
    std::string key_;
    Agglomeration users_;
};

AgglomerationScope::AgglomerationScope(const lduMatrix::solver& host, const dictionary& entry,
                                       bool own, double memoryLimit) {
    const dictionary* settings = gamgSettings(entry);
    if (!settings) return;
    const lduMesh& ldu = host.matrix().mesh();
    if (!own) {
        const polyMesh* mesh = plainMesh(host);
        // A dense factorisation of thousands of rows would take minutes, and no cap can stop it.
        const bool dense = settings->getOrDefault("directSolveCoarsest", false) &&
                           settings->getOrDefault<label>("nCellsInCoarsestLevel", 10) >
                               2000 / UPstream::nProcs(ldu.comm());
        if (!mesh || dense) throw Failure{Status::refused};
        // Ranks cannot agree on a failure inside OpenFOAM's code, so ask for its memory first.
        PstreamCommunicator comm(ldu.comm());
        const double rows = comm.largest(mesh->nCells()), bytes = agglomerationBytes * rows;
        comm.together([&] {
            Fault(comm).inSetUp();
            if (gamgBytes * rows > memoryLimit) throw Failure{Status::memory};
            if (comm.parallel()) ::operator delete(::operator new(gamgBytes * mesh->nCells()));
        });
        const double room = std::min(memoryLimit / 2, std::max(shelfBytes, 2 * bytes)) / bytes;
        swap_ = std::make_unique<Swap>(*mesh, ldu, *settings, std::min(room, 8.0));
    }
    built_ = !ldu.thisDb().foundObject<GAMGAgglomeration>(GAMGAgglomeration::typeName);
    if (GAMGAgglomeration::New(host.matrix(), *settings).size() == 0)
        throw Failure{Status::refused};
}

AgglomerationScope::~AgglomerationScope() = default;

std::unique_ptr<LinearMap<double>> stockPreconditioner(const lduMatrix::solver& host,
                                                       const dictionary& entry, direction component,
                                                       double productWork) {
    return std::make_unique<StockPreconditioner>(host, entry, component,
                                                 productWork * (productsPerIteration(entry) - 1));
}

}  // namespace pcgbandit

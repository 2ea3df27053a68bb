#include "session.hpp"

#include "trap_guard.hpp"

namespace pcgbandit {
namespace {

// After giving our memory back, the solves that go to the own solver. Each time it is fourfold, so
// one spike costs little, and a run that is always short soon stops rebuilding.
constexpr long starvedSolves = 16;

}  // namespace

Session::Session(Communicator& communicator, std::string folder, Speaker warn, Speaker say)
    : comm(communicator),
      caseFolder(std::move(folder)),
      warn_(std::move(warn)),
      say_(std::move(say)),
      onDemand_([this] { return giveBack(); }) {
    keepHeap();
    const char* isa = std::getenv("PCGBANDIT_ISA");
    if (!isa || !*isa || std::string(isa) == kernels().name) return;
    std::vector<std::string> names;
    for (const Kernels* table : availableKernels()) names.push_back(table->name);
    std::string text = "PCGBANDIT_ISA is '" + std::string(isa) +
                       "', which this processor and build do not have, so '" + kernels().name +
                       "' is used." + suggestion(isa, names) + " Choose from:";
    for (const std::string& name : names) text += " " + name;
    warnOnce(text);
}

void Session::finish() {
    if (!advisor) return;
    const TrapGuard guard;
    advisor->finish(time);
    for (const auto& [key, equation] : equations_) {
        char figures[100];
        std::snprintf(figures, sizeof figures, ": %ld solves in %.3g s", equation.solves,
                      equation.seconds);
        say_(equation.name() + figures + ", led by " + advisor->leaderOf(equation.latestStream) +
             (equation.rescues
                  ? "; " + std::to_string(equation.rescues) + " finished by another arm"
                  : ""));
    }
    say_("'pcgbandit inspect' on this case shows what was learned.");
}

void Session::warnOnce(const std::string& text) {
    if (comm.rank() == 0 && warned_.insert(text).second) warn_(text);
}

Stream* Session::addStream(Controls controls) {
    if (streams_.size() == maxStreams) {
        warnOnce(
            "There are over 1,024 different solver entries. The rest go to their own solvers.");
        return nullptr;
    }
    const TrapGuard guard;
    const StreamInfo& info = controls.info;
    for (const std::string& warning : controls.warnings) warnOnce(warning);
    if (advisor) advisor->declare(info);
    Equation& equation =
        equations_.try_emplace(info.region + "/" + info.field, Equation{info.region, info.field})
            .first->second;
    return &streams_.emplace_back(Stream{streams_.size(), std::move(controls), equation});
}

void Session::review(Equation& equation, const System& system) {
    const std::uint64_t topology = system.interfaces->topologyFingerprint();
    double changes[] = {double(std::exchange(equation.topology, topology) != topology),
                        double(gaveBack_)};
    comm.max(changes, 2);
    ++solves_;
    if (changes[0] > 0) {
        equation.workspace.reset();
        ++equation.topologies;
    }
    if (changes[1] == 0) return;
    giveBack();
    gaveBack_ = false;
    starvedUntil_ = solves_ + (starvedSolves << 2 * std::min(starvations_++, 12L));
    warnOnce(
        "Memory is nearly used up, so the entries' own solvers take over for a while. Raise the "
        "job's limit, or set 'memoryLimit'.");
}

std::shared_ptr<MeshContext> Session::meshOf(const Equation& equation, const System& system) {
    meshes_.remove_if([](const Mesh& mesh) { return mesh.context.expired(); });
    for (const Mesh& mesh : meshes_) {
        if (mesh.region == equation.region && comm.largest(mesh.topology != equation.topology) == 0)
            return mesh.context.lock();
    }
    const std::shared_ptr<MeshContext> context = MeshContext::create(comm, system);
    comm.collectiveTry([&] { meshes_.push_front({equation.region, equation.topology, context}); });
    return context;
}

Workspace& Session::workspaceOf(Equation& equation, const System& system) {
    if (!equation.workspace) {
        const std::size_t dot = equation.field.rfind('.');  // as in p.water
        const std::string phase = dot == std::string::npos ? "" : equation.field.substr(dot);
        equation.workspace = Workspace::create(meshOf(equation, system), phase);
    }
    return *equation.workspace;
}

bool Session::giveBack() {
    bool any = dropHostCaches && dropHostCaches();
    for (auto& [key, equation] : equations_) {
        any |= equation.workspace != nullptr;
        equation.workspace.reset();
    }
    gaveBack_ |= any;
    return any;
}

}  // namespace pcgbandit

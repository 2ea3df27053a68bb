// What lasts for a whole run: the streams, their workspaces, and on the master rank the advisor.
#pragma once

#include <deque>
#include <set>

#include "controls.hpp"
#include "heap.hpp"
#include "linalg/workspace.hpp"
#include "suspensions.hpp"

namespace pcgbandit {

// One field of one region
struct Equation {
    std::string region, field;
    std::unique_ptr<Workspace> workspace{};
    std::uint64_t topology = 0;
    long topologies = 0, dumped = 0;
    long solves = 0, rescues = 0;
    double seconds = 0;
    std::size_t latestStream = 0;

    std::string name() const { return region == "region0" ? field : region + "/" + field; }
};

// The solves of an equation under one entry. Every rank has the same streams, in the same state.
struct Stream {
    std::size_t id;
    Controls controls;
    Equation& equation;

    Choice choice{};
    std::optional<long> step{};
    std::uint32_t solvesInStep = 0;
    long solves = 0, describedAt = -1, describedTopology = 0;
    Suspensions suspensions{};
};

class Session {
public:
    // Only the master rank speaks.
    Session(Communicator& comm, std::string caseFolder, Speaker warn, Speaker say);
    // Says what each equation's solves took.
    void finish();

    // Null when there are too many
    Stream* addStream(Controls controls);

    // Drops the equation's workspace if the topology has changed on any rank, and all workspaces
    // if any rank has had to give its memory back. Collective.
    void review(Equation& equation, const System& system);
    // Collective. Throws a Failure without the memory for it.
    Workspace& workspaceOf(Equation& equation, const System& system);
    // Frees all that can be built again, on this rank. Returns false if there was nothing.
    bool giveBack();
    // Whether memory was so short lately that only the user's own solver should run
    bool starved() const { return solves_ < starvedUntil_; }

    // Bytes on a rank, for each field
    double memoryShare() const { return memoryLimit / double(equations_.size()); }
    void warnOnce(const std::string& text);

    Communicator& comm;
    const std::string caseFolder;
    std::unique_ptr<Advisor> advisor;  // null except on the master
    double memoryLimit = unlimited;
    // Frees what the host keeps for our arms, and says whether there was any.
    bool (*dropHostCaches)() = nullptr;
    // The host keeps these up to date.
    double time = 0;
    long step = 0;
    // The time that the last solve's record took, which is charged to the next
    double unrecordedSeconds = 0;

private:
    struct Mesh {
        std::string region;
        std::uint64_t topology;
        std::weak_ptr<MeshContext> context;
    };
    std::shared_ptr<MeshContext> meshOf(const Equation& equation, const System& system);

    Speaker warn_, say_;
    std::set<std::string> warned_;
    std::map<std::string, Equation> equations_;
    std::deque<Stream> streams_;
    std::list<Mesh> meshes_;  // the newest first
    bool gaveBack_ = false;
    long solves_ = 0, starvedUntil_ = 0, starvations_ = 0;
    GiveBackOnDemand onDemand_;
};

}  // namespace pcgbandit

// What lasts for a whole run, kept on OpenFOAM's Time: the streams, their workspaces, and on the
// master rank the client.
#pragma once

#include <deque>
#include <set>

#include "lduMatrix.H"
#include "regIOobject.H"

#include "controls.H"
#include "linalg/workspace.hpp"
#include "pstream_communicator.H"

namespace pcgbandit {

// One field of one region
struct Equation {
    std::string name;
    std::string family;  // its region and phase
    std::unique_ptr<Workspace> workspace;
    std::uint64_t topology = 0;
    long topologies = 0, dumped = 0;
    long solves = 0, rescues = 0;
    double seconds = 0;
    std::size_t latestStream = 0;
};

// Every rank has the same streams, in the same state.
struct Stream {
    std::size_t id;
    Controls controls;
    Foam::dictionary entry, own;
    Equation* equation;

    Choice choice{};
    Foam::label step = -1;
    std::uint32_t solvesInStep = 0;
    long solves = 0, describedAt = -1, describedTopology = 0;

    // Arms that have failed sit out a while, so that a run without a server does not keep paying.
    struct Suspension {
        Status status;
        long failures, until, topology;
    };
    std::map<std::uint16_t, Suspension> suspended{};
};

class Session : public Foam::regIOobject {
public:
    static const Foam::word typeName;
    const Foam::word& type() const override { return typeName; }

    static Session& of(const Foam::Time& time);
    explicit Session(const Foam::Time& time);
    ~Session() override;
    bool writeData(Foam::Ostream&) const override { return true; }

    // The stream of this entry, or null when there are too many. A bad entry is fatal, unless it is
    // an edit during the run.
    Stream* stream(const Foam::lduMatrix::solver& solver, const Foam::dictionary& entry,
                   bool symmetric);

    // The workspaces of the family's other fields that have the same topology. Collective.
    std::vector<const Workspace*> siblingsOf(const Equation& equation);

    PstreamCommunicator& comm() { return comm_; }
    Client* client() { return client_.get(); }  // null except on the master
    double now() const;
    Foam::label step() const;
    // Bytes on a rank, for each field
    double memoryLimit() const { return memoryLimit_ / double(equations_.size()); }
    // The start of the paths of a field's dumped systems
    std::string dumpStem(const StreamInfo& info) const;
    void warnOnce(const std::string& text);

    // The time that the last solve's record took, which is charged to the next
    double unrecordedSeconds = 0;

private:
    Controls controlsFor(const Foam::dictionary& entry, bool symmetric, const Stream* earlier);
    void summarise() const;

    PstreamCommunicator comm_;
    std::set<std::string> warned_;
    std::unique_ptr<Client> client_;
    double memoryLimit_ = unlimited;
    std::map<std::string, Equation> equations_;
    std::deque<Stream> streams_;
};

}  // namespace pcgbandit

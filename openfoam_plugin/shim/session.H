// The runtime's session, kept on OpenFOAM's Time, and the fvSolution entries behind its streams.
#pragma once

#include "pstream_communicator.H"
#include "runtime/session.hpp"

namespace pcgbandit {

class FoamSession : public Foam::regIOobject {
public:
    struct KnownEntry {
        Foam::dictionary entry, own;
        Stream* stream;
        int nSweeps;  // if the own solver is a smoother
    };

    using word = Foam::word;
    TypeNameNoDebug("PCGBanditSession");
    static FoamSession& of(const Foam::Time& time);
    explicit FoamSession(const Foam::Time& time);
    ~FoamSession();
    bool writeData(Foam::Ostream&) const { return true; }

    // Null when there are too many. A bad entry is fatal, unless it is an edit during the run.
    const KnownEntry* find(const Foam::lduMatrix::solver& solver, const Foam::dictionary& entry,
                           bool symmetric);

    PstreamCommunicator comm;
    Session runtime;

private:
    // By region, field, the entry's name and symmetry. Each edit during the run adds one.
    std::map<std::tuple<Foam::word, Foam::word, Foam::word, bool>, std::list<KnownEntry>> known_;
};

}  // namespace pcgbandit

#include "session.H"

#include <cerrno>

#include "OSspecific.H"
#include "Time.H"

#include "client/client.hpp"
#include "entries.H"
#include "gamg.H"
#include "linalg/fault.hpp"

using namespace Foam;

namespace pcgbandit {

defineTypeName(FoamSession);

namespace {

void say(const std::string& text) { Info << "PCGBandit: " << text.c_str() << endl; }
void warn(const std::string& text) { Warning << "PCGBandit: " << text.c_str() << endl; }

// The environment outranks controlDict.
std::string setting(const dictionary& settings, const char* key, const char* variable) {
    const string value = getEnv(variable);
    const auto* e = entryIn(settings, key);
    if (!value.empty() || !e) return value;
    const token t(e->stream());
    if (t.isLabel()) return name(t.labelToken());
    return ((t.*isText)() ? string((t.*textOf)()) : string(e->stream())).expand();  // or fails
}

// The present one included. The time step may change, and a run may converge earlier.
double stepsLeft(const Time& time) {
    const dictionary& controls = time.controlDict();
    if (controls.lookupOrDefault<word>("stopAt", "endTime") == "nextWrite" &&
        controls.lookupOrDefault<word>("writeControl", "timeStep") == "timeStep") {
        const double interval =
            std::max<double>(controls.lookupOrDefault<scalar>("writeInterval", 1), 1);
        return interval - std::fmod(time.timeIndex() - 1, interval);
    }
    return 1 + (time.endTime().value() - time.value()) / time.deltaTValue();
}

}  // namespace

FoamSession& FoamSession::of(const Time& time) {
    FoamSession* found = onRegistry<FoamSession>(time);
    FoamSession& session = found ? *found : regIOobject::store(new FoamSession(time));
    session.runtime.time = time.value();
    session.runtime.step = time.timeIndex();
    return session;
}

FoamSession::FoamSession(const Time& time)
    : regIOobject(IOobject(typeName, time.constant(), time, IOobject::NO_READ, IOobject::NO_WRITE)),
      comm(UPstream::worldComm),
      runtime(comm, time.globalPath(), warn, say) {
    try {
        Fault{comm};
    } catch (const std::invalid_argument& error) {
        FatalErrorInFunction << "PCGBandit: " << error.what() << exit(FatalError);
    }
    runtime.dropHostCaches = dropAgglomerations;
    const dictionary& controlDict = time.controlDict();
    const dictionary settings = controlDict.subOrEmptyDict("PCGBandit");
    const std::vector<std::string> known = {"server", "group", "keys", "memoryLimit"};
    for (const word& key : settings.toc()) {
        if (!among(key, known)) runtime.warnOnce("In controlDict: " + unknownKey(key, known));
    }
    if (settings.found("memoryLimit")) {
        runtime.memoryLimit = 1048576.0 * readScalar(settings.lookup("memoryLimit"));
        if (runtime.memoryLimit <= 0)
            FatalIOErrorInFunction(settings)
                << "memoryLimit must be above 0." << exit(FatalIOError);
    }
    JobInfo job{time.globalPath(),
                program_invocation_short_name,
                setting(settings, "server", "PCGBANDIT_SERVER"),
                setting(settings, "keys", "PCGBANDIT_KEYS"),
                setting(settings, "group", "PCGBANDIT_GROUP"),
                kernels().name,
                std::nullopt,
                comm.size(),
                time.startTime().value(),
                time.startTimeIndex() > 0,
                [this](const std::string& text) { runtime.warnOnce(text); },
                say};
    job.stepsLeft = [&time] { return stepsLeft(time); };
    if (controlDict.found("randomSeed")) job.seed = readLabel(controlDict.lookup("randomSeed"));
    if (comm.rank() == 0) runtime.advisor = std::make_unique<Client>(std::move(job));
}

FoamSession::~FoamSession() {
    runtime.time = time().value();
    runtime.finish();
}

const FoamSession::KnownEntry* FoamSession::find(const lduMatrix::solver& solver,
                                                 const dictionary& entry, bool symmetric) {
    const word& region = registryOf(solver.matrix())->name();
    std::list<KnownEntry>& versions =
        known_[{region, solver.fieldName(), entry.dictName(), symmetric}];
    for (const KnownEntry& known : versions) {
        if (sameEntries(known.entry, entry)) return &known;
    }
    std::optional<Controls> controls;
    try {
        controls.emplace(plainEntry(entry), symmetric, vocabulary());
    } catch (const Invalid& error) {
        if (versions.empty())
            FatalIOErrorInFunction(entry) << "PCGBandit: " << error.what() << exit(FatalIOError);
        runtime.warnOnce(std::string(error.what()) + " The former PCGBandit keys stay in force.");
        controls = versions.front().stream->controls;
    }
    const dictionary own = ownEntry(solver, entry, symmetric, controls->ownSolver);
    StreamInfo& info = controls->info;
    info.region = region;
    info.field = solver.fieldName();
    info.entry = entry.dictName();
    info.own = solverName(own);
    info.tolerance = entry.lookupOrDefault<scalar>("tolerance", 1e-6);
    info.relTol = entry.lookupOrDefault<scalar>("relTol", 0);
    const int nSweeps = info.ownIsSmoother() ? own.lookupOrDefault<label>("nSweeps", 1) : 1;
    Stream* stream = runtime.addStream(std::move(*controls));
    return stream ? &versions.emplace_front(
                        KnownEntry{dictionary(dictionary::null, entry), own, stream, nSweeps})
                  : nullptr;
}

}  // namespace pcgbandit

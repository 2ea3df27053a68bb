#include "session.H"

#if __has_include(<malloc.h>)
#include <malloc.h>
#endif

#include "Time.H"
#include "argList.H"

#include "stock_arms.H"
#include "trap_guard.H"

using namespace Foam;

namespace pcgbandit {

const word Session::typeName("PCGBanditSession");

namespace {

void say(const std::string& text) { Info << "PCGBandit: " << text.c_str() << endl; }

// The environment outranks controlDict.
std::string setting(const dictionary& settings, const word& key, const char* variable) {
    const string value = getEnv(variable);
    const auto* e = settings.findEntry(key, keyType::LITERAL);
    if (!value.empty() || !e) return value;
    return e->stream().peek().isLabel() ? string(name(e->get<label>())) : e->get<string>().expand();
}

// By default glibc returns OpenFOAM's temporary fields to the system whenever they lie at the top
// of the heap, and faults them in again at the next step. A stock solver's lasting arrays happen to
// prevent much of that, and ours, which have pages of their own, do not.
void keepHeap() {
#ifdef __GLIBC__
    for (const char* chosen :
         {"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TOP_PAD_"}) {
        if (hasEnv(chosen)) return;
    }
    if (getEnv("GLIBC_TUNABLES").contains("glibc.malloc.")) return;
    // The first is where glibc's own rule would end, which setting the second turns off.
    if (mallopt(M_MMAP_THRESHOLD, 32 << 20)) mallopt(M_TRIM_THRESHOLD, 256 << 20);
#endif
}

}  // namespace

Session& Session::of(const Time& time) {
    Session* session = time.getObjectPtr<Session>(typeName);
    return session ? *session : regIOobject::store(new Session(time));
}

Session::Session(const Time& time)
    : regIOobject(IOobject(typeName, time.constant(), time, IOobject::NO_READ, IOobject::NO_WRITE)),
      comm_(UPstream::worldComm) {
    keepHeap();
    const dictionary& controlDict = time.controlDict();
    const dictionary settings = controlDict.subOrEmptyDict("PCGBandit");
    const std::vector<std::string> known = {"server", "group", "keys", "memoryLimit"};
    for (const word& key : settings.toc()) {
        if (std::find(known.begin(), known.end(), key) != known.end()) continue;
        warnOnce("Unknown key '" + key + "' in controlDict is ignored. Did you mean '" +
                 nearest(key, known) + "'?");
    }
    if (settings.found("memoryLimit")) {
        memoryLimit_ =
            1048576.0 * settings.getCheck<scalar>("memoryLimit", [](scalar x) { return x > 0; });
    }
    JobInfo job{time.globalPath(),
                argList::envExecutable(),
                setting(settings, "server", "PCGBANDIT_SERVER"),
                setting(settings, "keys", "PCGBANDIT_KEYS"),
                setting(settings, "group", "PCGBANDIT_GROUP"),
                kernels().name,
                std::nullopt,
                comm_.size(),
                time.startTime().value(),
                time.startTimeIndex() > 0,
                [this](const std::string& text) { warnOnce(text); },
                say};
    if (controlDict.found("randomSeed")) job.seed = controlDict.get<label>("randomSeed");
    if (comm_.rank() == 0) client_ = std::make_unique<Client>(std::move(job));
}

Session::~Session() {
    if (!client_) return;
    const TrapGuard guard;
    client_->finish(now());
    summarise();
}

double Session::now() const { return time().value(); }
label Session::step() const { return time().timeIndex(); }

std::string Session::dumpStem(const StreamInfo& info) const {
    return storeFolder(time().globalPath()) + "/systems/" + info.region + "." + info.field + ".";
}

void Session::warnOnce(const std::string& text) {
    if (comm_.rank() == 0 && warned_.insert(text).second)
        Warning << "PCGBandit: " << text.c_str() << endl;
}

Controls Session::controlsFor(const dictionary& entry, bool symmetric, const Stream* earlier) {
    try {
        Controls controls(entry, symmetric);
        for (const std::string& doubt : controls.doubts) warnOnce(doubt);
        return controls;
    } catch (const Invalid& error) {
        if (!earlier) {
            FatalIOErrorInFunction(entry) << "PCGBandit: " << error.what() << exit(FatalIOError);
        }
        warnOnce(std::string(error.what()) + " The former PCGBandit keys stay in force.");
        return earlier->controls;
    }
}

Stream* Session::stream(const lduMatrix::solver& solver, const dictionary& entry, bool symmetric) {
    const word& region = solver.matrix().mesh().thisDb().name();
    const word name = entry.dictName();
    const Stream* earlier = nullptr;
    for (Stream& stream : streams_) {
        const StreamInfo& info = stream.controls.info;
        if (info.field != solver.fieldName() || info.region != region ||
            info.symmetric != symmetric)
            continue;
        if (info.entry != name) continue;
        if (sameEntries(stream.entry, entry)) return &stream;
        earlier = &stream;
    }
    if (streams_.size() == maxStreams) {
        warnOnce(
            "There are over 1,024 different solver entries. The rest go to their own solvers.");
        return nullptr;
    }

    Controls controls = controlsFor(entry, symmetric, earlier);
    StreamInfo& info = controls.info;
    const dictionary own = ownEntry(solver, entry, symmetric, controls.ownSolver);
    info.own = solverName(own);
    info.region = region;
    info.field = solver.fieldName();
    info.tolerance = entry.getOrDefault<scalar>("tolerance", lduMatrix::defaultTolerance);
    info.relTol = entry.getOrDefault<scalar>("relTol", 0);
    if (client_) {
        const TrapGuard guard;
        client_->declare(info);
    }
    Equation& equation = equations_[info.region + "/" + info.field];
    equation.name = (region == "region0" ? "" : info.region + "/") + info.field;
    equation.family = info.region + "/" + IOobject::group(solver.fieldName());
    return &streams_.emplace_back(Stream{streams_.size(), std::move(controls),
                                         dictionary(dictionary::null, entry), own, &equation});
}

std::vector<const Workspace*> Session::siblingsOf(const Equation& equation) {
    std::vector<const Workspace*> siblings;
    for (const auto& [key, other] : equations_) {
        if (&other != &equation && other.family == equation.family && other.workspace &&
            !comm_.largest(other.topology != equation.topology))
            siblings.push_back(other.workspace.get());
    }
    return siblings;
}

void Session::summarise() const {
    for (const auto& [key, equation] : equations_) {
        char figures[100];
        std::snprintf(figures, sizeof figures, ": %ld solves in %.3g s", equation.solves,
                      equation.seconds);
        say(equation.name + figures + ", led by " + client_->leaderOf(equation.latestStream) +
            (equation.rescues ? "; " + std::to_string(equation.rescues) + " finished by another arm"
                              : ""));
    }
    say("'pcgbandit inspect' on this case shows what was learned.");
}

}  // namespace pcgbandit

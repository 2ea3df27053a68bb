// The runtime's policy, with a scripted advisor and a host that has no OpenFOAM in it.
#include "client/catalogue.hpp"
#include "runtime/solve.hpp"
#include "solving.hpp"

using namespace testing;

namespace {

struct Script : Advisor {
    void declare(const StreamInfo&) override {}
    void describe(std::size_t, double, const Statistics&) override { ++described; }
    Choice choose(std::size_t, double) override { return ++asked, choice; }
    void record(const SolveRecord& record) override { records.push_back(record); }
    void finish(double) override {}
    const std::string& leaderOf(std::size_t) const override { return leader; }

    Choice choice{amg(), amg(), 0, 0, 0, 1, {}};
    std::vector<SolveRecord> records;
    int asked = 0, described = 0;
    std::string leader = "amg";
};

// Its own solver takes 7 iterations to do nothing, and it can run no other.
struct IdleHost : Host {
    IdleHost(Communicator& comm, const Problem& p)
        : part(comm, p, p.rows() * comm.rank() / comm.size(),
               p.rows() * (comm.rank() + 1) / comm.size()) {
        tolerances = {1e-8, 0, 0, 1000, true};
    }
    const System& system() const override { return part.system; }
    Performance solveWithOwn() override {
        ownSawFirstGuess =
            std::all_of(part.system.solution, part.system.solution + part.system.rows,
                        [](double x) { return x == 0; });
        return {1, 1e-9, 7, true};
    }
    bool prepare(const Method&, double) override { throw Failure{Status::refused}; }
    Performance solve(int, double) override { std::abort(); }
    LinearMap<double>& preconditioner(double) override { std::abort(); }
    void release() override {}
    bool wantsResiduals() const override { return false; }
    void publish(const double*, const double*) override {}

    Part part;
    std::optional<bool> ownSawFirstGuess;
};

const Vocabulary vocabulary{
    {"PCG", "GAMG"}, {"DIC"}, [](const std::string& path) { return "/case/" + path; }};

Entry::Value word(const char* text) { return Setting(Atom(std::string(text))); }

struct Run {
    explicit Run(Communicator& comm)
        : session(
              comm, "", [this](const std::string& text) { warnings.push_back(text); },
              [](const std::string&) {}) {
        if (comm.rank() == 0) session.advisor.reset(script = new Script);
        Controls controls({{{"deterministic", word("yes")}}}, true, vocabulary);
        controls.info.own = "GAMG";
        stream = session.addStream(controls);
    }

    Performance solve(IdleHost& host, bool newStep = true) {
        session.step += newStep;
        return Solve::run(session, *stream, host, wallSeconds());
    }
    Performance solve(const Problem& p, bool newStep = true) {
        IdleHost host(session.comm, p);
        const Performance performance = solve(host, newStep);
        ownSawFirstGuess = host.ownSawFirstGuess;
        return performance;
    }
    Status status() const { return Status(script->records.back().status); }

    std::vector<std::string> warnings;
    Session session;
    Script* script = nullptr;
    Stream* stream;
    std::optional<bool> ownSawFirstGuess;
};

Communicator serial;
Problem square() { return diffusion({30, 30, 1}, 1); }

GROUP(oneChoiceInEachStep) {
    Run run(serial);
    for (int solve = 0; solve < 6; ++solve)
        CHECK(run.solve(square(), solve % 3 == 0).converged, "%d", solve);
    const std::vector<SolveRecord>& records = run.script->records;
    CHECK(run.script->asked == 2 && run.script->described == 1 && records.size() == 6, "%d",
          run.script->asked);
    CHECK(records[0].flags == ArmResult::firstSetUp && records[5].flags == ArmResult::sameMatrix,
          "%d", records[5].flags);
    run.solve(diffusion({31, 30, 1}, 1));
    CHECK(records.back().flags == (ArmResult::firstSetUp | ArmResult::newTopology), "%d",
          records.back().flags);
}

GROUP(theLeaderFinishesACappedTrial) {
    Run run(serial);
    run.script->choice = {ict(0.3), amg(), 1, 0, 5, 0.1, {1e-9, 0, Caps::none}};
    const Performance first = run.solve(square());
    const SolveRecord trial = run.script->records.back();
    CHECK(first.converged && run.status() == Status::capped && trial.ticket == 5, "%d",
          trial.status);
    CHECK(trial.iterations == 1 && first.iterations > 3 && !run.ownSawFirstGuess, "%d",
          first.iterations);
    run.solve(square(), false);
    CHECK(run.script->records.back().arm == 0 && run.script->records.back().ticket == 0,
          "the rest of the step");
}

GROUP(theOwnSolverStartsAfreshAndFailedArmsSitOut) {
    setenv("PCGBANDIT_FAULT", "stall", 1);
    Run run(serial);
    int tried = 0;
    for (int solve = 0; solve < 16; ++solve) {
        const Performance performance = run.solve(diffusion({12, 12, 1}, 1));
        const int wasted = int(run.script->records.back().iterations);
        CHECK(run.ownSawFirstGuess == true && performance.iterations == 7 + wasted, "solve %d",
              solve);
        tried += wasted > 0;
    }
    CHECK(tried == 5, "tried in %d solves, and not in 0, 1, 3, 7 and 15", tried);
}

GROUP(theMultigridStandsByForSweeps) {
    Run run(serial);
    run.script->choice.arm = run.script->choice.leader = methodNamed("sweeps");
    const Performance performance = run.solve(square());
    CHECK(run.status() == Status::stalled && run.script->records.back().iterations == 200, "%d",
          int(run.status()));
    CHECK(performance.converged && performance.iterations < 215 && !run.ownSawFirstGuess, "%d",
          performance.iterations);
}

GROUP(sweepsInPlaceOfMultigridAimBelowRelTol) {
    Run run(serial);
    run.script->choice.arm = run.script->choice.leader = methodNamed("sweeps");
    const Problem problem = square();
    IdleHost host(serial, problem);
    host.tolerances.relative = 0.5;
    const Performance performance = run.solve(host);
    CHECK(performance.final < 0.05 * performance.initial, "%g", performance.final);
}

GROUP(theGuessDoesNotCountTowardsMinIter) {
    Run run(serial);
    run.script->choice.arm = run.script->choice.leader = amg().set("history", 2);
    const Problem problem = square();
    for (const int expected : {1, 2}) {
        IdleHost host(serial, problem);
        host.tolerances = {10, 0, 1, 1000, true};
        const int iterations = run.solve(host).iterations;
        CHECK(iterations == expected, "%d", iterations);
    }
}

GROUP(fixedWork) {
    for (const double tolerance : {0.0, 1e-8}) {
        Run run(serial);
        const Problem p = square();
        IdleHost host(serial, p);
        host.tolerances = {tolerance, 0, 0, 2, true};
        const Performance performance = run.solve(host);
        CHECK(
            (performance.iterations == 2) == (tolerance == 0) && run.status() == Status::converged,
            "%d", performance.iterations);
        CHECK(performance.converged == (tolerance > 0) && !host.ownSawFirstGuess, "%g",
              performance.final);
    }
}

GROUP(memoryGoesBackToTheHost) {
    Run run(serial);
    run.solve(square());
    std::get_new_handler()();  // as a failed `new` of the host's would
    CHECK(!run.stream->equation.workspace, "given back");
    run.solve(square());
    CHECK(
        run.ownSawFirstGuess == true && run.status() == Status::memory && run.warnings.size() == 1,
        "%zu warnings", run.warnings.size());
    for (int solve = 0; solve < 16; ++solve) run.solve(square());
    CHECK(run.status() == Status::converged && !run.ownSawFirstGuess, "back to work");
}

GROUP(entries) {
    const auto errorOf = [](const Entry& entry) -> std::string {
        try {
            const Controls controls(entry, true, vocabulary);
            return controls.warnings.empty() ? "" : controls.warnings[0];
        } catch (const Invalid& error) {
            return error.what();
        }
    };
    const auto arm = [](const char* key, const char* value) {
        return Entry{{{"arm", std::make_shared<Entry>(
                                  Entry{{{"method", word("amg")}, {key, word(value)}}})}}};
    };
    const std::pair<Entry, const char*> cases[] = {
        {arm("smoother", "DIC"), "Unknown key of method amg 'smoother'. Choose"},
        {arm("prolongator", "plane"), "Did you mean 'plain'?"},
        {{{{"relTo", word("1")}}}, "Did you mean 'relTol'?"},
        {{{{"ownSolver", std::monostate()}}}, "missing ';'"},
        {{{{"preconditioner", word("DICC")}}}, "Did you mean 'DIC'?"}};
    for (const auto& [entry, text] : cases)
        CHECK(errorOf(entry).find(text) != std::string::npos, "%s", errorOf(entry).c_str());
    CHECK(errorOf({{{"executor", word("cuda")}}}) == "Unknown key 'executor' is ignored.",
          "far-fetched");
    CHECK(errorOf(arm("prolongator", "plain")).empty(), "sound");
    CHECK(Controls({{{"warmStart", word("b c")}}}, true, vocabulary).info.warmStart == "/case/b c",
          "path");
}

}  // namespace

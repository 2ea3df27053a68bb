#include "choice.hpp"

#include "trap_guard.hpp"

namespace pcgbandit {
namespace {

// Statistics cost about as much as an iteration or two, so they are taken seldom. Tiny systems have
// fixed costs besides, so some time in solves must have passed too.
constexpr long solvesBetweenStatistics = 128, solvesAfterNewTopology = 32;
constexpr double secondsBetweenStatistics = 0.2;

bool statisticsAreDue(const Stream& stream) {
    if (stream.describedAt < 0) return true;
    const Equation& equation = stream.equation;
    const long age = stream.solves - stream.describedAt;
    if (stream.describedTopology != equation.topologies) return age >= solvesAfterNewTopology;
    return age >= solvesBetweenStatistics &&
           (stream.controls.info.deterministic ||
            age * equation.seconds >= secondsBetweenStatistics * equation.solves);
}

// A method points at its type, which lies elsewhere in each process.
void broadcast(Communicator& comm, Choice& choice) {
    if (!comm.parallel()) return;
    const std::vector<const MethodType*>& types = methodTypes();
    const auto placeOf = [&](const Method& method) {
        return std::find(types.begin(), types.end(), method.type) - types.begin();
    };
    struct {
        Choice choice;
        std::ptrdiff_t arm, leader;
    } message{choice, placeOf(choice.arm), placeOf(choice.leader)};
    comm.broadcast(&message, sizeof message);
    choice = message.choice;
    choice.arm.type = types[message.arm];
    choice.leader.type = types[message.leader];
}

}  // namespace

double choose(Session& session, Stream& stream, const System& system) {
    if (stream.step == session.step) return 0;
    stream.step = session.step;
    stream.solvesInStep = 0;
    const TrapGuard guard;
    const double before = wallSeconds();
    Advisor* advisor = session.advisor.get();
    if (statisticsAreDue(stream)) {
        stream.describedAt = stream.solves;
        stream.describedTopology = stream.equation.topologies;
        try {
            const AllocationsThrow allocations(true);
            const Statistics statistics = describe(session.comm, system);
            if (advisor) advisor->describe(stream.id, session.time, statistics);
        } catch (const Failure&) {  // the learner can do without
        }
    }
    if (advisor) stream.choice = advisor->choose(stream.id, session.time);
    broadcast(session.comm, stream.choice);
    return wallSeconds() - before;
}

}  // namespace pcgbandit

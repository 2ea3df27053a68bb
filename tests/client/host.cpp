// A host for client/ that has no OpenFOAM and no linear algebra. Its first argument is what to do.
#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <fstream>
#include <iostream>

#include "client/conversation.hpp"
#include "linalg/registry.hpp"

using namespace pcgbandit;
using wire::Packed;
using List = std::vector<Packed>;

const std::vector<const MethodType*>& pcgbandit::registry() {
    static const std::vector<const MethodType*> none;
    return none;
}

// Root is above `ulimit -u`, so that limit is imitated.
static long threadsLeft = 1000;
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*run)(void*), void* argument) noexcept {
    const auto real = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, __func__));
    return threadsLeft-- > 0 ? real(thread, attributes, run, argument) : EAGAIN;
}

namespace {

std::map<std::string, std::string> options;
long number(const char* key) { return options.count(key) ? std::stol(options[key]) : 0; }

void warn(const std::string& text) { std::cout << "warning " << text << std::endl; }

double addressSpace() {
    double pages;
    std::ifstream("/proc/self/statm") >> pages;
    return pages * getpagesize();
}

// A clock that runs only while this thread neither works nor queues for a core
double secondsAsleep() {
    double ignored, queued;
    std::ifstream("/proc/thread-self/schedstat") >> ignored >> queued;
    timespec worked;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &worked);
    return wallSeconds() - 1e-9 * (queued + double(worked.tv_nsec)) - double(worked.tv_sec);
}

void introduce(Conversation& conversation) {
    if (conversation.turn(true) != Conversation::Turn::wait)
        conversation.send({{"queued", List{}}, {"solves", Packed::binary(nullptr, 0)}});
}

// Until a private server has answered, or has been given up on
void talk() {
    const double before = addressSpace();
    prctl(PR_SET_CHILD_SUBREAPER, number("adopts"));
    if (options.count("threads")) threadsLeft = number("threads");
    if (options.count("megabytes")) {
        const auto most = rlim_t(before) + (rlim_t(number("megabytes")) << 20);
        const rlimit limit{most, RLIM_INFINITY};
        setrlimit(RLIMIT_AS, &limit);
    }
    Conversation conversation(std::string(32, 'a'), "", "", warn);
    if (!fork()) _exit(0);
    while (wait(nullptr) > 0) continue;
    bool answered = false;
    while (conversation.open() && !answered) {
        introduce(conversation);
        answered = conversation.listen(0, 1).has_value();
        usleep(1000);
    }
    std::cout << "answered " << answered << "\ngrowth " << addressSpace() - before << std::endl;
}

// Time steps beside a server that is silent, for longer than a report is waited for
void step() {
    Conversation conversation(std::string(32, 'a'), options["address"], "", warn);
    double asleep = 0;
    for (const double end = wallSeconds() + 2.5; wallSeconds() < end; usleep(5000)) {
        const double before = secondsAsleep();
        conversation.listen(0, 0);
        introduce(conversation);
        asleep += secondsAsleep() - before;
    }
    std::cout << "asleep " << asleep << std::endl;
}

// Two streams play arm 0, but for a trial of arm 1 near the end. Solve n takes 1 + n % 7 seconds.
void store() {
    Journal journal(options["folder"], {{"application", "host"}}, warn);
    const auto named = [](int id, const char* key, const char* name) {
        return Packed::map({{"id", id}, {key, name}});
    };
    journal.add(0, {{"streams", List{named(0, "field", "p"), named(1, "field", "T")}},
                    {"arms", List{named(0, "name", "amg"), named(1, "name", "own")}}});
    const long solves = number("solves");
    for (long n = 0; n < solves; ++n) {
        SolveRecord r{};
        r.time = r.step = std::int32_t(n / 2);
        r.stream = n % 2;
        r.arm = n == solves - 100;
        r.iterations = 3;
        r.seconds = float(1 + n % 7);
        r.setUp = 0.5;
        r.overhead = 0.25;
        r.status = std::uint8_t(n % 10 ? Status::converged : Status::stalled);
        journal.add(r);
        if (n % 100 != 99) continue;
        const Packed bandit = Packed::map({{"name", "p"},
                                           {"streams", List{0}},
                                           {"arms", List{"amg"}},
                                           {"probabilities", List{1.0}},
                                           {"remark", std::string(2000, ' ') + std::to_string(n)}});
        journal.update(r.time, {{"bandits", {{"p", bandit}}}});
    }
    number("killed") ? journal.flush() : journal.close(double(solves / 2));
}

// Prints the learner that is saved, and saves another.
void resume() {
    Journal journal(options["folder"], {}, warn);
    try {
        std::cout << "learner " + SavedState::read(options["folder"]).learner << std::endl;
    } catch (const Invalid& error) {
        journal.setStateAside(error.what());
    }
    journal.save({{}, options["learner"]});
}

// Writes a reply's `bandits` as they would be stored, or why it is refused.
void reply() {
    try {
        const std::string bytes(std::istreambuf_iterator<char>(std::cin), {});
        for (const auto& bandit : Reply(bytes, 1).bandits) std::cout << bandit.second.bytes();
    } catch (const Invalid& error) {
        std::cout << Packed(error.what()).bytes();
    }
}

}  // namespace

int main(int count, char** arguments) {
    for (int i = 2; i + 1 < count; i += 2) options[arguments[i]] = arguments[i + 1];
    const std::map<std::string, void (*)()> actions = {
        {"talk", talk}, {"step", step}, {"store", store}, {"resume", resume}, {"reply", reply}};
    actions.at(arguments[1])();
}

// The master rank's side of the protocol: it reports solves, keeps the plans that come back, and
// stores both with the case.
#pragma once

#include "advisor.hpp"
#include "backlog.hpp"
#include "conversation.hpp"
#include "pace.hpp"
#include "schedule.hpp"

namespace pcgbandit {

struct JobInfo {
    std::string caseFolder, application, server, keyFile, group, isa;
    std::optional<long> seed;
    int ranks;
    double startTime;
    bool restarted;  // from a written time
    Speaker warn, note;
    std::function<double()> stepsLeft{};  // at most, as far as the host can tell
};

class Client : public Advisor {
public:
    explicit Client(JobInfo job);

    void declare(const StreamInfo& info) override;
    void describe(std::size_t stream, double time, const Statistics& statistics) override;
    Choice choose(std::size_t stream, double time) override;
    void record(const SolveRecord& record) override;
    void finish(double time) override;
    const std::string& leaderOf(std::size_t stream) const override {
        return arms_[streams_[stream].schedule.leader].name;
    }

private:
    struct StreamState {
        StreamInfo info;
        wire::Packed declaration;
        std::optional<wire::Packed> statistics;
        Schedule schedule;
        bool declared = false, described = false, planned = false;
        bool guessing = false;  // whether the first statistics may choose the leader
    };

    void loadState(const StreamInfo& info);
    std::uint16_t idOf(const Arm& arm, double time);
    void converse(double time, double wait, bool last);
    void report(bool introduce, bool last);
    wire::Packed hello() const;
    void apply(const Reply& reply, double time);

    JobInfo job_;
    std::string id_;
    Journal journal_;
    std::optional<Conversation> conversation_;
    SavedState state_, warm_;
    bool stateLoaded_ = false;

    std::vector<StreamState> streams_;
    std::vector<Arm> arms_;
    std::size_t armsDeclared_ = 0, notes_ = 0;
    Backlog backlog_;
    double time_ = 0;
    Pace pace_;
    bool urgent_ = false, deterministic_ = false;
};

}  // namespace pcgbandit

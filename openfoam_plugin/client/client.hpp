// The master rank's side of the protocol: it reports solves, keeps the plans that come back, and
// stores both with the case.
#pragma once

#include "backlog.hpp"
#include "conversation.hpp"
#include "linalg/statistics.hpp"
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
};

struct StreamInfo {
    std::string region, field, entry, own;
    bool symmetric = true;
    double tolerance = 0, relTol = 0;
    Settings controls;
    // To play until the server answers, or always
    std::optional<Arm> first;
    bool pinned = false, deterministic = false, waitsOnce = false;
    // Whether a choice that was saved under other controls may come first
    bool open = true;
    std::string warmStart;
};

// What every rank needs for one time step of a stream.
struct Choice {
    Method arm, leader;
    std::uint16_t armId, leaderId;
    std::uint32_t ticket;
    double probability;
    Caps caps;
};

class Client {
public:
    explicit Client(JobInfo job);

    void declare(const StreamInfo& info);  // streams are numbered in this order
    void describe(std::size_t stream, double time, const Statistics& statistics);
    // At a stream's first solve in a time step
    Choice choose(std::size_t stream, double time);
    void record(const SolveRecord& record);
    void finish(double time);

    // The arm that the stream plays when it tries nothing else
    const std::string& leaderOf(std::size_t stream) const {
        return arms_[streams_[stream].schedule.leader].name;
    }

private:
    struct Stream {
        StreamInfo info;
        wire::Packed declaration;
        std::optional<wire::Packed> statistics;
        Schedule schedule;
        bool declared = false, described = false, planned = false;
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

    std::vector<Stream> streams_;
    std::vector<Arm> arms_;
    std::size_t armsDeclared_ = 0, notes_ = 0;
    Backlog backlog_;
    double time_ = 0;
    Pace pace_;
    bool urgent_ = false;
};

inline std::string storeFolder(const std::string& caseFolder) {
    return caseFolder + "/postProcessing/PCGBandit";
}

}  // namespace pcgbandit

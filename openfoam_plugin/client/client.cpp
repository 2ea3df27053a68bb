#include "client.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include "catalogue.hpp"
#include "linalg/meter.hpp"

namespace pcgbandit {
namespace {

using wire::Items;
using wire::Packed;
using List = std::vector<Packed>;

constexpr std::size_t maxNotes = 200;  // in a run, so that a server cannot flood the log
constexpr double mostStepsLeft = 1e9;  // more is no end at all
constexpr double lastWait = 1;         // seconds, for the reply that brings the final state

std::string hexDigits(std::seed_seq&& seeds) {
    std::uint32_t words[4];
    seeds.generate(words, words + 4);
    char text[33];
    std::snprintf(text, sizeof text, "%08x%08x%08x%08x", words[0], words[1], words[2], words[3]);
    return text;
}

std::string newJobId() {
    std::random_device random;
    return hexDigits({random(), random(), random(), random()});
}

std::string shortened(const std::string& name) {
    if (name.size() <= wire::maxName) return name;
    std::size_t length = wire::maxName - 33;
    while (length && (name[length] & 0xc0) == 0x80) --length;  // not inside a UTF-8 character
    return name.substr(0, length) + "~" + hexDigits(std::seed_seq(name.begin(), name.end()));
}

std::string keyOf(const StreamInfo& s) {
    return shortened(s.region + "/" + s.field + "/" + s.entry + (s.symmetric ? "" : "/asymmetric"));
}

Packed declarationOf(const Arm& arm, std::size_t id) {
    return Packed::map({{"id", long(id)}, {"name", arm.name}, {"config", arm.config}});
}

Packed bytesOrNil(const std::string& bytes) {
    return bytes.empty() ? Packed() : Packed::binary(bytes.data(), bytes.size());
}

}  // namespace

Client::Client(JobInfo job)
    : job_(std::move(job)),
      id_(newJobId()),
      journal_(storeFolder(job_.caseFolder),
               {{"job", id_},
                {"ranks", job_.ranks},
                {"isa", job_.isa},
                {"application", job_.application},
                {"startTime", job_.startTime}},
               job_.warn) {}

void Client::loadState(const StreamInfo& info) {
    if (!std::exchange(stateLoaded_, true)) {
        try {
            state_ = SavedState::read(storeFolder(job_.caseFolder));
        } catch (const Invalid& error) {
            journal_.setStateAside(error.what());
        }
        // A repeatable run must not depend on the runs before it.
        if (info.deterministic && !job_.restarted) state_ = {};
    }
    if (info.warmStart.empty() || !warm_.learner.empty()) return;
    try {
        warm_ = SavedState::read(storeFolder(info.warmStart));
        if (warm_.learner.empty())
            throw Invalid("it has no postProcessing/PCGBandit/state.msgpack");
        if (conversation_) conversation_->reintroduce();
    } catch (const Invalid& error) {
        job_.warn("Cannot start warm from " + info.warmStart + ": " + error.what() +
                  ". Name a case that has run with PCGBandit. Learning starts afresh.");
    }
}

void Client::declare(const StreamInfo& info) {
    StreamState stream;
    stream.info = info;
    stream.declaration = Packed::map({{"id", long(streams_.size())},
                                      {"key", keyOf(info)},
                                      {"region", shortened(info.region)},
                                      {"field", shortened(info.field)},
                                      {"entry", shortened(info.entry)},
                                      {"symmetric", info.symmetric},
                                      {"tolerance", info.tolerance},
                                      {"relTol", info.relTol},
                                      {"own", shortened(info.own)},
                                      {"controls", info.controls}});
    journal_.add(job_.startTime, {{"streams", List{stream.declaration}}});

    const Arm* first = &*info.first;
    if (!info.pinned) {
        loadState(info);
        for (const SavedState* saved : {&warm_, &state_}) {
            const auto choice = saved->choices.find(keyOf(info));
            if (info.open && choice != saved->choices.end()) first = &choice->second;
        }
        if (!conversation_) conversation_.emplace(id_, job_.server, job_.keyFile, job_.warn);
        deterministic_ |= info.deterministic;
        urgent_ |= info.deterministic || info.waitsOnce;
    }
    stream.guessing = !info.pinned && info.open && first == &*info.first;
    stream.schedule.leader = idOf(*first, job_.startTime);
    streams_.push_back(std::move(stream));
}

std::uint16_t Client::idOf(const Arm& arm, double time) {
    const auto known = std::find_if(arms_.begin(), arms_.end(), [&](const Arm& other) {
        return other.name == arm.name && other.config == arm.config;
    });
    if (known != arms_.end()) return std::uint16_t(known - arms_.begin());
    journal_.add(time, {{"arms", List{declarationOf(arm, arms_.size())}}});
    arms_.push_back(arm);
    return std::uint16_t(arms_.size() - 1);
}

void Client::describe(std::size_t id, double time, const Statistics& s) {
    StreamState& stream = streams_[id];
    if (std::exchange(stream.guessing, false) && !stream.planned) {
        const Arm first =
            catalogue::builtIn(stream.info.symmetric, stream.info.ownIsSmoother(), s.dominance);
        stream.schedule.leader = idOf(first, time);
    }
    stream.statistics = Packed::map({{"stream", long(id)},
                                     {"rows", long(s.rows)},
                                     {"nonzeros", long(s.nonzeros)},
                                     {"minRows", long(s.minRows)},
                                     {"bandwidth", s.bandwidth},
                                     {"dominance", s.dominance},
                                     {"contrast", s.contrast},
                                     {"anisotropy", s.anisotropy},
                                     {"foreign", s.foreign}});
    stream.described = false;
    journal_.update(time, {{"statistics", {{std::to_string(id), *stream.statistics}}}});
}

Choice Client::choose(std::size_t id, double time) {
    StreamState& stream = streams_[id];
    if (!stream.info.pinned) {
        // Any stream may be the first of a step, and it converses for all.
        const bool waits = deterministic_ || (stream.info.waitsOnce && !stream.planned);
        converse(time, waits ? Conversation::patience + 1 : 0, false);
    }
    const Schedule::Block block = stream.schedule.next();
    const std::uint16_t leader = stream.schedule.leader;
    return {arms_[block.arm].method,
            arms_[leader].method,
            block.arm,
            leader,
            block.ticket,
            block.probability,
            block.caps};
}

void Client::record(const SolveRecord& record) {
    journal_.add(record);
    StreamState& stream = streams_[record.stream];
    if (stream.info.pinned) return;
    if (record.ticket && Status(record.status) > Status::empty)
        stream.schedule.abandon(record.ticket);
    pace_.add(record, record.ticket && !stream.schedule.continues(record.ticket));
    if (conversation_->open()) backlog_.add(record);
}

void Client::converse(double time, double wait, bool last) {
    // Reports go out and plans come in between time steps, so that both cover whole ones.
    const bool newStep = std::exchange(time_, time) != time;
    if (newStep) urgent_ |= pace_.endStep();
    if (!urgent_ && !last && (!newStep || (wait == 0 && conversation_->resting()))) return;
    const double deadline = wallSeconds() + wait;
    const auto listen = [&] {
        while (const auto reply =
                   conversation_->listen(streams_.size(), std::max(0.0, deadline - wallSeconds())))
            apply(*reply, time);
    };
    listen();
    // A second round repeats the hello for a server that asked for it.
    for (int round = 0; round < (wait > 0 ? 2 : 1); ++round) {
        const Conversation::Turn turn = conversation_->turn(urgent_ || wait > 0);
        if (turn == Conversation::Turn::wait || (round && turn == Conversation::Turn::report))
            break;
        report(turn == Conversation::Turn::introduce, last);
        if (wait > 0) listen();
    }
}

Packed Client::hello() const {
    const std::vector<std::string> names = availableMethods();
    List methods(names.begin(), names.end());
    if (job_.ranks > 1) methods.emplace_back("gather");
    return Packed::map(
        {{"ranks", job_.ranks},
         {"isa", job_.isa},
         {"methods", methods},
         {"seed", job_.seed ? Packed(*job_.seed) : Packed()},
         {"group", job_.group.empty() ? Packed() : Packed(shortened(job_.group))},
         {"case", hexDigits(std::seed_seq(job_.caseFolder.begin(), job_.caseFolder.end()))},
         {"state", bytesOrNil(state_.learner)},
         {"warmStart", bytesOrNil(warm_.learner)}});
}

void Client::report(bool introduce, bool last) {
    List streams, statistics, arms, queued;
    for (StreamState& stream : streams_) {
        queued.emplace_back(stream.schedule.queued());
        if (stream.info.pinned) continue;
        if (!std::exchange(stream.declared, true) || introduce)
            streams.push_back(stream.declaration);
        if (stream.statistics && (!std::exchange(stream.described, true) || introduce))
            statistics.push_back(*stream.statistics);
    }
    for (std::size_t id = introduce ? 0 : armsDeclared_; id < arms_.size(); ++id)
        arms.push_back(declarationOf(arms_[id], id));
    armsDeclared_ = arms_.size();

    Items items = {{"queued", queued}};
    backlog_.moveTo(items);
    if (introduce) items.emplace_back("hello", hello());
    if (!streams.empty()) items.emplace_back("streams", streams);
    if (!arms.empty()) items.emplace_back("arms", arms);
    if (!statistics.empty()) items.emplace_back("statistics", statistics);
    // A repeatable run must not depend on where it is to end.
    const double left = job_.stepsLeft && !last && !deterministic_ ? job_.stepsLeft() : -1;
    if (left >= 0 && left < mostStepsLeft) items.emplace_back("left", long(left + 0.5));
    if (last) items.emplace_back("bye", true);
    conversation_->send(std::move(items));
    pace_.reported();
    urgent_ = false;
}

void Client::apply(const Reply& reply, double time) {
    pace_.follow(reply.spacing, reply.alarm);
    for (const std::string& note : reply.notes) {
        if (++notes_ <= maxNotes) job_.note(note);
    }
    if (reply.damaged && !state_.learner.empty()) {
        journal_.setStateAside("the server cannot read it");
        state_ = {};
    }
    for (const Reply::Plan& plan : reply.plans) {
        StreamState& stream = streams_[plan.stream];
        if (stream.info.pinned || arms_.size() >= maxArms) continue;
        stream.planned = true;
        stream.schedule.lead(idOf(reply.arms.at(plan.leader), time));
        for (const Reply::Block& block : plan.blocks) {
            if (stream.schedule.blocks.size() == maxBlocks || arms_.size() >= maxArms) break;
            stream.schedule.blocks.push_back({block.ticket, idOf(reply.arms.at(block.arm), time),
                                              block.steps, block.probability, block.caps});
        }
    }
    if (!reply.bandits.empty()) {
        Items configs;
        for (const auto& [name, arm] : reply.arms) configs.emplace_back(name, arm.config);
        journal_.update(time, {{"bandits", reply.bandits}, {"configs", configs}});
    }
    if (reply.learner) {
        for (const auto& [key, name] : reply.choices) {
            if (state_.choices.size() < 4 * maxStreams)
                state_.choices.insert_or_assign(key, reply.arms.at(name));
        }
        state_.learner = *reply.learner;
        journal_.save(state_);
    }
}

void Client::finish(double time) {
    if (conversation_) {
        converse(time, lastWait, true);
        conversation_->close();
    }
    journal_.close(time);
}

}  // namespace pcgbandit

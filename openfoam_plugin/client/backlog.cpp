#include "backlog.hpp"

#include <algorithm>
#include <utility>

#include "linalg/types.hpp"

namespace pcgbandit {
namespace {

constexpr std::size_t maxRecords = 16384;
constexpr int detailedSteps = 3;  // before the end, and on each side of an event

bool eventful(const SolveRecord& r) {
    return r.ticket || (r.flags & SolveRecord::firstSetUp) || Status(r.status) > Status::empty;
}

}  // namespace

void Backlog::Stream::sumOldestStep() {
    const std::int32_t oldest = recent.front().step;
    for (; !recent.empty() && recent.front().step == oldest; recent.pop_front()) {
        arm = recent.front().arm;
        setUp += recent.front().setUp;
        seconds += recent.front().setUp + recent.front().solve;
    }
    --recentSteps;
    ++summedSteps;
}

void Backlog::add(const SolveRecord& record) {
    if (record.stream >= streams_.size()) streams_.resize(record.stream + 1);
    Stream& stream = streams_[record.stream];
    // An event in one stream keeps the steps of all, because streams may share a bandit.
    if (eventful(record) && std::exchange(eventfulStep_, record.step) != record.step) {
        keepRecent();
        for (Stream& each : streams_) each.stepsToKeep = detailedSteps + 1;
    }
    if (std::exchange(stream.step, record.step) != record.step && record.step != eventfulStep_)
        stream.stepsToKeep = std::max(stream.stepsToKeep - 1, 0);
    if (stream.stepsToKeep || record.step == eventfulStep_) return keep(record);
    stream.recentSteps += stream.recent.empty() || stream.recent.back().step != record.step;
    stream.recent.push_back(record);
    if (stream.recentSteps > detailedSteps || stream.recent.size() > maxRecords)
        stream.sumOldestStep();
}

void Backlog::keep(const SolveRecord& record) {
    if (records_.size() == maxRecords)
        records_.erase(records_.begin(), records_.begin() + maxRecords / 2);
    records_.push_back(record);
}

void Backlog::keepRecent() {
    for (Stream& stream : streams_) {
        for (const SolveRecord& record : stream.recent) keep(record);
        stream.recent.clear();
        stream.recentSteps = 0;
    }
}

void Backlog::moveTo(wire::Items& report) {
    using wire::Packed;
    keepRecent();
    std::stable_sort(records_.begin(), records_.end(),
                     [](const SolveRecord& a, const SolveRecord& b) { return a.step < b.step; });
    std::vector<Packed> earlier;
    for (Stream& stream : streams_) {
        if (!stream.summedSteps) continue;
        earlier.push_back(Packed::map({{"stream", long(&stream - streams_.data())},
                                       {"arm", stream.arm},
                                       {"steps", std::exchange(stream.summedSteps, 0)},
                                       {"setup", std::exchange(stream.setUp, 0)},
                                       {"seconds", std::exchange(stream.seconds, 0)}}));
    }
    if (!earlier.empty()) report.emplace_back("earlier", earlier);
    report.emplace_back("solves",
                        Packed::binary(records_.data(), records_.size() * sizeof(SolveRecord)));
    records_.clear();
}

}  // namespace pcgbandit

#include "backlog.hpp"

#include <algorithm>

#include "linalg/types.hpp"

namespace pcgbandit {
namespace {

constexpr std::size_t maxRecords = 16384, foldEvery = 256;
constexpr int detailedSteps = 4;  // before the end, or before something happens

bool eventful(const SolveRecord& r) {
    return r.ticket || r.flags || Status(r.status) > Status::empty;
}

}  // namespace

void Backlog::add(const SolveRecord& record) {
    if (records_.size() == maxRecords)
        records_.erase(records_.begin(), records_.begin() + maxRecords / 2);
    records_.push_back(record);
    if (records_.size() % foldEvery == 0) fold();
}

void Backlog::fold() {
    auto end = std::find_if(records_.begin(), records_.end(), eventful);
    for (int steps = 0; steps < detailedSteps && end != records_.begin(); ++steps) {
        const std::int32_t step = end[-1].step;
        while (end != records_.begin() && end[-1].step == step) --end;
    }
    for (auto r = records_.begin(); r != end; ++r) {
        Sum& sum = sums_[r->stream];
        sum.steps += !sum.steps || sum.lastStep != r->step;
        sum.lastStep = r->step;
        sum.arm = r->arm;
        sum.setUp += r->setUp;
        sum.seconds += r->seconds;
    }
    records_.erase(records_.begin(), end);
}

void Backlog::moveTo(wire::Items& report) {
    using wire::Packed;
    fold();
    std::vector<Packed> earlier;
    for (const auto& [stream, sum] : sums_) {
        earlier.push_back(Packed::map({{"stream", stream},
                                       {"arm", sum.arm},
                                       {"steps", sum.steps},
                                       {"setup", sum.setUp},
                                       {"seconds", sum.seconds}}));
    }
    if (!earlier.empty()) report.emplace_back("earlier", earlier);
    report.emplace_back("solves",
                        Packed::binary(records_.data(), records_.size() * sizeof(SolveRecord)));
    records_.clear();
    sums_.clear();
}

}  // namespace pcgbandit

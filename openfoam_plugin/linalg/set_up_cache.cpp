#include "set_up_cache.hpp"

#include <algorithm>
#include <string_view>

#include "boomeramg.hpp"
#include "cholesky.hpp"
#include "incomplete_cholesky.hpp"
#include "multigrid.hpp"

namespace pcgbandit {
namespace {

Coarsening coarseningOf(const Method& m) {
    return {m.strength, std::string_view(m.prolongator) == "smoothed"};
}

bool shareSetUp(const Method& a, const Method& b) {
    return a.kind == b.kind && a.droptol == b.droptol && a.strength == b.strength &&
           coarseningOf(a).smoothed == coarseningOf(b).smoothed;
}

std::unique_ptr<SetUp> makeSetUp(const Method& m, Communicator& comm, LevelMatrix* fine) {
    switch (m.kind) {
        case Kind::amg:
            return std::make_unique<Multigrid>(comm, *fine, coarseningOf(m));
        case Kind::cholesky:
            return std::make_unique<Cholesky>();
        case Kind::ict:
            return std::make_unique<IncompleteCholesky>(m.droptol);
        case Kind::boomeramg:
            return makeBoomerAmg(comm, m.strength);
        default:
            throw Failure{Status::refused};
    }
}

}  // namespace

SetUpCache::Entry& SetUpCache::use(const Method& method, Communicator& comm, LevelMatrix* fine) {
    const auto found = std::find_if(entries_.begin(), entries_.end(),
                                    [&](const Entry& e) { return shareSetUp(e.method, method); });
    if (found != entries_.end()) {
        entries_.splice(entries_.begin(), entries_, found);
    } else {
        comm.together(
            [&] { entries_.push_front({method, makeSetUp(method, comm, fine), 0, ReuseRule()}); });
    }
    return entries_.front();
}

void SetUpCache::drop(const Method& method) {
    entries_.remove_if([&](const Entry& e) { return shareSetUp(e.method, method); });
}

void SetUpCache::trim(double limit, std::size_t keep) {
    while (entries_.size() > keep && bytes() > limit) entries_.pop_back();
}

double SetUpCache::bytes() const {
    double sum = 0;
    for (const Entry& entry : entries_) sum += entry.bytes;
    return sum;
}

}  // namespace pcgbandit

#include "set_up_cache.hpp"

#include <algorithm>

namespace pcgbandit {

SetUp& SetUpCache::use(const Method& method, Communicator& comm, LevelMatrix* fine) {
    const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const SetUp& s) {
        return s.method.sharesSetUpWith(method);
    });
    if (found != entries_.end()) {
        entries_.splice(entries_.begin(), entries_, found);
    } else {
        comm.collectiveTry(
            [&] { entries_.push_front({method, method.type->make(method, comm, fine)}); });
    }
    return entries_.front();
}

void SetUpCache::drop(const Method& method) {
    entries_.remove_if([&](const SetUp& s) { return s.method.sharesSetUpWith(method); });
}

void SetUpCache::trim(double limit, std::size_t keep) {
    while (entries_.size() > keep && bytes() > limit) entries_.pop_back();
}

double SetUpCache::bytes() const {
    double sum = 0;
    for (const SetUp& entry : entries_) sum += entry.bytes;
    return sum;
}

}  // namespace pcgbandit

// The set-ups of one field, shared by the arms that can share them, within a memory limit.
#pragma once

#include <list>

#include "linalg/method.hpp"
#include "reuse_rule.hpp"

namespace pcgbandit {

struct SetUp {
    static constexpr unsigned long copied = -1;  // the version of another field's matrix

    Method method;
    std::unique_ptr<Preconditioner> preconditioner;
    unsigned long version = 0;  // of the matrix that it was built from; 0 before that
    ReuseRule rule{};
    unsigned long lastUse = 0;        // the matrix's version then
    double bytes = 0, buildWork = 0;  // on the rank where each is largest
};

class SetUpCache {
public:
    // The method's set-up, made if need be and not yet built
    SetUp& use(const Method& method, Communicator& comm, LevelMatrix* fine);
    // Null if there is none
    const SetUp* latest() const { return entries_.empty() ? nullptr : &entries_.front(); }
    void drop(const Method& method);
    // Drops the least recently used until the rest fit, but keeps the `keep` most recent.
    void trim(double bytes, std::size_t keep);
    double bytes() const;

private:
    std::list<SetUp> entries_;  // most recently used first
};

}  // namespace pcgbandit

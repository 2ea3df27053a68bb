// The set-ups of one field, shared by the arms that can share them, within a memory limit.
#pragma once

#include <list>

#include "level_matrix.hpp"
#include "method.hpp"
#include "reuse_rule.hpp"
#include "set_up.hpp"

namespace pcgbandit {

class SetUpCache {
public:
    struct Entry {
        static constexpr unsigned long inherited = -1;  // the version of another field's matrix

        Method method;
        std::unique_ptr<SetUp> setUp;
        unsigned long version = 0;  // of the matrix that it was built from; 0 before that
        ReuseRule rule;
        unsigned long lastUse = 0;        // the matrix's version then
        double bytes = 0, buildWork = 0;  // on the rank where each is largest
    };

    // The method's entry, made if need be and not yet built. Multigrid needs `fine`.
    Entry& use(const Method& method, Communicator& comm, LevelMatrix* fine);
    // Null if there is none
    const Entry* latest() const { return entries_.empty() ? nullptr : &entries_.front(); }
    void drop(const Method& method);
    // Drops the least recently used until the rest fit, but keeps the `keep` most recent.
    void trim(double bytes, std::size_t keep);
    void clear() { entries_.clear(); }
    double bytes() const;

private:
    std::list<Entry> entries_;  // most recently used first
};

}  // namespace pcgbandit

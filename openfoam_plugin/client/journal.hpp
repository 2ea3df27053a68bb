// The files under postProcessing/PCGBandit. See docs/formats.md. A disk that refuses them costs one
// warning, and nothing else.
#pragma once

#include <functional>

#include "files.hpp"
#include "sampler.hpp"
#include "saved_state.hpp"
#include "wire.hpp"

namespace pcgbandit {

using Speaker = std::function<void(const std::string&)>;

class Journal {
public:
    Journal(std::string folder, const wire::Items& header, Speaker warn);

    void add(const SolveRecord& record);
    void add(double time, wire::Items event);
    // An event's keys, with items by name. In a long run an item may be dropped for a later one of
    // its name.
    void update(double time, const std::map<std::string, wire::Items>& news);
    void flush();
    // Marks the run as having ended normally.
    void close(double time);

    void save(const SavedState& state);
    // Renames a state that does not open, and says so.
    void setStateAside(const std::string& cause);

private:
    std::string stamped(wire::Items event) const;
    wire::Items heldBack() const;
    void fail();

    std::string folder_, run_;
    Speaker warn_;
    std::string solves_, events_;  // not yet written
    Sampler sampler_;
    std::map<std::string, std::map<std::string, wire::Packed>> news_;
    long stored_ = 0, eventBytes_ = 0, step_ = -1;
    long seenAtEvent_ = 0, newsDue_ = 0;  // in solves
    double time_ = 0, opened_, flushAt_ = 0;
    bool writing_ = true, warned_ = false;
};

}  // namespace pcgbandit

// The files under postProcessing/PCGBandit. See docs/formats.md. A disk that refuses them costs one
// warning, and nothing else.
#pragma once

#include <fstream>
#include <functional>

#include "arm.hpp"
#include "wire.hpp"

namespace pcgbandit {

struct SolveRecord {
    double time;
    std::int32_t step;
    std::uint16_t stream, arm;
    std::uint32_t ticket;
    float probability, initial, target, reached, final;
    std::uint32_t iterations;
    float setUp, solve, seconds, overhead;
    std::uint8_t status, flags;
    std::uint16_t component;
};
static_assert(sizeof(SolveRecord) == 64 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

struct SavedState {
    // Empty if there is no such file. Throws Invalid if it does not open.
    static SavedState read(const std::string& folder);

    std::map<std::string, Arm> choices;  // by stream key
    std::string learner;
};

// Writes a file whole or not at all, and makes its folder.
bool writeWhole(const std::string& path, const std::string& bytes);

using Speaker = std::function<void(const std::string&)>;

class Journal {
public:
    Journal(std::string folder, const wire::Items& header, Speaker warn);

    void add(const SolveRecord& record);
    void add(double time, wire::Items event);
    void flush();

    void save(const SavedState& state);
    // Renames a state that does not open, and says so.
    void setStateAside(const std::string& cause);

private:
    void fail();

    std::string folder_;
    Speaker warn_;
    std::ofstream solves_, events_;
    std::vector<SolveRecord> unwritten_;
    long count_ = 0;
    double opened_, flushAt_ = 0;
    bool warned_ = false;
};

}  // namespace pcgbandit

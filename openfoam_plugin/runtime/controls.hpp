// What an fvSolution entry asks of PCGBandit. docs/keywords.md lists the keys.
#pragma once

#include "client/advisor.hpp"

namespace pcgbandit {

// A dictionary as the host has read it. A value that is malformed is a std::monostate.
struct Entry {
    using Value = std::variant<std::monostate, Setting, std::shared_ptr<Entry>>;
    std::vector<std::pair<std::string, Value>> items;
};

// What the host's names mean
struct Vocabulary {
    std::vector<std::string> solvers, preconditioners;
    std::function<std::string(const std::string&)> absolutePath;
};

struct DumpRule {
    double start = -unlimited;
    long every = 1, count = 0;
};

struct Controls {
    // Throws Invalid.
    Controls(const Entry& entry, bool symmetric, const Vocabulary& vocabulary);

    // The caller adds the names and the tolerances.
    StreamInfo info;
    std::string ownSolver;  // empty unless the entry names it
    long backstop = -1;
    DumpRule dump;
    // Whether the user listed or pinned the arms
    bool explicitArms = false;
    std::vector<std::string> warnings;

private:
    void read(const std::string& key, const Entry::Value& value, const Vocabulary& vocabulary);
    void readPreconditioner(const Entry::Value& value, std::vector<std::string> known);
    void chooseFirstArm();
};

// The warning for a key that nobody reads
std::string unknownKey(const std::string& key, const std::vector<std::string>& known);

}  // namespace pcgbandit

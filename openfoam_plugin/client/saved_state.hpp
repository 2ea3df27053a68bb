// What the next run resumes from. See docs/formats.md.
#pragma once

#include "arm.hpp"

namespace pcgbandit {

struct SavedState {
    // Of the store in `folder`. Empty if there is none. Throws Invalid if it does not open.
    static SavedState read(const std::string& folder);
    // Returns false and sets errno if it fails.
    bool write(const std::string& folder) const;
    // Renames the state that does not open, and returns its new path, or "".
    static std::string setAside(const std::string& folder);

    std::map<std::string, Arm> choices;  // by stream key
    std::string learner;
};

}  // namespace pcgbandit

// A named configuration, checked against all that the plugin will accept from a file or a server.
#pragma once

#include "linalg/method.hpp"
#include "settings.hpp"

namespace pcgbandit {

struct Arm {
    // Throws Invalid for an unknown key, word or range.
    Arm(std::string name, Settings config);

    std::string name;
    Settings config;
    Method method;
};

// Indexed by Kind
const std::vector<std::string>& methodNames();

}  // namespace pcgbandit

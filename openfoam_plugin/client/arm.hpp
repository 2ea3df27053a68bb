// A named configuration, checked against all that the plugin will accept from a file or a server.
#pragma once

#include "linalg/method.hpp"
#include "settings.hpp"

namespace pcgbandit {

struct Arm {
    // Throws Invalid for an unknown key, word or range, or for a key of another method.
    Arm(std::string name, Settings config);

    std::string name;
    Settings config;
    Method method;
};

// The methods that the host runs: the user's own solver, another of its solvers, and one of its
// preconditioners in our CG. Their options have OpenFOAM's names, and unset ones its defaults.
const MethodType& ownMethod();
const MethodType& stockMethod();
const MethodType& foamMethod();

// Those, and then the linear algebra's
const std::vector<const MethodType*>& methodTypes();

// Of the methods that this build can run
std::vector<std::string> availableMethods();

}  // namespace pcgbandit

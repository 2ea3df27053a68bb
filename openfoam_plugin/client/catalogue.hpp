// The arms and keywords that Python defines, compiled in so that they serve without a server.
#pragma once

#include "arm.hpp"

namespace pcgbandit::catalogue {

// Throws Invalid, with the nearest name, for an unknown one.
Arm arm(const Atom& name);

// The arm to play before a server has answered: for "symmetric", "asymmetric" or "paper".
Arm builtIn(const std::string& use);

// The same once the matrix is known. `dominance` is as in docs/protocol.md.
Arm builtIn(bool symmetric, bool ownIsSmoother, double dominance);

bool isKeyword(const std::string& key);

// Whether the keyword, with no `arms` beside it, asks for the published solver's arms.
bool selectsPublishedArms(const std::string& key);

// The value as the server expects it. Throws Invalid. The plugin's own keywords pass as they are.
Setting checked(const std::string& key, const Setting& setting);

// Ours, and those that stock solvers and applications read from a solver's entry
const std::vector<std::string>& knownKeys();

}  // namespace pcgbandit::catalogue

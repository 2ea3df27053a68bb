// Every method of the linear algebra. docs/adding-a-method.md shows how to add one.
#pragma once

#include "method.hpp"

namespace pcgbandit {

// Those that this build lacks have neither `make` nor `iterate`.
const std::vector<const MethodType*>& registry();

// With its defaults. Throws std::out_of_range for an unknown name.
Method methodNamed(std::string_view name);

}  // namespace pcgbandit

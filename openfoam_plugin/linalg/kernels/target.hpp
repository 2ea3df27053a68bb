// Compiles the functions between PCGBANDIT_TARGET and PCGBANDIT_END_TARGET for an instruction set
// that the rest of the program may not assume. Headers with functions that other files share must
// come before it, or the linker could pick this file's copy for them all.
#pragma once

#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

#include "kernels.hpp"

#define PCGBANDIT_PRAGMA(text) _Pragma(#text)

#ifdef __clang__
#define PCGBANDIT_TARGET(features) \
    PCGBANDIT_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define PCGBANDIT_END_TARGET PCGBANDIT_PRAGMA(clang attribute pop)
#else
#define PCGBANDIT_TARGET(features) PCGBANDIT_PRAGMA(GCC target(features))
#define PCGBANDIT_END_TARGET
#endif

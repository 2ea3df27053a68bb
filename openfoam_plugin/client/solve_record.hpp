// One solve, as it is stored and reported. See docs/formats.md.
#pragma once

#include <cstdint>

#include "linalg/types.hpp"

namespace pcgbandit {

struct SolveRecord {
    static constexpr std::uint8_t firstSetUp = 1;  // among the flags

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

}  // namespace pcgbandit

// Every aarch64 processor has NEON, so this needs no target of its own.
#ifdef __aarch64__
#include <arm_neon.h>

#include "kernel_templates.hpp"

namespace pcgbandit {
namespace {

struct Neon {
    static constexpr const char* name = "neon";
    static constexpr int lanes = 4;
    static constexpr double windowCost = 1.25, gatherCost = 1.5;  // counted, not timed
    using Floats = Register<float, lanes>::type;
    using Doubles = Register<double, lanes / 2>::type;
    using Indexes = Register<Index, lanes>::type;

    static Indexes spread(const std::uint8_t* bytes) {
        return Indexes(vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(load<std::uint32_t>(bytes))))));
    }

    static Indexes spread(const std::uint16_t* words) {
        return Indexes(vmovl_u16(load<uint16x4_t>(words)));
    }

    // The table look-up picks bytes, so a pick p becomes the four numbers 4 p to 4 p + 3.
    static Floats window(const float* x, const std::uint8_t* pick) {
        const uint8x16x2_t table{{load<uint8x16_t>(x), load<uint8x16_t>(x + lanes)}};
        return Floats(vqtbl2q_u8(table, uint8x16_t(spread(pick) * 0x04040404 + 0x03020100)));
    }

    static Doubles widen(const float* x) { return Doubles(vcvt_f64_f32(load<float32x2_t>(x))); }
};

}  // namespace

extern const Kernels neonKernels = Loops<Neon>::table;

}  // namespace pcgbandit
#endif

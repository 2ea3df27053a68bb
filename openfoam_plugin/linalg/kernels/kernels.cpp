// The portable kernels, and the choice between the instruction sets.
#include <cstdlib>
#include <cstring>

#include "kernel_templates.hpp"

namespace pcgbandit {
namespace {

// The tests also build it 16 wide, to run AVX-512's loops on any processor.
#ifndef PCGBANDIT_PORTABLE_LANES
#define PCGBANDIT_PORTABLE_LANES 4
#endif

struct Portable {
    static constexpr const char* name = "portable";
    static constexpr int lanes = PCGBANDIT_PORTABLE_LANES;
    static constexpr double windowCost = lanes == 4 ? 1.8 : 1, gatherCost = 1.5;
    using Floats = Register<float, lanes>::type;
    using Doubles = Register<double, lanes / 2>::type;
    using Indexes = Register<Index, lanes>::type;

    static Floats window(const float* x, const std::uint8_t* pick) {
        return gather<Floats>(x, pick);
    }

    static Doubles widen(const float* x) {
        using Narrow = Register<float, lanes / 2>::type;
        return __builtin_convertvector(load<Narrow>(x), Doubles);
    }

    template <class T>
    static Indexes spread(const T* x) {
        using Narrow = typename Register<T, lanes>::type;
        return __builtin_convertvector(load<Narrow>(x), Indexes);
    }
};

const Kernels* choose() {
    const std::vector<const Kernels*> available = availableKernels();
    const char* wanted = std::getenv("PCGBANDIT_ISA");
    for (const Kernels* table : available) {
        if (wanted && std::strcmp(wanted, table->name) == 0) return table;
    }
    return available.front();
}

}  // namespace

extern const Kernels avx512Kernels, avx2Kernels, neonKernels;

std::vector<const Kernels*> availableKernels() {
    std::vector<const Kernels*> available;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
        available.push_back(&avx512Kernels);
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        available.push_back(&avx2Kernels);
    }
#elif defined(__aarch64__)
    available.push_back(&neonKernels);
#endif
    available.push_back(&Loops<Portable>::table);
    return available;
}

const Kernels& kernels() {
    static const Kernels* const chosen = choose();
    return *chosen;
}

}  // namespace pcgbandit

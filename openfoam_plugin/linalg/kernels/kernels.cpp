// The portable kernels, and the choice between the instruction sets.
#include <cstdlib>
#include <cstring>

#include "kernel_templates.hpp"

namespace pcgbandit {
namespace {

struct Portable {
    static constexpr const char* name = "portable";
    static constexpr int lanes = 4;
    static constexpr double windowCost = 1.8, gatherCost = 1.5;

    static Register<float, 4>::type window(const float* x, const std::uint8_t* pick) {
        return Register<float, 4>::type{x[pick[0]], x[pick[1]], x[pick[2]], x[pick[3]]};
    }

    static Register<double, 2>::type widen(const float* x) {
        return Register<double, 2>::type{x[0], x[1]};
    }

    template <class T>
    static Register<Index, 4>::type spread(const T* x) {
        return __builtin_convertvector(load<typename Register<T, 4>::type>(x),
                                       Register<Index, 4>::type);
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

extern const Kernels avx512Kernels, avx2Kernels;

std::vector<const Kernels*> availableKernels() {
    std::vector<const Kernels*> available;
#ifdef PCGBANDIT_X86_KERNELS
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
        available.push_back(&avx512Kernels);
    }
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        available.push_back(&avx2Kernels);
    }
#endif
    available.push_back(&Loops<Portable>::table);
    return available;
}

const Kernels& kernels() {
    static const Kernels* const chosen = choose();
    return *chosen;
}

}  // namespace pcgbandit

#ifdef __x86_64__
#include <immintrin.h>

#include "target.hpp"

PCGBANDIT_TARGET("avx2,fma")
#define XXH_VECTOR 2  // AVX2, which the pragma does not announce
#include "kernel_templates.hpp"

namespace pcgbandit {
namespace {

struct Avx2 {
    static constexpr const char* name = "avx2";
    static constexpr int lanes = 8;
    static constexpr double windowCost = 1.5, gatherCost = 2.5;

    static __m256i spread(const std::uint8_t* bytes) {
        return _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(load<long long>(bytes)));
    }

    static __m256i spread(const std::uint16_t* words) {
        return _mm256_cvtepu16_epi32(load<__m128i>(words));
    }

    static __m256 window(const float* x, const std::uint8_t* pick) {
        const __m256i picks = spread(pick);
        return _mm256_blendv_ps(_mm256_permutevar8x32_ps(load<__m256>(x), picks),
                                _mm256_permutevar8x32_ps(load<__m256>(x + lanes), picks),
                                _mm256_castsi256_ps(_mm256_slli_epi32(picks, 28)));
    }

    static __m256d widen(const float* x) { return _mm256_cvtps_pd(load<__m128>(x)); }
};

}  // namespace

extern const Kernels avx2Kernels = Loops<Avx2>::table;

}  // namespace pcgbandit
PCGBANDIT_END_TARGET
#endif

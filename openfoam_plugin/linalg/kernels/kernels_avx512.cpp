#ifdef __x86_64__
#include <immintrin.h>

#include "target.hpp"

PCGBANDIT_TARGET("avx512f,avx512dq,avx512bw,avx512vl,fma")
#define XXH_VECTOR 2  // AVX2, which the pragma does not announce
#include "kernel_templates.hpp"

namespace pcgbandit {
namespace {

struct Avx512 {
    static constexpr const char* name = "avx512";
    static constexpr int lanes = 16;
    static constexpr double windowCost = 1.35, gatherCost = 3;

    static __m512i spread(const std::uint8_t* bytes) {
        return _mm512_maskz_cvtepu8_epi32(0xffff, load<__m128i>(bytes));
    }

    static __m512i spread(const std::uint16_t* words) {
        return _mm512_maskz_cvtepu16_epi32(0xffff, load<__m256i>(words));
    }

    static __m512 window(const float* x, const std::uint8_t* pick) {
        return _mm512_permutex2var_ps(load<__m512>(x), spread(pick), load<__m512>(x + lanes));
    }

    static Index dropZeros(Index count, const Index* columns, Entries to) {
        Index kept = 0;
        for (Index k = 0; k < count; k += 8) {
            const __m512d values = load<__m512d>(to.value + k);
            const __mmask8 within = count - k < 8 ? (1 << (count - k)) - 1 : 0xff;
            const __mmask8 keep = _mm512_mask_cmpneq_pd_mask(within, values, __m512d{});
            const Index more = __builtin_popcount(keep);
            const __mmask8 front = (1 << more) - 1;
            _mm256_mask_storeu_epi32(to.column + kept, front,
                                     _mm256_maskz_compress_epi32(keep, load<__m256i>(columns + k)));
            _mm512_mask_storeu_pd(to.value + kept, front, _mm512_maskz_compress_pd(keep, values));
            kept += more;
        }
        return kept;
    }

    static __m512d widen(const float* x) { return _mm512_maskz_cvtps_pd(0xff, load<__m256>(x)); }
};

}  // namespace

extern const Kernels avx512Kernels = Loops<Avx512>::table;

}  // namespace pcgbandit
PCGBANDIT_END_TARGET
#endif

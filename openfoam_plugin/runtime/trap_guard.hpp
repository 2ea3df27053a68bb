// OpenFOAM turns floating-point traps on, so a bad arm would end the job before any fallback.
#pragma once

#include <cfenv>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace pcgbandit {

// Holds the traps off while it lives. Threads started meanwhile inherit that.
class TrapGuard {
public:
    TrapGuard() { feholdexcept(&saved_); }
    ~TrapGuard() { fesetenv(&saved_); }
    TrapGuard(const TrapGuard&) = delete;

    // Denormal numbers are common in single precision, and slow.
    void flushDenormals() {
#ifdef __SSE__
        _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
        unsigned long control;
        asm volatile("mrs %0, fpcr" : "=r"(control));
        asm volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
    }

private:
    std::fenv_t saved_;
};

}  // namespace pcgbandit

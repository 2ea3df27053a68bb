// Vector registers of any width, by the vector extension of GCC and Clang. Each file that includes
// this may compile it for another instruction set, so it has internal linkage.
#pragma once

#include "linalg/types.hpp"

#ifdef __clang__
#define PCGBANDIT_SHUFFLE(Indexes, v, ...) __builtin_shufflevector(v, v, __VA_ARGS__)
#else
#define PCGBANDIT_SHUFFLE(Indexes, v, ...) __builtin_shuffle(v, Indexes{__VA_ARGS__})
#endif

namespace pcgbandit {
namespace {

template <class T, int L>
struct Register {
    typedef T type __attribute__((vector_size(L * sizeof(T))));
};

template <class V, class T>
inline V load(const T* from) {
    V v;
    __builtin_memcpy(&v, from, sizeof v);
    return v;
}

template <class V, class T>
inline void store(T* to, V v) {
    __builtin_memcpy(to, &v, sizeof v);
}

#if !defined(__clang__) && __GNUC__ < 9
#define __builtin_convertvector(v, ...) convertLanes<__VA_ARGS__>(v)

template <class To, class From>
inline To convertLanes(From from) {
    constexpr int lanes = sizeof from / sizeof from[0];
    decltype(+from[0]) in[lanes];
    std::decay_t<decltype(To{}[0])> out[lanes];
    for (int lane = 0; lane < lanes; ++lane) in[lane] = from[lane];
    for (int lane = 0; lane < lanes; ++lane) out[lane] = in[lane];
    return load<To>(out);
}
#endif

// Asks for what a stream will need soon. Beyond the caches, the
// processor's own guess comes too late for a loop with this many streams.
template <bool backwards = false, class T>
inline void prefetch(const T* stream) {
    constexpr std::uintptr_t bytes = 2048;
    const auto here = reinterpret_cast<std::uintptr_t>(stream);
    __builtin_prefetch(reinterpret_cast<void*>(backwards ? here - bytes : here + bytes));
}

template <class V>
inline V magnitude(V v) {
    if constexpr (sizeof(V) > sizeof(double)) {
        using Bits = decltype(v < 0);
        return V(Bits(v) & ~Bits(-V{}));
    } else {
        return v < 0 ? -v : v;
    }
}

template <class V>
inline double total(V v) {
    double sum = 0;
    for (unsigned i = 0; i < sizeof v / sizeof v[0]; ++i) sum += v[i];
    return sum;
}

template <class I>
inline Index lowest(I v) {
    if constexpr (sizeof v == 2 * sizeof(Index)) {
        return v[0] < v[1] ? v[0] : v[1];
    } else {
        using Half = typename Register<Index, sizeof v / sizeof(Index) / 2>::type;
        const auto* halves = reinterpret_cast<const char*>(&v);
        const Half a = load<Half>(halves), b = load<Half>(halves + sizeof(Half));
        return lowest(a < b ? a : b);
    }
}

// By scalar loads, which are faster than the gather instructions of most processors.
template <class V, class T, class Places>
inline V gather(const T* x, const Places& c) {
    const auto at = [&](int lane) { return decltype(+V{}[0])(x[c[lane]]); };
    if constexpr (sizeof(V) == 16 * sizeof(at(0))) {
        return V{at(0), at(1), at(2),  at(3),  at(4),  at(5),  at(6),  at(7),
                 at(8), at(9), at(10), at(11), at(12), at(13), at(14), at(15)};
    } else if constexpr (sizeof(V) == 8 * sizeof(at(0))) {
        return V{at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)};
    } else if constexpr (sizeof(V) == 2 * sizeof(at(0))) {
        return V{at(0), at(1)};
    } else {
        return V{at(0), at(1), at(2), at(3)};
    }
}

}  // namespace
}  // namespace pcgbandit

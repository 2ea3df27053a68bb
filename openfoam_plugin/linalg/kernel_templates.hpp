// The loops of kernels.hpp for any register width. Each kernels_*.cpp compiles them for its own
// instruction set, so they have internal linkage and call nothing from the standard library.
#pragma once

#include "kernels.hpp"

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

template <class V>
inline V magnitude(V v) {
    return v < 0 ? -v : v;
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

// Isa gives `lanes` and `window(x, pick)`, which returns x[pick[i]] for picks below 2 * lanes.
template <class Isa>
struct Loops {
    static constexpr int L = Isa::lanes;
    using V = typename Register<float, L>::type;
    using D = typename Register<double, L / 2>::type;

    using I = typename Register<Index, L>::type;

    template <class R = V, class T, class Places>
    static R gather(const T* x, const Places& c) {
        const auto at = [&](int lane) { return decltype(+R{}[0])(x[c[lane]]); };
        if constexpr (L == 16) {
            return R{at(0), at(1), at(2),  at(3),  at(4),  at(5),  at(6),  at(7),
                     at(8), at(9), at(10), at(11), at(12), at(13), at(14), at(15)};
        } else if constexpr (L == 8) {
            return R{at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)};
        } else {
            return R{at(0), at(1), at(2), at(3)};
        }
    }

    // A slot starts at the lowest key still left, and every row whose next key is within reach of
    // that gives its entry.
    static Index deal(const SliceRows& rows, Layout layout, Index most, Index* bases,
                      Index* entries) {
        constexpr Index none = 0x7fffffff;
        const I end = load<I>(rows.end);
        I next = load<I>(rows.first), shift{};
        for (int lane = 0; lane < L && layout == Layout::diagonal; ++lane) shift[lane] = lane;
        const Index reach = layout == Layout::diagonal ? 1 : 2 * L;
        for (Index slots = 0;; ++slots, entries += L) {
            const I live = next < end;
            I gives = live;
            Index base = 0;
            if (layout != Layout::gather) {
                const I key = live ? gather<I>(rows.column, next & live) - shift : none;
                base = lowest(key);
                gives &= key - reach < base;
            }
            if (lowest(gives) == 0) return slots;
            if (slots == most) return -1;
            bases[slots] = base;
            store(entries, next | ~gives);
            next -= gives;
        }
    }

    static void fillSlot(const SliceRows& rows, Index base, const Index* entries, float* values,
                         std::uint8_t* picks, Index* columns) {
        const I used = load<I>(entries) >= 0, places = load<I>(entries) & used;
        store(values, used ? gather(rows.value, places) : V{});
        if (!picks && !columns) return;
        const I column = used ? gather<I>(rows.column, places) : base;
        if (columns) store(columns, column);
        if (picks)
            store(picks,
                  __builtin_convertvector(column - base, typename Register<std::uint8_t, L>::type));
    }

    // Calls use(values, x at their columns) for each slot of the slice, and moves m past them.
    template <bool backwards, class Use>
    static void eachSlot(SlicedView& m, Slice slice, const float* x, Use use) {
        const auto take = [](auto*& stream, int count) {
            return backwards ? stream -= count : (stream += count) - count;
        };
        if (Layout(slice.layout) == Layout::diagonal) {
            for (Index k = 0; k < slice.slots; ++k)
                use(take(m.value, L), load<V>(x + *take(m.base, 1)));
        } else if (Layout(slice.layout) == Layout::window) {
            for (Index k = 0; k < slice.slots; ++k)
                use(take(m.value, L), Isa::window(x + *take(m.base, 1), take(m.pick, L)));
        } else {
            for (Index k = 0; k < slice.slots; ++k)
                use(take(m.value, L), gather(x, take(m.column, L)));
        }
    }

    // Calls finish(row, centre, sum_j a_ij (x_j - centre)) for each slice. The centre is x at the
    // slice's own rows, or zero.
    template <bool centred, bool backwards = false, class Finish>
    static void sweep(SlicedView m, const float* x, Finish finish) {
        for (Index done = 0; done < m.slices; ++done) {
            const Index s = backwards ? m.slices - 1 - done : done;
            const V centre = centred ? load<V>(x + s * L) : V{};
            V sum{};
            eachSlot<backwards>(m, m.slice[s], x, [&](const float* values, V across) {
                sum += load<V>(values) * (centred ? across - centre : across);
            });
            finish(s * L, centre, sum);
        }
    }

    template <class Finish>
    static void sweepSquare(const SquareView& a, const float* x, Finish finish) {
        const auto whole = [finish, rowSum = a.rowSum](Index i, V centre, V sum) {
            finish(i, centre, sum + load<V>(rowSum + i) * centre);
        };
        a.backwards ? sweep<true, true>(a.offDiagonal, x, whole)
                    : sweep<true>(a.offDiagonal, x, whole);
    }

    static void multiply(const SlicedView& m, const float* x, float* y) {
        sweep<false>(m, x, [=](Index i, V, V sum) { store(y + i, sum); });
    }

    static void multiplyAdd(const SlicedView& m, const float* x, float* y) {
        sweep<false>(m, x, [=](Index i, V, V sum) { store(y + i, load<V>(y + i) + sum); });
    }

    static void product(const SquareView& a, const float* x, float* y) {
        sweepSquare(a, x, [=](Index i, V, V ax) { store(y + i, ax); });
    }

    static void residual(const SquareView& a, const float* b, const float* x, float* r) {
        sweepSquare(a, x, [=](Index i, V, V ax) { store(r + i, load<V>(b + i) - ax); });
    }

    static void relax(const SquareView& a, float omega, const float* b, const float* x, float* y) {
        sweepSquare(a, x, [=, weight = a.weight](Index i, V centre, V ax) {
            store(y + i, centre + omega * load<V>(weight + i) * (load<V>(b + i) - ax));
        });
    }

    static void relaxZero(const SquareView& a, float omega, const float* b, float* y) {
        const float* weight = a.weight;
        for (Index i = 0, n = a.offDiagonal.slices * L; i < n; i += L) {
            store(y + i, omega * load<V>(weight + i) * load<V>(b + i));
        }
    }

    static void l1Weights(const SlicedView& m, const float* rowSum, float* weight) {
        const float* value = m.value;
        for (Index s = 0; s < m.slices; ++s) {
            V diagonal = load<V>(rowSum + s * L), others{};
            for (Index k = 0; k < m.slice[s].slots; ++k, value += L) {
                diagonal -= load<V>(value);
                others += magnitude(load<V>(value));
            }
            const V norm = magnitude(diagonal) + others;
            store(weight + s * L, norm > 1e-30f ? 1 / norm : V{});
        }
    }

    static void rescale(SlicedView m, const float* factor) {
        for (Index s = 0; s < m.slices; ++s) {
            const V own = load<V>(factor + s * L);
            eachSlot<false>(m, m.slice[s], factor, [&](const float* values, V across) {
                store(const_cast<float*>(values), load<V>(values) * own * across);
            });
        }
    }

    static void gatherValues(std::size_t n, const float* from, const Index* index, float* to) {
        for (std::size_t i = 0; i < n; i += L) store(to + i, gather(from, index + i));
    }

    // Half a register of either precision, as doubles.
    template <class T>
    static D widen(const T* x) {
        if constexpr (sizeof(T) == sizeof(double)) {
            return load<D>(x);
        } else {
            return Isa::widen(x);
        }
    }

    template <class T>
    static double dot(Index n, const T* x, const T* y) {
        D low{}, high{};
        for (Index i = 0; i < n; i += L) {
            low += widen(x + i) * widen(y + i);
            high += widen(x + i + L / 2) * widen(y + i + L / 2);
        }
        return total(low + high);
    }

    template <class T>
    static void combine(Index n, T a, const T* x, T b, T* y) {
        using R = typename Register<T, sizeof(V) / sizeof(T)>::type;
        for (Index i = 0; i < n; i += sizeof(V) / sizeof(T)) {
            store(y + i, b == 0 ? a * load<R>(x + i) : a * load<R>(x + i) + b * load<R>(y + i));
        }
    }

    template <class T>
    static double advance(Index n, double step, const T* p, double* x, T alpha, const T* q, T* r) {
        using R = typename Register<T, sizeof(V) / sizeof(T)>::type;
        constexpr Index width = sizeof(V) / sizeof(T), run = 256 * width;
        double norm = 0;
        Index i = 0;
        while (i + width <= n) {  // in runs, so that a sum in T loses little
            R sum{};
            for (const Index end = n - i < run ? n : i + run; i + width <= end; i += width) {
                const R next = load<R>(r + i) - alpha * load<R>(q + i);
                store(r + i, next);
                sum += magnitude(next);
                for (Index j = i; j < i + width; j += L / 2) {
                    store(x + j, load<D>(x + j) + step * widen(p + j));
                }
            }
            norm += total(sum);
        }
        for (; i < n; ++i) {
            x[i] += step * p[i];
            r[i] -= alpha * q[i];
            norm += magnitude(r[i]);
        }
        return norm;
    }

    template <class T>
    static void narrow(Index n, double scale, const double* __restrict x, T* __restrict y) {
        for (Index i = 0; i < n; ++i) y[i] = T(scale * x[i]);
    }

    template <class T>
    static void difference(Index n, double scale, const double* a, const double* b,
                           T* __restrict y) {
        for (Index i = 0; i < n; ++i) y[i] = T(scale * (a[i] - b[i]));
    }

    // Calls body(fetch, put) over n doubles, where fetch reads an array at the current place and
    // gives zeros beyond n, and put writes one.
    template <class Body>
    static void overDoubles(Index n, Body body) {
        Index i = 0;
        for (; i + L / 2 <= n; i += L / 2) {
            body([i](const double* x) { return load<D>(x + i); },
                 [i](double* x, D v) { store(x + i, v); });
        }
        for (; i < n; ++i) {
            body([i](const double* x) { return D{x[i]}; }, [i](double* x, D v) { x[i] = v[0]; });
        }
    }

    static void sums(Index n, const double* x, double* out) {
        D plain{}, absolute{};
        overDoubles(n, [&](auto fetch, auto) {
            plain += fetch(x);
            absolute += magnitude(fetch(x));
        });
        out[0] = total(plain);
        out[1] = total(absolute);
    }

    static void finishResidual(Index n, const double* b, const double* diagonal, const double* x,
                               const double* rowSum, double mean, double* ax, double* out) {
        D norm{}, factor{}, size{};
        overDoubles(n, [&](auto fetch, auto put) {
            const D product = fetch(ax), source = fetch(b);
            put(ax, source - product);
            norm += magnitude(source - product);
            size += magnitude(fetch(diagonal) * fetch(x));
            if (!rowSum) return;
            const D uniform = fetch(rowSum) * mean;
            factor += magnitude(product - uniform) + magnitude(source - uniform);
        });
        out[0] = total(norm);
        out[1] = total(factor);
        out[2] = total(size);
    }

    // Fletcher's checksum in each lane.
    static std::uint64_t fingerprint(std::size_t bytes, const void* data) {
        using W = typename Register<std::uint64_t, L / 2>::type;
        const auto* from = static_cast<const unsigned char*>(data);
        W first{}, second{};
        std::size_t i = 0;
        for (; i + sizeof(W) <= bytes; i += sizeof(W)) second += first += load<W>(from + i);
        std::uint64_t hash = bytes;
        const auto mix = [&](std::uint64_t word) {
            hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
            hash ^= hash >> 32;
        };
        for (; i < bytes; ++i) mix(from[i]);
        for (int lane = 0; lane < L / 2; ++lane) {
            mix(first[lane]);
            mix(second[lane]);
        }
        return hash;
    }

    template <class T>
    static constexpr VectorKernels<T> vectors{dot<T>, combine<T>, advance<T>, narrow<T>,
                                              difference<T>};

    static constexpr Kernels table{Isa::name,
                                   L,
                                   {1, Isa::windowCost, Isa::gatherCost},
                                   deal,
                                   fillSlot,
                                   multiply,
                                   multiplyAdd,
                                   product,
                                   residual,
                                   relax,
                                   relaxZero,
                                   l1Weights,
                                   rescale,
                                   gatherValues,
                                   vectors<float>,
                                   vectors<double>,
                                   sums,
                                   fingerprint,
                                   finishResidual};
};

}  // namespace
}  // namespace pcgbandit

// The loops of kernels.hpp for any register width. Each kernels_*.cpp compiles them for its own
// instruction set, so they have internal linkage and call nothing from the standard library.
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "set_up_loops.hpp"
#include "sweep_loops.hpp"

namespace pcgbandit {
namespace {

template <class Isa>
struct Loops : SlotLoops<Isa> {
    using Base = SlotLoops<Isa>;
    static constexpr int L = Isa::lanes;
    using V = typename Base::V;
    using I = typename Base::I;
    using D = typename Base::D;

    static V valuesAt(const BFloat16* values) { return V(I(Isa::spread(values)) << 16); }
    static V valuesAt(const QuantisedWeight* values) {
        return __builtin_convertvector(I(Isa::spread(values)), V);
    }

    struct Stored {
        template <class Value>
        V operator()(const Value* values) const {
            return valuesAt(values);
        }
    };

    // Calls finish(row, centre, sum_j a_ij (x_j - centre)) for each slice. The centre is x at the
    // slice's own rows, or zero.
    template <bool centred, bool backwards = false, class Value, class Finish, class Read = Stored>
    static void sweep(SlicedView<Value> m, const float* x, Finish finish, Read read = {}) {
        for (Index done = 0; done < m.slices; ++done) {
            const Index s = backwards ? m.slices - 1 - done : done;
            const V centre = centred ? load<V>(x + s * L) : V{};
            V sum{};
            Base::template eachSlot<backwards>(
                m, m.slice[s], x, [&](const Value* values, V across) {
                    sum += read(values) * (centred ? across - centre : across);
                });
            finish(s * L, centre, sum);
        }
    }

    template <class Finish, class Read = Stored>
    static void sweepSquare(const SquareView& a, const float* x, Finish finish, Read read = {}) {
        const auto whole = [finish, rowSum = a.rowSum](Index i, V centre, V sum) {
            finish(i, centre, sum + load<V>(rowSum + i) * centre);
        };
        a.backwards ? sweep<true, true>(a.offDiagonal, x, whole, read)
                    : sweep<true>(a.offDiagonal, x, whole, read);
    }

    static void multiply(const SlicedView<QuantisedWeight>& m, const float* x, float* y) {
        sweep<false>(m, x, [=](Index i, V, V sum) { store(y + i, sum * (1.f / unitWeight)); });
    }

    static void multiplyAdd(const SlicedView<QuantisedWeight>& m, const float* x, float* y) {
        sweep<false>(m, x, [=](Index i, V, V sum) {
            store(y + i, load<V>(y + i) + sum * (1.f / unitWeight));
        });
    }

    static void product(const SquareView& a, const std::uint16_t* rest, const float* x, float* y) {
        const auto exact = [rest, first = a.offDiagonal.value](const BFloat16* values) {
            return V(I(valuesAt(values)) + (I(Isa::spread(rest + (values - first))) - 0x8000));
        };
        sweepSquare(a, x, [=](Index i, V, V ax) { store(y + i, ax); }, exact);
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

    // Calls revise(row, slice, set) for each slice, which calls set(place, values) for each slot.
    template <class Revise>
    static void weigh(const SlicedView<BFloat16>& m, const float* rowSum, float* weight,
                      Revise revise) {
        for (Index s = 0; s < m.slices; ++s) {
            V diagonal = load<V>(rowSum + s * L), others{};
            revise(s * L, m.slice[s], [&](const BFloat16* place, V exact) {
                const I rounded = (I(exact) + 0x8000) >> 16;
                store(const_cast<BFloat16*>(place),
                      __builtin_convertvector(rounded, typename Register<BFloat16, L>::type));
                const V values = V((I(exact) + 0x8000) & ~0xffff);
                diagonal -= values;
                others += magnitude(values);
            });
            const V norm = magnitude(diagonal) + others;
            store(weight + s * L, norm > emptyRowNorm ? 1 / norm : V{});
        }
    }

    static void l1Weights(SlicedView<BFloat16> m, const float* rowSum, float* weight) {
        weigh(m, rowSum, weight, [&](Index, Slice slice, auto set) {
            for (Index k = 0; k < slice.slots; ++k, m.value += L) set(m.value, valuesAt(m.value));
        });
    }

    static void rescale(SlicedView<BFloat16> m, const float* factor, const float* rowSum,
                        float* weight) {
        weigh(m, rowSum, weight, [&](Index row, Slice slice, auto set) {
            const V own = load<V>(factor + row);
            Base::template eachSlot<false>(m, slice, factor, [&](const BFloat16* values, V across) {
                set(values, valuesAt(values) * (own * across));  // in an order that is symmetric
            });
        });
    }

    static void refill(SlicedView<BFloat16> m, const float* from, const Index* places,
                       std::uint16_t* rest, const float* rowSum, float* weight) {
        weigh(m, rowSum, weight, [&](Index, Slice slice, auto set) {
            for (Index k = 0; k < slice.slots; ++k, m.value += L, places += L, rest += L) {
                prefetch(places);
                const V values = gather<V>(from, places);
                store(rest, __builtin_convertvector((I(values) + 0x8000) & 0xffff,
                                                    typename Register<std::uint16_t, L>::type));
                set(m.value, values);
            }
        });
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

    static Sums sums(Index n, const double* x) {
        using Bits = typename Register<std::uint64_t, L / 2>::type;
        D plain{}, absolute{};
        Bits exponents{};
        overDoubles(n, [&](auto fetch, auto) {
            plain += fetch(x);
            absolute += magnitude(fetch(x));
            exponents += Bits(fetch(x)) >> 52 & 0x7ff;
        });
        return {total(plain), total(absolute), total(exponents) - 1023.0 * n};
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

    static std::uint64_t fingerprint(std::size_t bytes, const void* data, std::uint64_t seed) {
        const std::uint64_t both[] = {XXH3_64bits(data, bytes), seed};
        return XXH3_64bits(both, sizeof both);
    }

    template <class T>
    static constexpr VectorKernels<T> vectors{dot<T>, combine<T>, advance<T>, narrow<T>,
                                              difference<T>};

    static constexpr Kernels table{Isa::name,
                                   L,
                                   Isa::windowCost,
                                   Isa::gatherCost,
                                   SetUpLoops<Isa>::rank,
                                   SetUpLoops<Isa>::joinRows,
                                   SetUpLoops<Isa>::dropZeros,
                                   SetUpLoops<Isa>::packSlice,
                                   multiply,
                                   multiplyAdd,
                                   product,
                                   residual,
                                   relax,
                                   relaxZero,
                                   l1Weights,
                                   rescale,
                                   refill,
                                   vectors<float>,
                                   vectors<double>,
                                   sums,
                                   fingerprint,
                                   finishResidual,
                                   SweepLoops<Isa>::table};
};

}  // namespace
}  // namespace pcgbandit

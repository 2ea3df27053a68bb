// The loops of sweep_kernels.hpp for any register width.
#pragma once

#include <utility>

#include "slot_loops.hpp"
#include "sweep_kernels.hpp"

namespace pcgbandit {
namespace {

template <class Isa>
struct SweepLoops : SlotLoops<Isa> {
    using Base = SlotLoops<Isa>;
    static constexpr int L = Isa::lanes, H = L / 2;
    using V = typename Base::V;
    using I = typename Base::I;
    using D = typename Base::D;
    using Half = typename Register<float, H>::type;
    using Bits = typename Register<std::int64_t, H>::type;

    // Half a register of the caller's own array, with zeros beyond its n entries
    static D within(const double* x, Index i, Index n) {
        if (__builtin_expect(i + H <= n, 1)) return load<D>(x + i);
        D v{};
        for (int lane = 0; i + lane < n; ++lane) v[lane] = x[i + lane];
        return v;
    }

    static Range range(Index n, const double* x, double* copy) {
        if (n == 0) return {};
        D sum{}, low = D{} + x[0], high = low;
        Index i = 0;
        for (; i + H <= n; i += H) {
            const D v = load<D>(x + i);
            store(copy + i, v);
            sum += v, low = v < low ? v : low, high = v > high ? v : high;
        }
        Range range{total(sum), x[0], x[0]};
        const auto include = [&](double v) {
            range.low = v < range.low ? v : range.low, range.high = v > range.high ? v : range.high;
        };
        for (; i < n; ++i) range.sum += copy[i] = x[i], include(x[i]);
        for (int lane = 0; lane < H; ++lane) include(low[lane]), include(high[lane]);
        return range;
    }

    static ResidualSums intake(const Intake& given, double* r, float* reciprocal) {
        const Intake in = given;
        TriangleView triangles[] = {in.triangles[0], in.triangles[1]};
        TriangleSource sources[] = {in.sources[0], in.sources[1]};
        Bits bit;
        for (int lane = 0; lane < H; ++lane) bit[lane] = 1 << lane;
        D norm{}, factor{}, size{}, plain{}, absolute{};
        typename Register<std::uint64_t, H>::type exponents{};

        for (Index s = 0, i = 0; s < triangles[0].far.slices; ++s, i += L) {
            D product[2], rowSum[2], minusInverse[2];
            for (int h = 0; h < 2; ++h) {
                const D diagonal = rowSum[h] = within(in.diagonal, i + h * H, in.rows);
                product[h] = diagonal * load<D>(in.x + i + h * H);
                minusInverse[h] = -1 / diagonal;
                store(reciprocal + i + h * H, -__builtin_convertvector(minusInverse[h], Half));
                size += magnitude(product[h]), plain += diagonal, absolute += magnitude(diagonal);
                exponents += decltype(exponents)(diagonal) >> 52 & 0x7ff;
            }
#pragma GCC unroll 2
            for (int t = 0; t < 2; ++t) {
                TriangleSource& from = sources[t];
                // across(h) gives x at the columns of one half.
                const auto take = [&](const float* place, auto across) {
                    const Bits lanes = Bits{} + *from.lanes++;
                    for (int h = 0; h < 2; ++h, from.faces += H) {
                        const Bits live = (lanes & bit << h * H) != 0;
                        const D a = D(Bits(gather<D>(from.faceValues, from.faces)) & live);
                        product[h] += a * across(h), rowSum[h] += a;
                        const D scaled = D(Bits(a * minusInverse[h]) & live);
                        store(const_cast<float*>(place) + h * H,
                              __builtin_convertvector(scaled, Half));
                    }
                };
                take(triangles[t].near + i,
                     [&](int h) { return load<D>(in.x + i + h * H + 2 * t - 1); });
                SlicedView<float>& m = triangles[t].far;
                const Slice slice = m.slice[s];
                for (Index k = 0; k < slice.slots; ++k, m.value += L) {
                    if (Layout(slice.layout) == Layout::diagonal) {
                        take(m.value, [x = in.x + *m.base++](int h) { return load<D>(x + h * H); });
                    } else if (Layout(slice.layout) == Layout::window) {
                        take(m.value, [&, x = in.x + *m.base++](int h) {
                            return gather<D>(x, m.pick + h * H);
                        });
                        m.pick += L;
                    } else {
                        take(m.value, [&](int h) { return gather<D>(in.x, m.column + h * H); });
                        m.column += L;
                    }
                }
            }
            for (int h = 0; h < 2; ++h) {
                const Index at = i + h * H;
                if (in.coupled[s]) {
                    product[h] += load<D>(in.coupledProduct + at);
                    rowSum[h] += load<D>(in.coupledSum + at);
                }
                const D source = within(in.source, at, in.rows), uniform = rowSum[h] * in.mean;
                store(r + at, source - product[h]);
                norm += magnitude(source - product[h]);
                factor += magnitude(product[h] - uniform) + magnitude(source - uniform);
            }
        }
        for (Index i = in.rows; i < padded(in.rows); ++i) reciprocal[i] = 0;
        return {total(norm),
                total(factor),
                total(size),
                {total(plain), total(absolute), total(exponents) - 1023.0 * in.rows}};
    }

    static void divide(Index n, const double* r, double unit, const float* reciprocal, float scale,
                       float* c, float* weight) {
        for (Index i = 0; i < n; i += L) {
            for (Index j = i; j < i + L; j += H)
                store(c + j, __builtin_convertvector(
                                 unit * load<D>(r + j) * Isa::widen(reciprocal + j), Half));
            const V inverse = load<V>(reciprocal + i);
            store(weight + i, inverse != 0 ? scale / inverse : V{});
        }
    }

    // One stage of the scan below. In each block of 2 * half lanes, the later half continues from
    // the end of the earlier one.
    template <bool backwards, int half, int... lane>
    static void join(V& t, V& a, std::integer_sequence<int, lane...>) {
        const V tEnd = PCGBANDIT_SHUFFLE(I, t, (lane & -2 * half) + half - !backwards...);
        const V aEnd = PCGBANDIT_SHUFFLE(I, a, (lane & -2 * half) + half - !backwards...);
        const I later{-(bool(lane & half) != backwards)...};
        t += V(I(a) & later) * tEnd;
        a = later ? a * aEnd : a;
    }

    // Solves x_i = t_i + a_i x_(i -+ 1) inside a register, by a prefix scan (Sklansky, 1960).
    // Afterwards x = t + a carry, where carry is the x just outside.
    template <bool backwards, int half = 1>
    static void scan(V& t, V& a) {
        if constexpr (half < L) {
            join<backwards, half>(t, a, std::make_integer_sequence<int, L>());
            scan<backwards, 2 * half>(t, a);
        }
    }

    template <bool backwards, bool relaxed>
    static double sweep(TriangleView m, float omega, const float* c, const float* weight,
                        float* other, float* x) {
        constexpr int last = backwards ? 0 : L - 1;
        float carry = 0;
        V changes{};
        for (Index done = 0; done < m.far.slices; ++done) {
            const Index s = backwards ? m.far.slices - 1 - done : done, i = s * L;
            const V known = load<V>(c + i) + load<V>(other + i), old = load<V>(x + i);
            V t = known, a = load<V>(m.near + i);
            Base::template eachSlot<backwards>(
                m.far, m.far.slice[s], x,
                [&](const float* values, V across) { t += load<V>(values) * across; });
            if (relaxed) t = old + omega * (t - old), a *= omega;
            scan<backwards>(t, a);
            const V next = t + a * carry;
            carry = t[last] + a[last] * carry;
            store(x + i, next);
            store(other + i, (relaxed ? old + (next - old) * (1 / omega) : next) - known);
            if (backwards) changes += magnitude(load<V>(weight + i) * (next - old));
        }
        return total(changes);
    }

    static void forward(const TriangleView& m, float omega, const float* c, float* other,
                        float* x) {
        (omega == 1 ? sweep<false, false> : sweep<false, true>)(m, omega, c, nullptr, other, x);
    }

    static double backward(const TriangleView& m, float omega, const float* c, const float* weight,
                           float* other, float* x) {
        return (omega == 1 ? sweep<true, false> : sweep<true, true>)(m, omega, c, weight, other, x);
    }

    // T x on the slice at row i, which it moves the view past
    static V timesSlice(TriangleView& m, Index i, const float* x, int side) {
        V sum = load<V>(m.near + i) * load<V>(x + i + side);
        Base::template eachSlot<false>(
            m.far, m.far.slice[i / L], x,
            [&](const float* values, V across) { sum += load<V>(values) * across; });
        return sum;
    }

    static CorrectionSums measure(Index n, const TriangleView* both, const float* product,
                                  const float* c, const float* weight, const float* x) {
        TriangleView lower = both ? both[0] : TriangleView{}, upper = both ? both[1] : lower;
        double sums[2] = {};
        V residual{}, size{}, largest{};
        for (Index i = 0; i < n; i += L) {
            const V own = load<V>(x + i),
                    sum = both ? timesSlice(lower, i, x, -1) + timesSlice(upper, i, x, 1)
                               : load<V>(product + i);
            const V w = load<V>(weight + i);
            residual += magnitude(w * (load<V>(c + i) + sum - own));
            size += magnitude(w * own);
            largest = magnitude(own) > largest ? magnitude(own) : largest;
            if (i % (256 * L)) continue;  // in runs, so that a sum of floats loses little
            sums[0] += total(residual), sums[1] += total(size);
            residual = size = V{};
        }
        for (int lane = 1; lane < L; ++lane)
            largest[0] = largest[lane] > largest[0] ? largest[lane] : largest[0];
        return {sums[0] + total(residual), sums[1] + total(size), largest[0]};
    }

    static void product(TriangleView lower, TriangleView upper, const float* weight, const float* x,
                        float* y) {
        for (Index i = 0; i < lower.far.slices * L; i += L) {
            const V sum = timesSlice(lower, i, x, -1) + timesSlice(upper, i, x, 1);
            store(y + i, load<V>(weight + i) * (load<V>(x + i) - sum));
        }
    }

    static double update(const Update& given, double* x) {
        const Update u = given;
        D moved{};
        for (Index i = 0; i < u.rows; i += H) {
            const D exact = within(x, i, u.rows) + u.step * Isa::widen(u.correction + i);
            D low = D{} + u.low;
            if (u.low >= 0) {
                // A little less, since the reciprocal is in single precision
                low = (1 - 2e-7) * within(u.source, i, u.rows) * Isa::widen(u.reciprocal + i);
                low = low > 0 ? low : D{};
            }
            D bounded = exact < low ? low : exact;
            bounded = bounded > u.high ? D{} + u.high : bounded;
            bounded = magnitude(bounded - exact) < u.rounding ? bounded : exact;
            moved += magnitude((bounded - exact) * Isa::widen(u.weight + i));
            if (i + H <= u.rows) {
                store(x + i, bounded);
            } else {
                for (int lane = 0; i + lane < u.rows; ++lane) x[i + lane] = bounded[lane];
            }
        }
        return total(moved);
    }

    static void invert(Index n, const double* __restrict diagonal, float* __restrict reciprocal) {
        for (Index i = 0; i < n; ++i) reciprocal[i] = 1 / float(diagonal[i]);
    }

    static void open(Index n, float omega, const float* c, float* other, float* x, float* old) {
        for (Index i = 0; i < n; i += L) {
            const V before = load<V>(x + i), known = load<V>(c + i) + load<V>(other + i);
            const V start = omega == 1 ? known : before + omega * (known - before);
            store(old + i, before), store(x + i, start), store(other + i, start);
        }
    }

    template <bool backwards>
    static void overFaces(const FaceView& given, float factor, const float* from, float* to) {
        const FaceView m = given;
#pragma GCC unroll 4
        for (std::ptrdiff_t done = 0; done < m.faces; ++done) {
            const std::ptrdiff_t f = backwards ? m.faces - 1 - done : done, i = m.row[f];
            to[i] -= float(m.value[f] * m.reciprocal[i]) * factor * from[m.column[f]];
        }
    }

    static double close(Index n, float omega, const float* weight, float* other, const float* x,
                        const float* old) {
        V changes{};
        for (Index i = 0; i < n; i += L) {
            const V next = load<V>(x + i);
            store(other + i, (next - load<V>(other + i)) * (1 / omega));
            changes += magnitude(load<V>(weight + i) * (next - load<V>(old + i)));
        }
        return total(changes);
    }

    static constexpr SweepKernels table{
        range,  intake, divide, forward,          backward,        measure, product,
        update, invert, open,   overFaces<false>, overFaces<true>, close};
};

}  // namespace
}  // namespace pcgbandit

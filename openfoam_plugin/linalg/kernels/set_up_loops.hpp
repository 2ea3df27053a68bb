// The loops of kernels.hpp that only a set-up runs. Rows are short and vary in length, so plain
// loops would spend most of their time on mispredicted branches.
#pragma once

#include <string_view>

#include "kernels.hpp"
#include "registers.hpp"

namespace pcgbandit {
namespace {

template <class Isa>
struct SetUpLoops {
    static constexpr int L = Isa::lanes;
    using Half = typename Register<Index, L / 2>::type;
    using I = typename Register<Index, L>::type;
    using D = typename Register<double, L / 2>::type;

    static I laneNumbers() {
        I numbers{};
        for (int lane = 0; lane < L; ++lane) numbers[lane] = lane;
        return numbers;
    }

    // An entry's place is the number of entries that go before it.
    static void rank(Index length, const Index* column, Index* places) {
        for (Index done = 0; done < length; done += L) {
            const I mine = load<I>(column + done), numbers = laneNumbers() + done;
            I before{};
            for (Index k = 0; k < length; ++k) before -= column[k] + (k < numbers) < mine;
            store(places + done, before);
        }
    }

    // Copies a fixed number of entries at a time, whatever the row's length.
    static Index joinRows(Index count, Entries rows, const Index* start, const Index* column,
                          const QuantisedWeight* weight, Entries to) {
        constexpr Index step = 8;  // Few rows of a prolongator are longer.
        Index length = 0;
        for (Index k = 0; k < count; ++k) {
            const Index first = start[rows.column[k]], size = start[rows.column[k] + 1] - first;
            const double factor = rows.value[k];
            Index done = 0;
            do {
                __builtin_memcpy(to.column + length + done, column + first + done,
                                 step * sizeof(Index));
                for (Index m = 0; m < step; m += L) {
                    const I whole = I(Isa::spread(weight + first + done + m));
                    for (Index h = 0; h < L && h < step; h += L / 2) {
                        const Half half = load<Half>(reinterpret_cast<const Index*>(&whole) + h);
                        store(to.value + length + done + m + h,
                              factor * __builtin_convertvector(half, D));
                    }
                }
            } while ((done += step) < size);
            length += size;
        }
        return length;
    }

    static Index dropZeros(Index count, const Index* columns, Entries to) {
        if constexpr (std::string_view(Isa::name) == "avx512")
            return Isa::dropZeros(count, columns, to);
        Index kept = 0;
        for (Index k = 0; k < count; ++k) {
            const auto bits = load<std::uint64_t>(to.value + k);
            to.column[kept] = columns[k];
            store(to.value + kept, bits);
            kept += (bits << 1) != 0;
        }
        return kept;
    }

    // A slot starts at the lowest key still left, and every row whose next key is within reach of
    // that gives its entry.
    static Index packSlice(const SliceRows& rows, Layout layout, Index most, const Slots& out) {
        constexpr Index none = 0x7fffffff;
        const I end = load<I>(rows.end);
        const I shift = layout == Layout::diagonal ? laneNumbers() : I{};
        I next = load<I>(rows.first);
        const Index reach = layout == Layout::diagonal ? 1 : 2 * L;
        const auto keysAt = [&](I places) {
            const I live = places < end;
            return live ? gather<I>(rows.column, places & live) - shift : none;
        };
        // The keys after these are fetched a slot ahead, so that a slot does not wait for them.
        I keys = keysAt(next);
        for (Index slot = 0;; ++slot) {
            const Index left = -lowest(next - end);
            if (left == 0) return slot;
            if (slot + left > most) return -1;
            const I ahead = keysAt(next + 1);
            I gives = next < end;
            if (layout == Layout::gather) {
                store(out.columns + slot * L, keys & gives);
            } else {
                const Index base = out.bases[slot] = lowest(keys);
                gives = keys - reach < base;
                using Picks = typename Register<std::uint8_t, L>::type;
                const I picks = (gives ? keys : base) - base;
                if (out.picks) store(out.picks + slot * L, __builtin_convertvector(picks, Picks));
            }
            store(out.entries + slot * L, next | ~gives);
            next -= gives;
            keys = gives ? ahead : keys;
        }
    }
};

}  // namespace
}  // namespace pcgbandit

// The loops of kernels.hpp that only a set-up runs. Rows are short and vary in length, so plain
// loops would spend most of their time on mispredicted branches.
#pragma once

#include "kernels.hpp"
#include "registers.hpp"

namespace pcgbandit {
namespace {

template <int L>
struct SetUpLoops {
    using I = typename Register<Index, L>::type;
    using D = typename Register<double, L / 2>::type;

    static I laneNumbers() {
        I numbers{};
        for (int lane = 0; lane < L; ++lane) numbers[lane] = lane;
        return numbers;
    }

    // Copies a register's worth of entries, whatever the row's length.
    static void copy(Entries from, Index first, double factor, Entries to, Index at) {
        store(to.column + at, load<I>(from.column + first));
        for (int half = 0; half < L; half += L / 2)
            store(to.value + at + half, factor * load<D>(from.value + first + half));
    }

    // An entry's place is the number of entries that go before it.
    static void sortRows(Index rows, const Index* start, Entries a, Entries spare, Index* places) {
        for (Index i = 0; i < rows; ++i) {
            const Index first = start[i], length = start[i + 1] - first;
            Index* column = a.column + first;
            for (Index done = 0; done < length; done += L) {
                const I mine = load<I>(column + done), numbers = laneNumbers() + done;
                I before{};
                for (Index k = 0; k < length; ++k) before -= column[k] + (k < numbers) < mine;
                store(places + done, before);
                copy(a, first + done, 1, spare, done);
            }
            for (Index k = 0; k < length; ++k) {
                column[places[k]] = spare.column[k];
                a.value[first + places[k]] = spare.value[k];
            }
        }
    }

    static Index joinRows(Index count, Entries rows, const Index* start, Entries b, Entries to) {
        Index length = 0;
        for (Index k = 0; k < count; ++k) {
            const Index first = start[rows.column[k]], size = start[rows.column[k] + 1] - first;
            Index done = 0;
            do {
                copy(b, first + done, rows.value[k], to, length + done);
            } while ((done += L) < size);
            length += size;
        }
        return length;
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

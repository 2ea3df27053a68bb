// The walk over the slots of a slice, for any register width.
#pragma once

#include "registers.hpp"
#include "sliced_view.hpp"

namespace pcgbandit {
namespace {

// Isa gives `lanes`, `widen` from floats to doubles, `spread` from narrow integers to Indexes, and
// `window(x, pick)`, which returns x[pick[i]] for picks below 2 * lanes.
template <class Isa>
struct SlotLoops {
    static constexpr int L = Isa::lanes;
    using V = typename Register<float, L>::type;
    using I = typename Register<Index, L>::type;
    using D = typename Register<double, L / 2>::type;

    // Calls use(values, x at their columns) for each slot of the slice, and moves m past them.
    template <bool backwards, class Value, class Use>
    static void eachSlot(SlicedView<Value>& m, Slice slice, const float* x, Use use) {
        const auto take = [](auto*& stream, int count) {
            if (count > 1) prefetch<backwards>(stream);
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
                use(take(m.value, L), gather<V>(x, take(m.column, L)));
        }
    }
};

}  // namespace
}  // namespace pcgbandit

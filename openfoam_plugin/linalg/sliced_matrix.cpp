#include "sliced_matrix.hpp"

#include <algorithm>
#include <limits>

namespace pcgbandit {
namespace {

constexpr Index none = std::numeric_limits<Index>::max();

// Deals the entries of one slice into slots: each slot starts at the lowest key still left, and
// every row whose next key is within reach of that gives its entry. Calls slot(base, entries), with
// -1 for a row that gives none. Returns the number of slots, but stops once that exceeds `most`.
template <class Slot>
Index deal(const Csr& a, Index firstRow, Index lanes, Layout layout, Index most, Slot slot) {
    const Index shift = layout == Layout::diagonal;
    const Index reach = shift ? 1 : layout == Layout::window ? 2 * lanes : none / 2;
    Index next[widestVector], end[widestVector], key[widestVector], taken[widestVector];
    const auto keyOf = [&](Index l) {
        return next[l] < end[l] ? a.column[next[l]] - shift * l : none;
    };
    Index base = none;
    for (Index l = 0; l < lanes; ++l) {
        next[l] = a.start[std::min(firstRow + l, a.rows())];
        end[l] = a.start[std::min(firstRow + l + 1, a.rows())];
        base = std::min(base, key[l] = keyOf(l));
    }
    Index slots = 0;
    for (; base != none && slots <= most; ++slots) {
        Index lowest = none;
        for (Index l = 0; l < lanes; ++l) {
            const bool gives = key[l] < base + reach;
            taken[l] = gives ? next[l] : -1;
            next[l] += gives;
            lowest = std::min(lowest, key[l] = keyOf(l));
        }
        slot(base, taken);
        base = lowest;
    }
    return slots;
}

Slice cheapest(const Csr& a, Index firstRow, const Kernels& k) {
    Index longest = 0;
    for (Index i = firstRow; i < std::min(firstRow + k.lanes, a.rows()); ++i) {
        longest = std::max(longest, a.start[i + 1] - a.start[i]);
    }
    Slice best{longest, Index(Layout::gather)};
    // Only a square matrix is likely to have diagonals.
    for (const Layout layout : {Layout::diagonal, Layout::window}) {
        if (layout == Layout::diagonal && a.rows() != a.columns.rows()) continue;
        const double budget = best.slots * k.slotCost[best.layout];
        const Index most = Index(budget / k.slotCost[int(layout)] - 1e-9);
        if (most < longest) continue;
        const Index slots = deal(a, firstRow, k.lanes, layout, most, [](Index, const Index*) {});
        if (slots <= most) best = {slots, Index(layout)};
    }
    return best;
}

}  // namespace

SlicedMatrix::SlicedMatrix(const Csr& a, std::vector<Index>* origins) {
    const Kernels& k = kernels();
    std::size_t slots[3] = {};
    slices_.resize(padded(a.rows()) / k.lanes);
    for (std::size_t s = 0; s < slices_.size(); ++s) {
        const Slice slice = slices_[s] = cheapest(a, Index(s) * k.lanes, k);
        slots[slice.layout] += slice.slots;
        work_ += 0.05 * k.lanes * (2 + slice.slots * k.slotCost[slice.layout]);
    }
    const auto [diagonals, windows, gathers] = slots;
    const std::size_t stored = (diagonals + windows + gathers) * k.lanes;
    values_ = Buffer<float>(stored);
    bases_.resize(diagonals + windows);
    picks_.resize(windows * k.lanes);
    columns_.resize(gathers * k.lanes);
    if (origins) origins->resize(stored);

    std::size_t at = 0;
    Index *bases = bases_.data(), *columns = columns_.data();
    std::uint8_t* picks = picks_.data();
    for (std::size_t s = 0; s < slices_.size(); ++s) {
        const Layout layout = Layout(slices_[s].layout);
        deal(a, Index(s) * k.lanes, k.lanes, layout, none - 1, [&](Index base, const Index* taken) {
            if (layout != Layout::gather) *bases++ = base;
            for (Index l = 0; l < k.lanes; ++l, ++at) {
                const Index entry = taken[l];
                const Index column = entry < 0 ? base : a.column[entry];
                values_[at] = entry < 0 ? 0 : float(a.value[entry]);
                if (origins) (*origins)[at] = entry;
                if (layout == Layout::window) *picks++ = std::uint8_t(column - base);
                if (layout == Layout::gather) *columns++ = column;
            }
        });
    }
}

}  // namespace pcgbandit

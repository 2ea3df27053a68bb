#include "sliced_matrix.hpp"

#include <algorithm>

namespace pcgbandit {

// One slice's entries in slots
struct SlicedMatrix::Dealt {
    bool deal(const SliceRows& rows, Layout wanted, Index most) {
        bases.resize(most);
        entries.resize(std::size_t(most) * kernels().lanes);
        layout = wanted;
        slots = kernels().deal(rows, layout, most, bases.data(), entries.data());
        return slots >= 0;
    }

    Layout layout = Layout::gather;
    Index slots = 0;
    Array<Index> bases, entries;
};

SlicedMatrix::SlicedMatrix(const Csr& a, Array<Index>* origins) {
    const Kernels& k = kernels();
    slices_.reserve(padded(a.rows()) / k.lanes);
    values_.reserve(a.entries() + a.entries() / 2);
    if (origins) origins->reserve(values_.capacity());
    Index first[widestVector], end[widestVector], failures[2] = {};
    const SliceRows rows{first, end, a.column.data(), a.value.data()};
    Dealt best, trial;
    for (Index row = 0; row < padded(a.rows()); row += k.lanes) {
        Index longest = 0;
        for (Index l = 0; l < k.lanes; ++l) {
            first[l] = a.start[std::min(row + l, a.rows())];
            end[l] = a.start[std::min(row + l + 1, a.rows())];
            longest = std::max(longest, end[l] - first[l]);
        }
        best.layout = Layout::gather;
        best.slots = longest;
        const auto cost = [&] { return best.slots * k.slotCost[int(best.layout)]; };
        for (const Layout layout : {Layout::diagonal, Layout::window}) {
            const Index most = Index(cost() / k.slotCost[int(layout)] - 1e-9);
            // On a scattered matrix the search nearly always fails, so it is then tried seldom.
            Index& failed = failures[int(layout)];
            if (longest == 0 || most < longest || (failed > 4 && ++failed % 8)) continue;
            failed = trial.deal(rows, layout, most) ? 0 : failed + 1;
            if (!failed) std::swap(best, trial);
        }
        if (best.layout == Layout::gather) best.deal(rows, Layout::gather, longest);
        append(rows, best, origins);
        work_ += 0.05 * k.lanes * (2 + cost());
    }
}

void SlicedMatrix::append(const SliceRows& rows, const Dealt& dealt, Array<Index>* origins) {
    const Kernels& k = kernels();
    const auto grow = [&](auto& array, bool wanted = true) {
        if (!wanted) return decltype(array.data())();
        array.resize(array.size() + k.lanes);
        return array.data() + array.size() - k.lanes;
    };
    slices_.push_back({dealt.slots, Index(dealt.layout)});
    for (Index s = 0; s < dealt.slots; ++s) {
        const Index* entries = &dealt.entries[s * k.lanes];
        if (origins) std::copy_n(entries, k.lanes, grow(*origins));
        if (dealt.layout != Layout::gather) bases_.push_back(dealt.bases[s]);
        k.fillSlot(rows, dealt.bases[s], entries, grow(values_),
                   grow(picks_, dealt.layout == Layout::window),
                   grow(columns_, dealt.layout == Layout::gather));
    }
}

}  // namespace pcgbandit

#include "sliced_matrix.hpp"

#include <algorithm>
#include <limits>

namespace pcgbandit {

// Deals the entries of one slice into slots.
class SlicedMatrix::Dealer {
public:
    Dealer(const Csr& a, Index lanes) : a_(a), lanes_(lanes) {}

    // Takes the cheapest layout for the slice that starts at `firstRow`.
    void deal(Index firstRow, const double* slotCost) {
        Index longest = 0;
        for (Index l = 0; l < lanes_; ++l) {
            first_[l] = a_.start[std::min(firstRow + l, a_.rows())];
            end_[l] = a_.start[std::min(firstRow + l + 1, a_.rows())];
            longest = std::max(longest, end_[l] - first_[l]);
        }
        const auto room = [&](Layout candidate) {
            return Index(slots * slotCost[int(layout)] / slotCost[int(candidate)] - 1e-9);
        };
        layout = Layout::gather;
        slots = longest;
        for (const Layout candidate : {Layout::diagonal, Layout::window}) {
            // On a scattered matrix the search nearly always fails, so it is then tried seldom.
            Index& failures = failures_[int(candidate)];
            if (room(candidate) < longest || (failures > 4 && ++failures % 4)) continue;
            failures = merge(candidate, room(candidate)) ? 0 : failures + 1;
        }
        if (layout != Layout::gather) return;
        entries.resize(std::size_t(slots) * lanes_);
        for (Index s = 0; s < slots; ++s) {
            for (Index l = 0; l < lanes_; ++l) {
                entries[s * lanes_ + l] = first_[l] + s < end_[l] ? first_[l] + s : -1;
            }
        }
    }

    Layout layout = Layout::gather;
    Index slots = 0;
    Array<Index> bases;
    Array<Index> entries;  // for each slot and lane, or -1

private:
    static constexpr Index none = std::numeric_limits<Index>::max();

    // Each slot starts at the lowest key still left, and every row whose next key is within reach
    // of that gives its entry. Keeps the result if it takes at most `most` slots.
    bool merge(Layout candidate, Index most) {
        const Index shift = candidate == Layout::diagonal, reach = shift ? 1 : 2 * lanes_;
        const Index *column = a_.column.data(), last = a_.entries() - 1;
        trialBases_.resize(most);
        trialEntries_.resize(std::size_t(most) * lanes_);
        Index next[widestVector], key[widestVector], count = 0;
        std::copy_n(first_, lanes_, next);
        for (;; ++count) {
            Index base = none;
            for (Index l = 0; l < lanes_; ++l) key[l] = column[std::min(next[l], last)] - shift * l;
            for (Index l = 0; l < lanes_; ++l) {
                const Index spent = -Index(next[l] >= end_[l]);
                key[l] = (key[l] & ~spent) | (none & spent);
                base = std::min(base, key[l]);
            }
            if (base == none) break;
            if (count == most) return false;
            trialBases_[count] = base;
            Index* taken = &trialEntries_[count * lanes_];
            for (Index l = 0; l < lanes_; ++l) {
                const Index gives = key[l] < base + reach;
                taken[l] = next[l] | (gives - 1);
                next[l] += gives;
            }
        }
        layout = candidate;
        slots = count;
        bases.swap(trialBases_);
        entries.swap(trialEntries_);
        return true;
    }

    const Csr& a_;
    const Index lanes_;
    Index first_[widestVector], end_[widestVector], failures_[2] = {};
    Array<Index> trialBases_, trialEntries_;
};

SlicedMatrix::SlicedMatrix(const Csr& a, Array<Index>* origins) {
    const Kernels& k = kernels();
    Dealer dealer(a, k.lanes);
    slices_.reserve(padded(a.rows()) / k.lanes);
    values_.reserve(a.entries() + a.entries() / 4);
    for (Index row = 0; row < padded(a.rows()); row += k.lanes) {
        if (a.entries()) dealer.deal(row, k.slotCost);
        append(a, dealer, origins);
        work_ += 0.05 * k.lanes * (2 + dealer.slots * k.slotCost[int(dealer.layout)]);
    }
    columns_.shrink_to_fit();
    picks_.shrink_to_fit();
    if (values_.capacity() > values_.size() + values_.size() / 4) values_.shrink_to_fit();
    if (origins) origins->shrink_to_fit();
}

void SlicedMatrix::append(const Csr& a, const Dealer& dealt, Array<Index>* origins) {
    const Index lanes = kernels().lanes, count = dealt.slots * lanes;
    const Index *entries = dealt.entries.data(), *column = a.column.data();
    const double* value = a.value.data();
    const auto grow = [count](auto& array) {
        array.resize(array.size() + count);
        return array.data() + array.size() - count;
    };
    slices_.push_back({dealt.slots, Index(dealt.layout)});
    if (origins) std::copy_n(entries, count, grow(*origins));
    if (count == 0) return;

    // Padding has the value zero, and reads some column that the slice reads anyway.
    const Index anyEntry = *std::max_element(entries, entries + lanes);
    const auto entryAt = [&](Index i) { return entries[i] + (entries[i] < 0) * (anyEntry + 1); };
    float* __restrict values = grow(values_);
    for (Index i = 0; i < count; ++i) values[i] = float(value[entryAt(i)]) * float(entries[i] >= 0);
    if (dealt.layout == Layout::gather) {
        Index* __restrict columns = grow(columns_);
        for (Index i = 0; i < count; ++i) columns[i] = column[entryAt(i)];
        return;
    }
    bases_.insert(bases_.end(), dealt.bases.begin(), dealt.bases.begin() + dealt.slots);
    if (dealt.layout == Layout::diagonal) return;
    std::uint8_t* __restrict picks = grow(picks_);
    for (Index s = 0, i = 0; s < dealt.slots; ++s) {
        const Index base = dealt.bases[s];
        for (Index l = 0; l < lanes; ++l, ++i)
            picks[i] = std::uint8_t((column[entryAt(i)] - base) & (2 * lanes - 1));
    }
}

}  // namespace pcgbandit

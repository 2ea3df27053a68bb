#include "sliced_matrix.hpp"

#include <algorithm>
#include <cstring>

namespace pcgbandit {
namespace {

// The end of an array that is being filled. Room is made ahead, and cut off again when it is done.
template <class T>
class Tail {
public:
    Tail(Array<T>& array, std::size_t expected) : array_(array), expected_(expected) {}
    ~Tail() { array_.resize(used_); }

    T* room(std::size_t count) {
        if (used_ + count > array_.size()) array_.resize(std::max(expected_, 2 * (used_ + count)));
        return array_.data() + used_;
    }
    void keep(std::size_t count) { used_ += count; }

private:
    Array<T>& array_;
    std::size_t expected_, used_ = 0;
};

template <class T>
T stored(double value) {
    if constexpr (std::is_same_v<T, BFloat16>) {
        const float single = float(value);
        std::uint32_t bits;
        std::memcpy(&bits, &single, sizeof bits);
        return BFloat16((bits + 0x8000) >> 16);
    } else {
        return T(std::is_same_v<T, QuantisedWeight> ? unitWeight * value + 0.5 : value);
    }
}

}  // namespace

template <class Value>
SlicedMatrix<Value>::SlicedMatrix(const Csr& a) {
    Array<Index> origins;
    pattern_ = std::make_shared<SlicedPattern>(a, sizeof(Value), origins);
    Array<Value> values(a.entries() + 1);
    values[0] = 0;
    std::transform(a.value.begin(), a.value.begin() + a.entries(), values.begin() + 1,
                   [](double v) { return stored<Value>(v); });
    values_.resize(origins.size());
    std::transform(origins.begin(), origins.end(), values_.begin(),
                   [from = values.data() + 1](Index k) { return from[k]; });
}

SlicedPattern::SlicedPattern(const Csr& a, std::size_t valueBytes, Array<Index>& origins) {
    const Kernels& k = kernels();
    // A slot costs its instructions and its bytes, in units of a diagonal slot of floats.
    const double costs[] = {0.5 + valueBytes / 8.0, k.windowCost + (valueBytes + 1) / 8.0,
                            k.gatherCost + (valueBytes + 4) / 8.0};
    const std::size_t lanes = k.lanes, expected = 3 * std::size_t(a.entries());
    Tail entries(origins, expected), bases(bases_, expected / lanes), columns(columns_, expected);
    Tail picks(picks_, expected);
    slices_.reserve(padded(a.rows()) / lanes);

    Index first[widestVector], end[widestVector], failures[3] = {};
    for (Index row = 0; row < padded(a.rows()); row += k.lanes) {
        Index longest = 0;
        for (Index l = 0; l < k.lanes; ++l) {
            first[l] = a.start[std::min(row + l, a.rows())];
            end[l] = a.start[std::min(row + l + 1, a.rows())];
            longest = std::max(longest, end[l] - first[l]);
        }
        // A layout is taken if it beats the least that the next one could cost.
        Index layout = -1, slots = longest ? -1 : 0;
        while (slots < 0) {
            const bool gather = Layout(++layout) == Layout::gather;
            const Index most =
                gather ? longest : Index(longest * costs[layout + 1] / costs[layout]);
            // On a scattered matrix the search nearly always fails, so it is then tried seldom.
            Index& failed = failures[layout];
            if (failed > 4 && ++failed % 8) continue;
            const Slots room{entries.room(most * lanes), bases.room(most),
                             Layout(layout) == Layout::window ? picks.room(most * lanes) : nullptr,
                             gather ? columns.room(most * lanes) : nullptr};
            slots = k.packSlice({first, end, a.column.data()}, Layout(layout), most, room);
            failed = slots < 0 ? failed + 1 : 0;
        }
        layout = std::max(layout, 0);
        slices_.push_back({slots, layout});
        entries.keep(slots * lanes);
        Layout(layout) == Layout::gather ? columns.keep(slots * lanes) : bases.keep(slots);
        if (Layout(layout) == Layout::window) picks.keep(slots * lanes);
        values_ += slots * lanes;
        work_ += 0.05 * k.lanes * (2 + slots * costs[layout]);
    }
}

template class SlicedMatrix<BFloat16>;
template class SlicedMatrix<QuantisedWeight>;

}  // namespace pcgbandit

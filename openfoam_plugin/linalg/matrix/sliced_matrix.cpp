#include "sliced_matrix.hpp"

#include <algorithm>
#include <cstring>

namespace pcgbandit {
namespace {

// An array that is being filled, with room made ahead
template <class T>
class Tail {
public:
    explicit Tail(std::size_t expected) : expected_(expected) {}

    T* room(std::size_t count) {
        if (used_ + count > array_.size()) {
            array_.resize(used_);
            array_.resize(std::max(expected_, 2 * (used_ + count)));
        }
        return array_.data() + used_;
    }
    void keep(std::size_t count) { used_ += count; }
    Array<T>& done() { return array_.resize(used_), array_; }
    Array<T> lasting() const { return Array<T>(array_.data(), array_.data() + used_); }

private:
    Array<T> array_;
    std::size_t expected_, used_ = 0;
};

BFloat16 stored(double value) {
    const float single = float(value);
    std::uint32_t bits;
    std::memcpy(&bits, &single, sizeof bits);
    return BFloat16((bits + 0x8000) >> 16);
}

QuantisedWeight stored(QuantisedWeight weight) { return weight; }

}  // namespace

template <class Value>
template <class Exact>
SlicedMatrix<Value>::SlicedMatrix(const CsrOf<Exact>& a) {
    Array<Index> origins;
    pattern_ = std::make_shared<SlicedPattern>(a, sizeof(Value), origins);
    Array<Value> values(a.entries() + 1);
    values[0] = 0;
    std::transform(a.value.begin(), a.value.begin() + a.entries(), values.begin() + 1,
                   [](Exact v) { return stored(v); });
    values_.resize(origins.size());
    std::transform(origins.begin(), origins.end(), values_.begin(),
                   [from = values.data() + 1](Index k) { return from[k]; });
}

SlicedPattern::SlicedPattern(const std::vector<Index>& start, const Index* column,
                             std::size_t valueBytes, Array<Index>& origins) {
    const Index rows = Index(start.size()) - 1;
    const Kernels& k = kernels();
    // A slot costs its instructions and its bytes, in units of a diagonal slot of floats.
    const double costs[] = {0.5 + valueBytes / 8.0, k.windowCost + (valueBytes + 1) / 8.0,
                            k.gatherCost + (valueBytes + 4) / 8.0};
    const std::size_t lanes = k.lanes, expected = 2 * std::size_t(start.back());
    Tail<Index> entries(expected), bases(expected / lanes), columns(expected);
    Tail<std::uint8_t> picks(expected);
    slices_.reserve(padded(rows) / lanes);

    Index first[widestVector], end[widestVector], failures[3] = {};
    for (Index row = 0; row < padded(rows); row += k.lanes) {
        Index longest = 0;
        for (Index l = 0; l < k.lanes; ++l) {
            first[l] = start[std::min(row + l, rows)];
            end[l] = start[std::min(row + l + 1, rows)];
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
            slots = k.packSlice({first, end, column}, Layout(layout), most, room);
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
    origins = std::move(entries.done());
    bases_ = bases.lasting(), columns_ = columns.lasting(), picks_ = picks.lasting();
}

template SlicedMatrix<BFloat16>::SlicedMatrix(const Csr&);
template SlicedMatrix<QuantisedWeight>::SlicedMatrix(const Transfer&);

}  // namespace pcgbandit

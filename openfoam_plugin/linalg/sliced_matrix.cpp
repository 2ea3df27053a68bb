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
    if constexpr (std::is_same_v<T, Rough>) {
        const float single = float(value);
        std::uint32_t bits;
        std::memcpy(&bits, &single, sizeof bits);
        return Rough((bits + 0x8000) >> 16);
    } else {
        return T(std::is_same_v<T, Share> ? wholeShare * value + 0.5 : value);
    }
}

// `to` may be `origins` itself.
template <class T>
void takeValues(const Csr& a, const Array<Index>& origins, T* to) {
    Array<T> values(a.entries() + 1);
    values[0] = 0;
    std::transform(a.value.begin(), a.value.begin() + a.entries(), values.begin() + 1,
                   [](double v) { return stored<T>(v); });
    std::transform(origins.begin(), origins.end(), to,
                   [from = values.data() + 1](Index k) { return from[k]; });
}

}  // namespace

template <class Value>
SlicedMatrix<Value>::SlicedMatrix(const Csr& a) {
    Array<Index> origins;
    layOut(a, origins);
    takeValues(a, origins, values_.data());
}

template <class Value>
SlicedMatrix<Value>::SlicedMatrix(const Csr& a, Array<Index>& numbers) {
    layOut(a, numbers);
    takeValues(a, numbers, numbers.data());
}

template <class Value>
void SlicedMatrix<Value>::layOut(const Csr& a, Array<Index>& origins) {
    const Kernels& k = kernels();
    // A slot costs its instructions and its bytes, in units of a diagonal slot of floats.
    const double costs[] = {0.5 + sizeof(Value) / 8.0, k.windowCost + (sizeof(Value) + 1) / 8.0,
                            k.gatherCost + (sizeof(Value) + 4) / 8.0};
    const std::size_t lanes = k.lanes, expected = 3 * std::size_t(a.entries());
    Tail entries(origins, expected), bases(bases_, expected / lanes), columns(columns_, expected);
    Tail picks(picks_, expected);
    slices_.reserve(padded(a.rows()) / lanes);

    Index first[widestVector], end[widestVector], failures[3] = {};
    std::size_t values = 0;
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
            slots = k.deal({first, end, a.column.data()}, Layout(layout), most, room);
            failed = slots < 0 ? failed + 1 : 0;
        }
        layout = std::max(layout, 0);
        slices_.push_back({slots, layout});
        entries.keep(slots * lanes);
        Layout(layout) == Layout::gather ? columns.keep(slots * lanes) : bases.keep(slots);
        if (Layout(layout) == Layout::window) picks.keep(slots * lanes);
        values += slots * lanes;
        work_ += 0.05 * k.lanes * (2 + slots * costs[layout]);
    }
    values_.resize(values);
}

template class SlicedMatrix<Rough>;
template class SlicedMatrix<Share>;

}  // namespace pcgbandit

// Sliced ELLPACK, one register high (Kreutzer et al., 2014). Gathers are slow, so each slice takes
// the cheapest of the layouts in kernels.hpp.
#pragma once

#include "csr.hpp"
#include "kernels.hpp"

namespace pcgbandit {

// Holds Rough couplings, or the Shares of a prolongator.
template <class Value>
class SlicedMatrix {
public:
    SlicedMatrix() = default;
    // The rows of `a` are sorted.
    explicit SlicedMatrix(const Csr& a);
    // For an `a` whose values are whole numbers above 0: `numbers` gets them in the stored order,
    // with 0 for padding, and the matrix's own values are left unwritten.
    SlicedMatrix(const Csr& a, Array<Index>& numbers);

    SlicedView<Value> view(bool atEnds = false) const { return view(values_, atEnds); }
    // With other values in the same order
    template <class Other>
    SlicedView<Other> view(const Array<Other>& values, bool atEnds) const {
        const auto at = [atEnds](const auto& array) {
            return array.data() + atEnds * array.size();
        };
        return {Index(slices_.size()), slices_.data(), at(values), at(bases_), at(picks_),
                at(columns_)};
    }
    double work() const { return work_; }
    std::size_t bytes() const { return bytesOf(slices_, values_, bases_, picks_, columns_); }

private:
    // `origins` gets the entry of `a` behind each stored value, or -1 for padding.
    void layOut(const Csr& a, Array<Index>& origins);

    std::vector<Slice> slices_;
    Array<Value> values_;
    Array<Index> bases_, columns_;
    Array<std::uint8_t> picks_;
    double work_ = 0;
};

}  // namespace pcgbandit

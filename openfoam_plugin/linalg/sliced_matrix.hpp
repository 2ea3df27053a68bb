// Sliced ELLPACK in single precision, one register high (Kreutzer et al., 2014). Gathers are slow,
// so each slice takes the cheapest of the layouts in kernels.hpp.
#pragma once

#include "csr.hpp"
#include "kernels.hpp"

namespace pcgbandit {

class SlicedMatrix {
public:
    SlicedMatrix() = default;
    // The rows of `a` are sorted. If given, `origins` gets the entry of `a` behind each stored
    // value, or -1 for padding.
    explicit SlicedMatrix(const Csr& a, Array<Index>* origins = nullptr);

    SlicedView view(bool atEnds = false) const {
        const auto at = [atEnds](const auto& array) {
            return array.data() + atEnds * array.size();
        };
        return {Index(slices_.size()), slices_.data(), at(values_), at(bases_), at(picks_),
                at(columns_)};
    }
    float* values() { return values_.data(); }
    double work() const { return work_; }
    std::size_t bytes() const { return bytesOf(slices_, values_, bases_, picks_, columns_); }

private:
    struct Dealt;
    void append(const SliceRows& rows, const Dealt& dealt, Array<Index>* origins);

    std::vector<Slice> slices_;
    Array<float> values_;
    Array<Index> bases_, columns_;
    Array<std::uint8_t> picks_;
    double work_ = 0;
};

}  // namespace pcgbandit

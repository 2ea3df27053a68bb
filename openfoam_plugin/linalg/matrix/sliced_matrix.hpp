// Sliced ELLPACK, one register high (Kreutzer et al., 2014). Gathers are slow, so each slice takes
// the cheapest of the layouts in kernels.hpp.
#pragma once

#include "csr.hpp"
#include "linalg/kernels/kernels.hpp"

namespace pcgbandit {

// Where the values lie. Matrices on one pattern share it.
class SlicedPattern {
public:
    // The rows of `a` are sorted. `origins` gets the entry of `a` behind each stored value, or -1
    // for padding.
    template <class Value>
    SlicedPattern(const CsrOf<Value>& a, std::size_t valueBytes, Array<Index>& origins)
        : SlicedPattern(a.start, a.column.data(), valueBytes, origins) {}

    template <class Value>
    SlicedView<Value> view(const Value* values, bool atEnds) const {
        const auto at = [atEnds](const auto& array) {
            return array.data() + atEnds * array.size();
        };
        return {Index(slices_.size()),
                slices_.data(),
                values + atEnds * values_,
                at(bases_),
                at(picks_),
                at(columns_)};
    }
    std::size_t values() const { return values_; }
    double work() const { return work_; }
    std::size_t bytes() const { return bytesOf(slices_, bases_, picks_, columns_); }

private:
    SlicedPattern(const std::vector<Index>& start, const Index* column, std::size_t valueBytes,
                  Array<Index>& origins);

    std::vector<Slice> slices_;
    Array<Index> bases_, columns_;
    Array<std::uint8_t> picks_;
    std::size_t values_ = 0;
    double work_ = 0;
};

// Holds couplings in BFloat16, or the QuantisedWeights of a prolongator.
template <class Value>
class SlicedMatrix {
public:
    SlicedMatrix() = default;
    // The rows of `a` are sorted.
    template <class Exact>
    explicit SlicedMatrix(const CsrOf<Exact>& a);
    // With its values unwritten
    explicit SlicedMatrix(std::shared_ptr<const SlicedPattern> pattern)
        : pattern_(std::move(pattern)), values_(pattern_->values()) {}

    SlicedView<Value> view(bool atEnds = false) const {
        return pattern_->view(values_.data(), atEnds);
    }
    double work() const { return pattern_ ? pattern_->work() : 0; }
    std::size_t bytes() const { return pattern_ ? pattern_->bytes() + bytesOf(values_) : 0; }

private:
    std::shared_ptr<const SlicedPattern> pattern_;
    Array<Value> values_;
};

}  // namespace pcgbandit

// The couplings of a rank's rows to ghosts, apart from the rest of its matrix. The rest can then be
// applied while the ghosts travel, and keeps the regular pattern that makes it fast.
#pragma once

#include "linalg/matrix/csr.hpp"

namespace pcgbandit {

class Border {
public:
    Border() = default;
    // Takes them out of a pattern, whose values say where each entry's value is to be found.
    explicit Border(IndexCsr& pattern);

    // Copies each value from its place in `from`, and adds it to its row's l1 weight.
    void refill(const float* from, float* values, float* weight) const;
    // y_i += factor weight_i sum_j a_ij (x_j - x_i). No weight means 1.
    void add(const float* values, const float* x, float factor, const float* weight,
             float* y) const;

    std::size_t size() const { return entries_.size(); }
    std::size_t bytes() const { return bytesOf(entries_, origins_); }

private:
    struct Entry {
        Index row, column;
    };
    std::vector<Entry> entries_;
    std::vector<Index> origins_;
};

}  // namespace pcgbandit

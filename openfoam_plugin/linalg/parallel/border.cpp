#include "border.hpp"

#include <cmath>

namespace pcgbandit {

Border::Border(IndexCsr& a) {
    if (a.ghosts.empty()) return;
    Index kept = 0;
    for (Index i = 0, k = 0; i < a.rows(); a.start[++i] = kept) {
        for (const Index end = a.start[i + 1]; k < end; ++k) {
            if (a.column[k] < a.firstGhost()) {
                a.column[kept] = a.column[k];
                a.value[kept++] = a.value[k];
            } else {
                entries_.push_back({i, a.column[k]});
                origins_.push_back(a.value[k]);
            }
        }
    }
}

// The row sum already has the entry a, so it adds -a to the diagonal and |a| to the rest.
void Border::refill(const float* from, float* values, float* weight) const {
    for (std::size_t k = 0; k < size(); ++k) {
        const float a = values[k] = from[origins_[k]];
        float& w = weight[entries_[k].row];
        const float norm = (w > 0 ? 1 / w : 0) + std::abs(a) - a;
        w = norm > emptyRowNorm ? 1 / norm : 0;
    }
}

void Border::add(const float* values, const float* x, float factor, const float* weight,
                 float* y) const {
    const auto each = [&](auto factorOf) {
        for (const auto [i, j] : entries_) y[i] += factorOf(i) * (*values++ * (x[j] - x[i]));
    };
    weight ? each([=](Index i) { return factor * weight[i]; })
           : each([=](Index) { return factor; });
}

}  // namespace pcgbandit

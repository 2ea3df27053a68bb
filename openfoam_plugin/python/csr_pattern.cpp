#include "csr_pattern.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "linalg/kernels/kernels.hpp"

namespace pcgbandit {
namespace {

// An order is scattered if its rows reach this many times as far as in breadth-first order.
constexpr double scatteredReach = 3;
// Assemblers drop entries that happen to be zero. A matrix keeps the faces, and so the set-ups, of
// an earlier one while it has this share of its entries.
constexpr double leastShare = 0.75;

// Cuthill and McKee's order, without their sorting by degree
std::vector<Index> breadthFirst(const CsrView& a, Index seed) {
    std::vector<Index> order(a.rows + 1);
    std::vector<std::uint8_t> seen(a.rows);
    a.withIndices([&](const auto* start, const auto* column) {
        for (Index head = 0, count = 0, next = 0; head < a.rows; ++head) {
            if (head == count) {
                while (seen[seed]) seed = next++;
                seen[order[count++] = seed] = 1;
            }
            for (auto k = start[order[head]]; k < start[order[head] + 1]; ++k) {
                order[count] = Index(column[k]);
                count += !std::exchange(seen[column[k]], 1);
            }
        }
    });
    order.pop_back();
    return order;
}

// The mean distance from a row to the first row that it is coupled to
double meanReach(const CsrView& a, const std::vector<Index>& place) {
    std::vector<Index> reach(a.rows);
    a.forEach([&](Index i, Index j, Index) { reach[i] = std::max(reach[i], place[i] - place[j]); });
    return std::accumulate(reach.begin(), reach.end(), 0.0) / a.rows;
}

// Whether most rows are the one before, shifted. The kernels are quickest on such a grid.
bool isStencil(const CsrView& a) {
    return a.withIndices([&](const auto* start, const auto* column) {
        Index shifted = 0;
        for (Index i = 1; i < a.rows; ++i) {
            shifted += std::equal(column + start[i - 1], column + start[i], column + start[i],
                                  column + start[i + 1], [](auto x, auto y) { return x + 1 == y; });
        }
        return shifted > a.rows / 2;
    });
}

}  // namespace

void CsrView::check() const {
    const bool sound = withIndices([&](const auto* first, const auto* columns) {
        return first[0] == 0 && first[rows] <= entries && std::is_sorted(first, first + rows + 1) &&
               std::all_of(columns, columns + first[rows],
                           [&](auto j) { return j >= 0 && j < rows; });
    });
    if (!sound) throw std::out_of_range("indices");
}

std::uint64_t CsrView::patternFingerprint() const {
    const std::size_t size = wide ? sizeof(Global) : sizeof(Index);
    const auto hash = kernels().fingerprint;
    return hash(size * entries, column, hash(size * (rows + 1), start, size));
}

CsrPattern::CsrPattern(const CsrView& a, bool mayReorder) : entries_(a.entries) {
    order(a, mayReorder);
    std::vector<Index> start(a.rows + 2);
    a.forEach(
        [&](Index i, Index j, Index) { start[std::min(place_[i], place_[j]) + 2] += i != j; });
    std::partial_sum(start.begin(), start.end(), start.begin());
    Array<Index> others(start.back());
    a.forEach([&](Index i, Index j, Index) {
        const auto [low, high] = std::minmax(place_[i], place_[j]);
        if (i != j) others[start[low + 1]++] = high;
    });
    firstFace_.assign(a.rows + 1, 0);
    for (Index i = 0; i < a.rows; ++i) {
        Index *first = others.data() + start[i], *end = others.data() + start[i + 1];
        std::sort(first, end);
        Index count = firstFace_[i];
        for (end = std::unique(first, end); first != end; ++first) others[count++] = *first;
        firstFace_[i + 1] = count;
    }
    neighbour.assign(others.begin(), others.begin() + firstFace_.back());
    owner.resize(neighbour.size());
    for (Index i = 0; i < a.rows; ++i)
        std::fill(owner.begin() + firstFace_[i], owner.begin() + firstFace_[i + 1], i);
    locate(a);
}

void CsrPattern::order(const CsrView& a, bool mayReorder) {
    origin.resize(a.rows);
    std::iota(origin.begin(), origin.end(), 0);
    place_ = origin;
    const double given = meanReach(a, place_);
    width = std::max(given, 1.0);
    const bool stencil = isStencil(a);
    // From the row that a first search finds last, which lies at an end of the graph
    std::vector<Index> found = breadthFirst(a, stencil ? 0 : breadthFirst(a, 0).back());
    std::vector<Index> place(a.rows);
    for (Index i = 0; i < a.rows; ++i) place[found[i]] = i;
    width = std::clamp(meanReach(a, place), 1.0, width);
    if (!mayReorder || stencil || given < scatteredReach * width) return;
    origin = std::move(found);
    place_ = std::move(place);
}

bool CsrPattern::locate(const CsrView& a) {
    if (a.rows != rows() || a.entries < leastShare * entries_) return false;
    diagonalAt.assign(rows(), absent);
    upperAt.assign(faces(), absent);
    lowerAt.assign(faces(), absent);
    bool complete = true;
    a.forEach([&](Index i, Index j, Index k) {
        const auto [low, high] = std::minmax(place_[i], place_[j]);
        Index* at = &diagonalAt[low];
        if (i != j) {
            const Index *all = neighbour.data(), *end = all + firstFace_[low + 1];
            const Index* face = std::lower_bound(all + firstFace_[low], end, high);
            if (face == end || *face != high) return void(complete = false);
            at = &(place_[i] == low ? upperAt : lowerAt)[face - all];
        }
        if (std::exchange(*at, k) != absent) throw RepeatedEntry();
    });
    return complete;
}

}  // namespace pcgbandit

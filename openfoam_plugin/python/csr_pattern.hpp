// A caller's matrix in compressed rows, and where its entries go in a System's faces.
#pragma once

#include <stdexcept>

#include "linalg/types.hpp"

namespace pcgbandit {

// The caller's own arrays. Rows need not be sorted.
struct CsrView {
    Index rows, entries;
    const void *start, *column;
    bool wide;  // whether those hold 64-bit integers
    const double* value;

    // Calls use(start, column) with their type.
    template <class Use>
    auto withIndices(Use use) const {
        if (wide) return use(static_cast<const Global*>(start), static_cast<const Global*>(column));
        return use(static_cast<const Index*>(start), static_cast<const Index*>(column));
    }
    // Calls visit(row, column, place) for each entry.
    template <class Visit>
    void forEach(Visit visit) const {
        withIndices([&](const auto* first, const auto* columns) {
            for (Index i = 0; i < rows; ++i) {
                for (Index k = Index(first[i]); k < first[i + 1]; ++k)
                    visit(i, Index(columns[k]), k);
            }
        });
    }
    // Throws std::out_of_range unless the indices stay within the arrays and the matrix.
    void check() const;
    std::uint64_t patternFingerprint() const;
};

struct RepeatedEntry : std::exception {};

// A face for each pair of rows with an entry either way.
class CsrPattern {
public:
    static constexpr Index absent = -1;

    // With `mayReorder`, rows that are scattered are put in breadth-first order.
    CsrPattern(const CsrView& a, bool mayReorder);

    // Finds the entries of a matrix with this pattern or most of it, or else returns false. Throws
    // a RepeatedEntry.
    bool locate(const CsrView& a);

    Index rows() const { return Index(origin.size()); }
    Index faces() const { return Index(owner.size()); }

    std::vector<Index> origin;  // the caller's number of each row
    Array<Index> owner, neighbour;
    // Places in the caller's values
    Array<Index> diagonalAt, upperAt, lowerAt;
    double width = 1;  // of a typical cut through the graph, in rows

private:
    void order(const CsrView& a, bool mayReorder);

    Index entries_;
    std::vector<Index> place_, firstFace_;
};

}  // namespace pcgbandit

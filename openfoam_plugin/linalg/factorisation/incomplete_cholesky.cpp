// Threshold incomplete Cholesky of this rank's block, without its interfaces.
#include <algorithm>
#include <cmath>

#include "linalg/method.hpp"
#include "triangular_factor.hpp"

namespace pcgbandit {
namespace {

// A column keeps at most this many entries, its largest, which bounds the time of a set-up.
constexpr Index fillCap = 256;

class IncompleteCholesky : public DoublePreconditioner {
public:
    // Drops the entries below `droptol` from the factor of the matrix scaled to a unit diagonal.
    explicit IncompleteCholesky(double droptol) : droptol_(droptol) {}

    void build(const Snapshot& matrix, const Allowance& allowance) override;
    std::size_t bytes() const override { return bytesOf(start_, row_, value_, reciprocalPivots_); }
    void apply(double* r, double* z) override;
    double work() const override { return factor_.work(); }

private:
    double droptol_;
    std::vector<Index> start_, row_;
    std::vector<double> value_, reciprocalPivots_;
    Triangle factor_;
};

// Left-looking, by columns. Each finished column waits in the list of the next row that it touches
// (Jones and Plassmann, 1995). L D L^T is that of the unscaled matrix; only the tests are scaled.
void IncompleteCholesky::build(const Snapshot& matrix, const Allowance& allowance) {
    const System& s = matrix.system;
    const Index n = s.rows;
    start_.assign(1, 0);
    row_.clear();
    value_.clear();
    reciprocalPivots_.resize(n);
    buildWork_ = 0;

    std::vector<double> column(n, 0), pivots(n);
    std::vector<Index> seen(n, -1), waiting(n, -1), nextWaiting(n), cursor(n), rows;
    const auto wait = [&](Index k) {
        if (cursor[k] == start_[k + 1]) return;
        nextWaiting[k] = waiting[row_[cursor[k]]];
        waiting[row_[cursor[k]]] = k;
    };
    const auto size = [&](Index i) {
        return column[i] * column[i] / std::abs(matrix.scale * s.diagonal[i]);
    };

    for (Index j = 0, face = 0; j < n; ++j) {
        rows.clear();
        const auto add = [&](Index i, double value) {
            if (seen[i] != j) {
                seen[i] = j;
                column[i] = 0;
                rows.push_back(i);
            }
            column[i] += value;
        };
        for (; face < s.faces && s.owner[face] == j; ++face) {
            add(s.neighbour[face], matrix.scale * s.upper[face]);
        }
        const double diagonal = matrix.scale * s.diagonal[j];
        if (!(diagonal > 0)) throw Failure{Status::breakdown};
        double pivot = diagonal;
        for (Index k = waiting[j]; k >= 0;) {
            const Index following = nextWaiting[k], first = cursor[k]++;
            const double factor = value_[first] * pivots[k];
            pivot -= factor * value_[first];
            for (Index m = first + 1; m < start_[k + 1]; ++m) add(row_[m], -factor * value_[m]);
            buildWork_ += 10 + 1.5 * (start_[k + 1] - first);
            wait(k);
            k = following;
        }
        // Dropping, or a singular matrix, can use a pivot up. The diagonal is a safe stand-in.
        if (!(pivot > 1e-10 * diagonal)) pivot = diagonal;
        pivots[j] = pivot;
        reciprocalPivots_[j] = 1 / pivot;

        const double smallest = droptol_ * droptol_ * pivot;
        rows.erase(std::remove_if(rows.begin(), rows.end(),
                                  [&](Index i) { return !(size(i) >= smallest); }),
                   rows.end());
        if (Index(rows.size()) > fillCap) {
            std::nth_element(rows.begin(), rows.begin() + fillCap, rows.end(),
                             [&](Index a, Index b) { return size(a) > size(b); });
            rows.resize(fillCap);
        }
        std::sort(rows.begin(), rows.end());
        for (const Index i : rows) {
            row_.push_back(i);
            value_.push_back(column[i] / pivot);
        }
        buildWork_ += 20 + 10.0 * rows.size();
        if (row_.size() > 2'000'000'000) throw Failure{Status::memory};
        allowance.check(12.0 * row_.capacity() + 44.0 * n, buildWork_);
        start_.push_back(Index(row_.size()));
        cursor[j] = start_[j];
        wait(j);
    }
    factor_ = {n, start_.data(), row_.data(), value_.data()};
}

void IncompleteCholesky::apply(double* r, double* z) {
    std::copy_n(r, factor_.rows, z);
    factor_.forward(z);
    factor_.backward(reciprocalPivots_.data(), z);
}

}  // namespace

MethodType incompleteCholeskyMethod() {
    return {"ict",
            0,
            {{"droptol", Option::real, 1e-3, 0, 1e6}, historyOption(), reuseOption()},
            [](const Method& m, Communicator&, LevelMatrix*) -> std::unique_ptr<Preconditioner> {
                return std::make_unique<IncompleteCholesky>(m["droptol"]);
            }};
}

}  // namespace pcgbandit

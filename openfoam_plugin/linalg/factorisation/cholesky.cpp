// Sparse Cholesky of this rank's block, by Eigen, in a minimum-degree order.
#include <Eigen/SparseCholesky>
#include <algorithm>

#include "linalg/method.hpp"
#include "triangular_factor.hpp"

namespace pcgbandit {
namespace {

// For each entry of the upper triangle: the triplets, two patterns, and the ordering's own copy
constexpr double orderingBytes = 70;

using Sparse = Eigen::SparseMatrix<double, Eigen::ColMajor, Index>;

// Given an upper triangle that is already in order, Eigen factorises without a copy.
struct Factorisation : Eigen::SimplicialLDLT<Sparse, Eigen::Upper, Eigen::NaturalOrdering<Index>> {
    Sparse upper;
    const Sparse& lower() const { return m_matrix; }
    const double* pivots() const { return m_diag.data(); }
};

// Calls visit(i, j, value) for each diagonal entry, each face and each coupling, where a coupling
// that is off this rank or mirrors another counts as a zero on the diagonal.
template <class Visit>
void forEachEntry(const Snapshot& matrix, Visit visit) {
    const System& s = matrix.system;
    const Couplings& c = matrix.couplings;
    for (Index i = 0; i < s.rows; ++i) visit(i, i, s.diagonal[i]);
    for (Index f = 0; f < s.faces; ++f) visit(s.owner[f], s.neighbour[f], s.upper[f]);
    for (std::size_t k = 0; k < c.row.size(); ++k) {
        const Global j = c.column[k] - matrix.partition.first();
        const bool kept = j >= c.row[k] && j < s.rows;
        visit(c.row[k], kept ? Index(j) : c.row[k], kept ? c.value[k] : 0);
    }
}

Sparse upperPattern(const Snapshot& matrix, const std::vector<Index>& place) {
    std::vector<Eigen::Triplet<double, Index>> entries;
    forEachEntry(matrix, [&](Index i, Index j, double) {
        entries.emplace_back(std::min(place[i], place[j]), std::max(place[i], place[j]), 1.0);
    });
    Sparse upper(matrix.system.rows, matrix.system.rows);
    upper.setFromTriplets(entries.begin(), entries.end());
    return upper;
}

// The entries of each column of L, from the elimination tree. Eigen would allocate them first.
std::vector<Index> columnCounts(const Sparse& upper, std::size_t mostEntries) {
    const Index n = Index(upper.cols());
    std::vector<Index> counts(n, 0), parent(n, -1), seen(n);
    std::size_t entries = 0;
    for (Index j = 0; j < n; ++j) {
        seen[j] = j;
        for (Sparse::InnerIterator entry(upper, j); entry; ++entry) {
            for (Index i = entry.index(); seen[i] != j; i = parent[i]) {
                if (parent[i] < 0) parent[i] = j;
                seen[i] = j;
                ++counts[i];
                ++entries;
            }
        }
        if (entries > mostEntries) throw Failure{Status::memory};
    }
    return counts;
}

class Cholesky : public DoublePreconditioner {
public:
    void build(const Snapshot& matrix, const Allowance& allowance) override;
    std::size_t bytes() const override;
    void restart(const Residual& residual, double goal) override;
    void apply(double* r, double* z) override;
    double work() const override { return factor_.work() + 1.0 * factor_.rows; }

private:
    void analyse(const Snapshot& matrix, const Allowance& allowance);

    std::unique_ptr<Factorisation> ldlt_;
    std::vector<Index> place_;  // of each row in the elimination order
    // The place of each diagonal entry, face and coupling in the reordered matrix
    std::vector<Index> targets_;
    std::vector<double> scratch_, noise_;
    Triangle factor_;
    GuardedPivots pivots_;
};

void Cholesky::analyse(const Snapshot& matrix, const Allowance& allowance) {
    const Index n = matrix.system.rows;
    const double orderingWork = 150.0 * (n + matrix.system.faces);
    allowance.check(orderingBytes * (n + matrix.system.faces), orderingWork);

    place_.resize(n);
    for (Index i = 0; i < n; ++i) place_[i] = i;
    Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, Index> order;
    const Sparse natural = upperPattern(matrix, place_);
    Eigen::AMDOrdering<Index>()(natural.selfadjointView<Eigen::Upper>(), order);
    for (Index k = 0; k < n; ++k) place_[order.indices()[k]] = k;

    auto ldlt = std::make_unique<Factorisation>();
    Sparse& upper = ldlt->upper = upperPattern(matrix, place_);
    buildWork_ = 0;
    const std::size_t mostEntries = std::min<std::size_t>(allowance.bytes / 12, 2'000'000'000);
    for (const Index count : columnCounts(upper, mostEntries)) {
        buildWork_ += 10 + count * (3 + 0.3 * count);
    }
    allowance.check(0, buildWork_);

    targets_.clear();
    forEachEntry(matrix, [&](Index i, Index j, double) {
        const double& entry =
            upper.coeffRef(std::min(place_[i], place_[j]), std::max(place_[i], place_[j]));
        targets_.push_back(Index(&entry - upper.valuePtr()));
    });
    ldlt->analyzePattern(upper);
    pivots_ = GuardedPivots(n);
    scratch_.resize(n);
    ldlt_ = std::move(ldlt);
}

void Cholesky::build(const Snapshot& matrix, const Allowance& allowance) {
    const Index n = matrix.system.rows;
    if (n == 0) return;
    if (!ldlt_) analyse(matrix, allowance);
    Sparse& upper = ldlt_->upper;
    double* values = upper.valuePtr();
    std::fill_n(values, upper.nonZeros(), 0.0);
    const Index* target = targets_.data();
    forEachEntry(matrix, [&](Index, Index, double v) { values[*target++] += matrix.scale * v; });

    // Eigen gives up at a pivot of zero, and divides by one that is rounding. A diagonal that is
    // larger by its own rounding keeps a singular matrix's pivots above that.
    for (const double growth : {1 + 2 * Residual::epsilon, 1 + 6 * Residual::epsilon}) {
        ldlt_->setShift(0, growth);
        ldlt_->factorize(upper);
        if (ldlt_->info() == Eigen::Success) break;
    }
    if (ldlt_->info() != Eigen::Success) throw Failure{Status::breakdown};
    const Sparse& lower = ldlt_->lower();
    factor_ = {n, lower.outerIndexPtr(), lower.innerIndexPtr(), lower.valuePtr()};
    for (Index j = 0; j < n; ++j)
        scratch_[j] = 2 * std::abs(values[upper.outerIndexPtr()[j + 1] - 1]);
    pivots_.take(factor_, ldlt_->pivots(), scratch_.data(), nullptr);
    noise_.resize(pivots_.weakness() == Weakness::none ? 0 : n);
}

void Cholesky::restart(const Residual& residual, double goal) {
    if (noise_.empty()) return;
    noiseOf(residual, goal, pivots_.weakness(), noise_.data());
    for (Index i = 0; i < factor_.rows; ++i) scratch_[place_[i]] = noise_[i];
    pivots_.expect(factor_, scratch_.data());
}

void Cholesky::apply(double* r, double* z) {
    for (Index i = 0; i < factor_.rows; ++i) scratch_[place_[i]] = r[i];
    pivots_.solveInPlace(factor_, factor_, scratch_.data());
    for (Index i = 0; i < factor_.rows; ++i) z[i] = scratch_[place_[i]];
}

std::size_t Cholesky::bytes() const {
    const std::size_t entries = ldlt_ ? ldlt_->upper.nonZeros() + ldlt_->lower().nonZeros() : 0;
    return 12 * entries + 24 * place_.size() + pivots_.bytes() +
           bytesOf(place_, targets_, noise_, scratch_);
}

}  // namespace

MethodType choleskyMethod() {
    return {"cholesky",
            MethodType::scalable,
            {historyOption(), reuseOption()},
            [](const Method&, Communicator&, LevelMatrix*) -> std::unique_ptr<Preconditioner> {
                return std::make_unique<Cholesky>();
            }};
}

}  // namespace pcgbandit

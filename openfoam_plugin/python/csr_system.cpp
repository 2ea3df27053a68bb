#include "csr_system.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/kernels/kernels.hpp"
#include "linalg/matrix/patched_system.hpp"
#include "row_weights.hpp"

namespace pcgbandit {
namespace {

// A row is held if its entries are below this share of its diagonal. What they still contribute
// then shrinks as much in each round of correction.
constexpr double negligible = 1e-6;
// Assembly leaves a symmetric matrix about the first skew, and weights may leave the second.
constexpr double roundingSkew = 1e-15, symmetricSkew = 1e-11;
// A matrix beyond 2 to this power, or its reciprocal, is scaled to fit single precision.
constexpr double widestExponent = 50;
// The methods take their scale from the diagonal, so a zero there becomes this share of a mean row.
constexpr double standIn = 1e-30;

struct NoInterfaces : PatchedSystem {
    void add(const double*, double*, bool) override {}
    Couplings fixed(const Partition&) override { return {}; }
    Couplings foreign(const Partition&) override { return {}; }
} noInterfaces;

}  // namespace

void CsrSystem::take(const CsrView& a, bool scalar) {
    view_ = a;
    const std::uint64_t pattern = a.patternFingerprint();
    const std::uint64_t values =
        kernels().fingerprint(a.entries * sizeof(double), a.value, pattern);
    if (values == valueFingerprint_) return;
    valueFingerprint_.reset();
    ++version_;
    if (pattern != patternFingerprint_) {
        patternFingerprint_.reset();
        a.check();
        if (!pattern_ || !pattern_->locate(a)) {
            ++patterns_;
            unitDiagonal_.reset();
            pattern_.emplace(a, scalar);
        }
        patternFingerprint_ = pattern;
    }
    gather();
    hold();
    weigh();
    scales_.clear();
    if (scalar && structure_ == Structure::symmetric && columnsAreScaled(system_)) equilibrate();
    valueFingerprint_ = values;
}

void CsrSystem::gather() {
    const CsrPattern& p = *pattern_;
    for (Array<double>* v : {&diagonal_, &source_, &solution_}) v->resize(p.rows());
    for (Array<double>* v : {&upper_, &lower_}) v->resize(p.faces());
    system_ = {p.rows(),      p.faces(),     p.owner.data(), p.neighbour.data(), diagonal_.data(),
               upper_.data(), lower_.data(), &noInterfaces,  source_.data(),     solution_.data()};

    const auto copy = [value = view_.value](const Array<Index>& places, double* to) {
        const Index* at = places.data();
        for (std::size_t k = 0, n = places.size(); k < n; ++k)
            to[k] = at[k] == CsrPattern::absent ? 0 : value[at[k]];
        if (!std::isfinite(kernels().sums(Index(places.size()), to).magnitudes))
            throw std::domain_error("values");
    };
    copy(p.diagonalAt, diagonal_.data());
    copy(p.upperAt, upper_.data());
    copy(p.lowerAt, lower_.data());
}

void CsrSystem::findHeldRows() {
    const System s = system_;
    const Index* origin = pattern_->origin.data();
    coupled_.assign(s.rows, 1);
    held_.clear();
    view_.withIndices([&, value = view_.value](const auto* start, const auto* column) {
        for (Index i = 0; i < s.rows; ++i) {
            const double least = negligible * std::abs(s.diagonal[i]);
            auto k = start[origin[i]];
            const auto end = start[origin[i] + 1];
            while (k < end && (std::abs(value[k]) <= least || column[k] == origin[i])) ++k;
            if (k == end) coupled_[i] = 0, held_.push_back(i);
        }
    });
    if (held_.empty()) return;
    // A scaling of the columns can fool that test, but not this one.
    for (Index f = 0; f < s.faces; ++f) {
        const Index i = s.owner[f], j = s.neighbour[f];
        if (coupled_[i] & coupled_[j]) continue;
        if (std::abs(s.upper[f] * s.lower[f]) >
            negligible * std::abs(s.diagonal[i] * s.diagonal[j]))
            coupled_[i] = coupled_[j] = 1;
    }
    held_.erase(std::remove_if(held_.begin(), held_.end(), [&](Index i) { return coupled_[i]; }),
                held_.end());
}

void CsrSystem::hold() {
    const System s = system_;
    lifted_.clear();
    exact_ = true;
    findHeldRows();
    if (held_.empty()) return;
    const std::vector<Index>& origin = pattern_->origin;
    for (Index f = 0; f < s.faces; ++f) {
        const Index i = s.owner[f], j = s.neighbour[f];
        if (coupled_[i] & coupled_[j]) continue;
        if (coupled_[i]) lifted_.push_back({i, origin[j], upper_[f]});
        if (coupled_[j]) lifted_.push_back({j, origin[i], lower_[f]});
        exact_ &= (coupled_[i] || upper_[f] == 0) && (coupled_[j] || lower_[f] == 0);
        upper_[f] = lower_[f] = 0;
    }
}

CsrSystem::Skew CsrSystem::skew() const {
    const System s = system_;
    bool beyondRounding = false;
    for (Index f = 0; f < s.faces; ++f) {
        const double difference = std::abs(s.upper[f] - s.lower[f]);
        const double size = std::abs(s.upper[f]) + std::min(std::abs(s.diagonal[s.owner[f]]),
                                                            std::abs(s.diagonal[s.neighbour[f]]));
        if (difference > symmetricSkew * size) return Skew::large;
        beyondRounding |= difference > roundingSkew * size;
    }
    return beyondRounding ? Skew::slight : Skew::rounding;
}

void CsrSystem::weigh() {
    const System s = system_;
    // A held row stays in the system as `typical` x = 0, so that it disturbs no measure of scale.
    const auto blendHeldRows = [&] {
        if (held_.empty()) return;
        const auto row = std::find(coupled_.begin(), coupled_.end(), 1) - coupled_.begin();
        const double typical = row < s.rows && diagonal_[row] ? diagonal_[row] : 1;
        for (const Index i : held_) diagonal_[i] = typical;
    };
    blendHeldRows();
    weights_.clear();
    Skew left = skew();
    if (left == Skew::large) {
        if (!unitDiagonal_) weights_ = symmetrisingWeights(s);
        if (!unitDiagonal_ && weights_.empty()) unitDiagonal_ = unitDiagonalHelps(s);
        for (Index i = 0; unitDiagonal_ == true && i < s.rows; ++i)
            weights_.push_back(diagonal_[i] ? 1 / diagonal_[i] : 1);
    }
    if (const double size = std::abs(diagonal_[0]);
        weights_.empty() && size > 0 && std::abs(std::log2(size)) > widestExponent)
        weights_.assign(s.rows, std::exp2(-std::logb(size)));
    if ((weighted_ = !weights_.empty())) {
        for (Index i = 0; i < s.rows; ++i) diagonal_[i] *= weights_[i];
        for (Index f = 0; f < s.faces; ++f)
            upper_[f] *= weights_[s.owner[f]], lower_[f] *= weights_[s.neighbour[f]];
        blendHeldRows();
        left = skew();
    }
    if (!held_.empty()) weights_.resize(s.rows, 1);
    for (const Index i : held_) weights_[i] = 0;

    const double sign = std::copysign(1.0, diagonal_[0]);
    const bool oneSign =
        std::all_of(diagonal_.begin(), diagonal_.end(), [&](double d) { return sign * d > 0; });
    structure_ = !oneSign              ? Structure::indefinite
                 : left == Skew::large ? Structure::asymmetric
                                       : Structure::symmetric;
    if (structure_ == Structure::symmetric) system_.lower = system_.upper;
    if (!oneSign) {
        const double mean = kernels().sums(s.faces, s.upper).magnitudes / s.rows +
                            kernels().sums(s.faces, s.lower).magnitudes / s.rows;
        std::replace(diagonal_.begin(), diagonal_.end(), 0.0, standIn * mean);
    }
    exact_ &= !weighted_ && (structure_ != Structure::symmetric || left == Skew::rounding);
}

void CsrSystem::equilibrate() {
    const System s = system_;
    weights_.resize(s.rows, 1);
    scales_.resize(s.rows);
    for (Index i = 0; i < s.rows; ++i) {
        weights_[i] *= scales_[i] = 1 / std::sqrt(std::abs(diagonal_[i]));
        diagonal_[i] = std::copysign(1.0, diagonal_[i]);
    }
    for (Index f = 0; f < s.faces; ++f) upper_[f] *= scales_[s.owner[f]] * scales_[s.neighbour[f]];
    weighted_ = true;
    exact_ = false;
}

// A row with no entry at all leaves its unknown as it was.
void CsrSystem::solveHeldRows(const double* b, double* x) const {
    view_.withIndices([&](const auto* start, const auto* column) {
        for (const Index row : held_) {
            const Index i = pattern_->origin[row];
            double sum = b[i], diagonal = 0;
            for (auto k = start[i]; k < start[i + 1]; ++k) {
                if (column[k] == i) diagonal = view_.value[k];
                if (column[k] != i) sum -= view_.value[k] * x[column[k]];
            }
            if (diagonal != 0) x[i] = sum / diagonal;
        }
    });
}

void CsrSystem::load(const double* b, double* x) {
    solveHeldRows(b, x);
    const Index* origin = pattern_->origin.data();
    for (Index i = 0; i < system_.rows; ++i) source_[i] = b[origin[i]], solution_[i] = x[origin[i]];
    for (const Entry& entry : lifted_) source_[entry.row] -= entry.value * x[entry.column];
    for (Index i = 0; weighted_ && i < system_.rows; ++i) source_[i] *= weights_[i];
    for (std::size_t i = 0; i < scales_.size(); ++i) solution_[i] /= scales_[i];
    for (const Index i : held_) source_[i] = solution_[i] = 0;
}

void CsrSystem::store(const double* b, double* x) const {
    const Index* origin = pattern_->origin.data();
    for (Index i = 0; i < system_.rows; ++i) {
        if (coupled_[i]) x[origin[i]] = scales_.empty() ? solution_[i] : scales_[i] * solution_[i];
    }
    if (!exact_) solveHeldRows(b, x);
}

double CsrSystem::residual(const double* b, const double* x, double* r) const {
    return view_.withIndices([&, value = view_.value](const auto* start, const auto* column) {
        double squares = 0;
        for (Index i = 0; i < view_.rows; ++i) {
            double sum = 0;
            for (auto k = start[i]; k < start[i + 1]; ++k) sum += value[k] * x[column[k]];
            r[i] = b[i] - sum;
            squares += r[i] * r[i];
        }
        return std::sqrt(squares);
    });
}

CsrSystem::Norms CsrSystem::norms(const double* r) const {
    const double weighted = twoNorm(system_.rows, r);
    if (!weighted_) return {weighted, weighted};
    double squares = 0;
    for (Index i = 0; i < system_.rows; ++i)
        squares += coupled_[i] ? (r[i] / weights_[i]) * (r[i] / weights_[i]) : 0;
    return {weighted, std::sqrt(squares)};
}

double twoNorm(Index rows, const double* x) {
    const Index whole = rows - rows % widestVector;
    double squares = kernels().float64.dot(whole, x, x);
    for (Index i = whole; i < rows; ++i) squares += x[i] * x[i];
    return std::sqrt(squares);
}

}  // namespace pcgbandit

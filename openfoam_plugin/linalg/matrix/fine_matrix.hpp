// The caller's matrix in single precision. Its pattern is built once for a topology, and its values
// are refilled whenever they change.
#pragma once

#include "level_matrix.hpp"
#include "linalg/parallel/border.hpp"
#include "residual.hpp"
#include "topology.hpp"

namespace pcgbandit {

// It also holds the scratch arrays of the matrices that share it.
struct FinePattern {
    FinePattern(Topology& topology, const System& system, bool asymmetric);  // collective

    std::size_t bytes() const;

    std::shared_ptr<const SlicedPattern> slices;
    Halo halo;
    Border border;  // the couplings to ghosts, which `slices` leaves out
    // For each stored value, its place in `narrowed`: a zero for padding, and then as in
    // assemblePattern.
    Array<Index> origins;
    Loan<float> narrowed{0};
    std::vector<double> couplingValues;

    bool asymmetric;
    bool foreign;  // on any rank
    std::vector<Index> foreignRows;
    Zeros wideIn, wideOut;
};

class FineMatrix : public LevelMatrix, public LinearMap<float> {
public:
    FineMatrix(FinePattern& pattern, Index rows);

    // With the values in full single precision
    void apply(float* x, float* y) override;
    double work() const override { return LevelMatrix::work(); }

    bool asymmetric() const { return pattern_.asymmetric; }
    // Points at the system of this solve.
    void bind(const System& system) { interfaces_ = system.interfaces; }
    // Takes the values of scale * A.
    void refill(const System& system, const double* rowSums, double scale);
    std::size_t bytes() const override;

private:
    // They travel while the stored part is applied, and addUnstored waits for them.
    void fetchGhosts(float* x) override { halo_.startFill(x); }
    void addUnstored(const float* x, float factor, const float* weight, float* y) override;

    FinePattern& pattern_;
    Array<std::uint16_t> rest_;  // of the values, beyond their BFloat16
    std::vector<float> borderValues_;
    Interfaces* interfaces_ = nullptr;
    double scale_ = 1;
    Zeros foreignSums_;
};

}  // namespace pcgbandit

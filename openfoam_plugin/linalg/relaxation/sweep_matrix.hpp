// The matrix of the current solve as Gauss-Seidel wants it. A mesh has one of these, whose pattern
// and arrays serve all of its fields in turn.
#pragma once

#include "triangles.hpp"

namespace pcgbandit {

// The host applies every interface, as it does for its own smoothers. Whatever does so is
// collective.
class SweepMatrix : public RowEvaluator {
public:
    explicit SweepMatrix(const System& system);

    // The arrays that a solve needs
    void hold(bool held) { holdAll(held, reciprocal_, weight_, c_, other_, x_, *triangles_); }
    ResidualSums evaluate(const System& system, const double* x, double mean, double* r,
                          double* scratch) override;

    // Sets up x = c + W x for the correction of `residual`, from x = 0. Returns the size of a unit
    // of x, in which the weighted residual has a mean of 1.
    double start(const Residual& residual);
    // Folds the correction across the interfaces into c.
    void exchange();
    // Forwards and then backwards. Returns the weighted sum of the latter's changes.
    double sweepPair(float omega);
    CorrectionSums measure() const;
    // Adds `step` times the correction to the solution. No value passes the field's bounds by less
    // than `rounding`. Returns the weighted sum of what that changed.
    double addTo(const Residual& residual, double step, double rounding) const;

    // For a Krylov loop, after `start`: y = scale A x, and one pair of sweeps on that from zero
    void multiply(const float* x, float* y);
    void precondition(float omega, const float* r, float* z);

    // Nominal nanoseconds for a product
    double work() const { return triangles_->work(); }
    std::size_t bytes() const;

private:
    // Leaves C x in coupledProduct_.
    void acrossInterfaces(const float* x);

    Index rows_;
    Loan<float> reciprocal_, weight_, c_, other_, x_;
    std::unique_ptr<Triangles> triangles_;
    float scale_ = 1;

    Interfaces* interfaces_ = nullptr;
    std::vector<Index> coupledRows_;
    std::vector<float> uncoupled_;  // c on those rows, before any exchange
    Zeros wide_, coupledProduct_;
};

}  // namespace pcgbandit

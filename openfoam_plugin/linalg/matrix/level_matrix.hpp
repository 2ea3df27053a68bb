// The matrix of one multigrid level, in single precision, with its halo and its smoother's weights.
#pragma once

#include "sliced_matrix.hpp"
#include "system.hpp"

namespace pcgbandit {

class LevelMatrix {
public:
    // From a Galerkin matrix, whose ghosts `halo` serves.
    LevelMatrix(const Csr& a, Halo halo);

    virtual ~LevelMatrix() = default;

    void residual(const float* b, float* x, float* r);
    // One step of l1-Jacobi, from x into y
    void relax(float omega, const float* b, float* x, float* y, bool ghostsKnown = false);
    void relaxZero(float omega, const float* b, float* y) const;

    // Each row's sum of magnitudes
    void norms(float* y) const;
    // Multiplies a_ij by factor_i factor_j, and keeps the matrix's action on constants in scale.
    void rescale(float* factor);

    // Whether the coarse levels of a matrix with the same pattern would serve this one. Collective.
    bool resembles(const LevelMatrix& other, Communicator& comm) const;

    double work() const { return offDiagonal_.work(); }
    Index rows() const { return rows_; }
    Index extent() const { return halo_.extent(); }
    virtual std::size_t bytes() const { return offDiagonal_.bytes() + bytesOf(rowSum_, weight_); }

protected:
    LevelMatrix(Index rows, SlicedMatrix<BFloat16> offDiagonal, Halo halo);

    // Before the stored part is applied to x
    virtual void fetchGhosts(float* x) { halo_.fill(x); }
    // y += factor weight F x, for the part F of the matrix that is not stored. No weight means 1.
    virtual void addUnstored(const float*, float, const float*, float*) {}

    SquareView view() const {
        return {offDiagonal_.view(backwards_), rowSum_.data(), weight_.data(), backwards_};
    }
    // Sweeps alternate in direction, so each begins with what the last one left in the cache.
    SquareView turn() {
        backwards_ = !backwards_;
        return view();
    }

    bool backwards_ = false;
    Index rows_;
    SlicedMatrix<BFloat16> offDiagonal_;
    Buffer<float> rowSum_, weight_;
    Halo halo_;
};

}  // namespace pcgbandit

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
    void relax(float omega, const float* b, float* x, float* y);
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
    explicit LevelMatrix(Index rows);

    // y += factor weight F x, for the part F of the matrix that is not stored. No weight means 1.
    virtual void addUnstored(const float*, float, const float*, float*) {}

    SquareView<Rough> view() const {
        return {offDiagonal_.view(backwards_), rowSum_.data(), weight_.data(), backwards_};
    }
    // Sweeps alternate in direction, so each begins with what the last one left in the cache.
    SquareView<Rough> turn() {
        backwards_ = !backwards_;
        return view();
    }

    bool backwards_ = false;
    Index rows_;
    SlicedMatrix<Rough> offDiagonal_;
    Buffer<float> rowSum_, weight_;
    Halo halo_;
};

// The finest level. Its pattern is built once for a topology, and its values are refilled.
class FineMatrix : public LevelMatrix, public LinearMap<float> {
public:
    // Collective. `foreign` says whether any rank has a foreign interface.
    FineMatrix(Communicator& comm, const System& system, const Partition& partition,
               const Couplings& fixed, bool foreign);

    // With the values in full single precision
    void apply(float* x, float* y) override;
    double work() const override { return LevelMatrix::work(); }

    // Points at the system of this solve.
    void bind(const System& system) { interfaces_ = system.interfaces; }
    // Takes the values of scale * A.
    void refill(const System& system, const double* rowSums, double scale);
    std::size_t bytes() const override;

private:
    void addUnstored(const float* x, float factor, const float* weight, float* y) override;

    // For each stored value, its place in narrowed_: a zero for padding, faces, and couplings.
    Array<Index> origins_;
    Array<float> narrowed_, exact_;
    std::vector<double> couplingValues_;

    bool foreign_;
    Interfaces* interfaces_ = nullptr;
    double scale_ = 1;
    std::vector<Index> foreignRows_;
    std::vector<double> foreignSums_, wideIn_, wideOut_;
};

}  // namespace pcgbandit

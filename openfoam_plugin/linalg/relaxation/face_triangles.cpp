// Faces come in the order of their owners, so a row has all its lower terms before its own faces
// pass it on. A sweep is then one loop over the faces, with no branch on the length of a row.
#include "triangles.hpp"

namespace pcgbandit {
namespace {

class FaceTriangles : public Triangles {
public:
    explicit FaceTriangles(const System& s) : n_(padded(s.rows)), faces_(s.faces), spare_(s.rows) {}

    void hold(bool held) override { holdAll(held, spare_); }

    ResidualSums intake(const System& s, const double* x, double mean, double* r, double* scratch,
                        float* reciprocal) override {
        lower_ = {s.faces, s.neighbour, s.owner, s.lower, reciprocal};
        upper_ = {s.faces, s.owner, s.neighbour, s.upper, reciprocal};
        multiply(s, s.solution, r, scratch);
        double sums[3];
        kernels().finishResidual(s.rows, s.source, s.diagonal, x,
                                 scratch ? scratch + s.rows : nullptr, mean, r, sums);
        k_.invert(s.rows, s.diagonal, reciprocal);
        return {sums[0], sums[1], sums[2], kernels().sums(s.rows, s.diagonal)};
    }

    double sweepPair(float omega, const float* c, const float* weight, float* other,
                     float* x) override {
        float* old = spare_.data();
        k_.open(n_, omega, c, other, x, old);
        k_.forwardFaces(lower_, omega, x, x);
        k_.close(n_, omega, weight, other, x, old);
        k_.open(n_, omega, c, other, x, old);
        k_.backwardFaces(upper_, omega, x, x);
        return k_.close(n_, omega, weight, other, x, old);
    }

    CorrectionSums measure(const float* c, const float* weight, const float* other,
                           const float* x) override {
        std::copy_n(other, n_, spare_.data());
        k_.forwardFaces(lower_, 1, x, spare_.data());
        return k_.measure(n_, nullptr, spare_.data(), c, weight, x);
    }

    void product(const float* weight, const float* x, float* y) override {
        std::copy_n(x, n_, y);
        k_.forwardFaces(lower_, -1, x, y);
        k_.backwardFaces(upper_, -1, x, y);
        for (Index i = 0; i < n_; ++i) y[i] *= weight[i];
    }

    double work() const override { return 0.4 * n_ + 1.2 * faces_; }
    std::size_t bytes() const override { return bytesOf(spare_); }

private:
    const SweepKernels& k_ = kernels().sweeps;
    Index n_, faces_;
    FaceView lower_{}, upper_{};
    Loan<float> spare_;
};

}  // namespace

std::unique_ptr<Triangles> faceTriangles(const System& system) {
    return std::make_unique<FaceTriangles>(system);
}

}  // namespace pcgbandit

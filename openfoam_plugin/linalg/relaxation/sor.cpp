// Successive over-relaxation on this rank's block: one forward sweep from zero, which solves
// (D / omega + L) z = r.
#include "linalg/method.hpp"

namespace pcgbandit {
namespace {

class Sor : public DoublePreconditioner {
public:
    explicit Sor(double omega) : omega_(omega) {}

    void build(const Snapshot& matrix, const Allowance& allowance) override {
        const System& s = matrix.system;
        buildWork_ = 2.0 * (s.rows + s.faces);
        allowance.check(8.0 * s.rows + 16.0 * s.faces, buildWork_);
        weights_.clear();
        lower_.clear();
        for (Index i = 0; i < s.rows; ++i) {
            if (!(matrix.scale * s.diagonal[i] > 0)) throw Failure{Status::breakdown};
            weights_.push_back(omega_ / (matrix.scale * s.diagonal[i]));
        }
        for (Index f = 0; f < s.faces; ++f) {
            const Index row = s.neighbour[f];
            lower_.push_back({row, s.owner[f], weights_[row] * matrix.scale * s.lower[f]});
        }
    }

    // Faces come in the order of their columns, so each z is complete before it is used.
    void apply(double* r, double* z) override {
        for (std::size_t i = 0; i < weights_.size(); ++i) z[i] = weights_[i] * r[i];
        for (const Entry& entry : lower_) z[entry.row] -= entry.value * z[entry.column];
    }

    double work() const override { return 1.0 * weights_.size() + 2.0 * lower_.size(); }
    std::size_t bytes() const override { return bytesOf(weights_, lower_); }

private:
    struct Entry {
        Index row, column;
        double value;
    };

    double omega_;
    std::vector<double> weights_;
    std::vector<Entry> lower_;
};

}  // namespace

MethodType sorMethod() {
    return {"sor",
            0,
            {{"omega", Option::real, 1, 0.1, 1.99}, historyOption(), reuseOption()},
            [](const Method& m, Communicator&, LevelMatrix*) -> std::unique_ptr<Preconditioner> {
                return std::make_unique<Sor>(m["omega"]);
            }};
}

}  // namespace pcgbandit

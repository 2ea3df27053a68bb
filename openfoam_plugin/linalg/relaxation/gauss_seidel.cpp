// Symmetric Gauss-Seidel on the correction, in single precision: alone, or under BiCGStab. An
// iteration is a sweep forwards and one backwards, as for OpenFOAM's symGaussSeidel.
#include "linalg/mesh_context.hpp"
#include "linalg/method.hpp"

namespace pcgbandit {
namespace {

// Single precision leaves an error of at most this share of a correction's size.
constexpr double rounding = 1e-6;
// A pair leaves a residual of about its changes times their rate of decay, and at most this share.
// The residual is measured only when that says it is small enough, or after this many pairs.
constexpr double mostShare = 0.4;
constexpr int pairsBetweenChecks = 32;
// Sweeps diverge if their changes grow this often in a row, or to this many times their least.
constexpr int growingPairs = 5;
constexpr double runaway = 100;
// BiCGStab takes over from sweeps that keep more than this share in a pair.
constexpr double slowRate = 0.6;

class Sweeps : public InnerSolver {
public:
    // It stalls as soon as a pair keeps more than `patientUpTo` of the last one's changes.
    Sweeps(MeshContext& mesh, float omega, double patientUpTo)
        : mesh_(mesh), matrix_(mesh.sweepMatrix()), omega_(omega), patientUpTo_(patientUpTo) {}

    void start(const Residual& residual, StoppingRule& rule) override {
        unit_ = matrix_.start(residual);
        rule.restart(residual.norm());
    }

    Status solve(StoppingRule& rule) override {
        Communicator& comm = mesh_.topology.comm;
        const double toNorm = unit_ / std::abs(mesh_.residual.scale());
        double previous = rule.norm(), least = unlimited, share = 0;
        int pairs = 0, growing = 0;
        std::optional<CorrectionSums> measured;
        std::optional<Status> status;
        while (!(status = rule.verdict())) {
            if (pairs++ && !measured) matrix_.exchange();
            measured.reset();
            double sums[] = {toNorm * matrix_.sweepPair(omega_), double(rule.late())};
            comm.sum(sums, 2);
            rule.charge(work());
            const double changes = sums[0], rate = changes / std::exchange(previous, changes);
            growing = pairs > 1 && rate > 1 ? growing + 1 : 0;
            if (!std::isfinite(changes) || growing == growingPairs || changes > runaway * least)
                return Status::breakdown;
            least = changes > 0 ? std::min(least, changes) : least;

            double norm = changes * (share ? share : rate < mostShare ? rate : mostShare);
            if (norm < rule.goal() || pairs % pairsBetweenChecks == 0) {
                measured = measure(toNorm);
                norm = measured->residual;
                share = changes > 0 ? norm / changes : 0;
            }
            rule.count(norm, sums[1] > 0);
            if (measured && norm < rounding * measured->size) status = Status::converged;
            if (norm >= rule.goal() && pairs > 2 && rate > patientUpTo_) status = Status::stalled;
            if (status) break;
        }
        if (pairs) finish(measured ? *measured : measure(toNorm), toNorm);
        return *status;
    }

    std::optional<Estimate> estimate() const override { return estimate_; }
    bool singlePrecision() const override { return true; }
    double work() const override { return 1.5 * matrix_.work(); }

private:
    CorrectionSums measure(double toNorm) {
        matrix_.exchange();
        const CorrectionSums mine = matrix_.measure();
        double sums[] = {toNorm * mine.residual, toNorm * mine.size};
        mesh_.topology.comm.sum(sums, 2);
        return {sums[0], sums[1], mine.largest};
    }

    // Gauss-Seidel keeps a field within the bounds that its equation has, and so must its rounding.
    // Stopping just short puts each value between the old one and the exact sweeps', unless its
    // terms cancel. Those values are put back on the bound.
    void finish(const CorrectionSums& measured, double toNorm) {
        const double moved = matrix_.addTo(mesh_.residual, (1 - rounding) * unit_,
                                           rounding * unit_ * measured.largest);
        // An interface that only the host understands is always checked by the true residual.
        if (mesh_.topology.foreign) return;
        const double error =
            rounding * measured.size + mesh_.topology.comm.total(moved) * toNorm / unit_;
        estimate_ = {std::max(measured.residual, rounding * mesh_.residual.norm()),
                     2 * error};  // a row and a column
    }

    MeshContext& mesh_;
    SweepMatrix& matrix_;
    float omega_;
    double patientUpTo_, unit_ = 1;
    std::optional<Estimate> estimate_;
};

// Plain sweeps are cheaper for as long as they converge quickly.
class SweepsThenBiCgStab : public InnerSolver {
public:
    SweepsThenBiCgStab(MeshContext& mesh, float omega)
        : mesh_(mesh),
          sweeps_(mesh, 1, slowRate),
          a_(mesh.sweepMatrix()),
          m_(mesh.sweepMatrix(), omega) {}

    void start(const Residual& residual, StoppingRule& rule) override {
        sweeps_.start(residual, rule);
        if (loop_) loop_->start(residual, rule);
    }

    Status solve(StoppingRule& rule) override {
        if (!loop_) {
            const Status status = sweeps_.solve(rule);
            if (status <= Status::capped || rule.outOfIterations()) return status;
            loop_ = &mesh_.biCgStab();
            if (status == Status::stalled) mesh_.residual.update();
            start(mesh_.residual, rule);
        }
        return loop_->solve(a_, m_, rule);
    }

    std::optional<Estimate> estimate() const override {
        return loop_ ? std::nullopt : sweeps_.estimate();
    }
    bool singlePrecision() const override { return true; }
    double work() const override { return sweeps_.work(); }

private:
    struct Operator : LinearMap<float> {
        explicit Operator(SweepMatrix& m) : matrix(m) {}
        void apply(float* x, float* y) override { matrix.multiply(x, y); }
        double work() const override { return matrix.work(); }
        SweepMatrix& matrix;
    };
    struct Pair : Operator {
        Pair(SweepMatrix& m, float factor) : Operator(m), omega(factor) {}
        void apply(float* r, float* z) override { matrix.precondition(omega, r, z); }
        double work() const override { return 1.5 * matrix.work(); }
        float omega;
    };

    MeshContext& mesh_;
    Sweeps sweeps_;
    Operator a_;
    Pair m_;
    Krylov<float>* loop_ = nullptr;
};

Option omegaOption() { return atRunTime({"omega", Option::real, 1, 0.1, 1.99}); }

}  // namespace

MethodType sweepsMethod() {
    return {"sweeps",
            MethodType::asymmetric | MethodType::smoother,
            {omegaOption()},
            nullptr,
            [](const Method& m, MeshContext& mesh) -> std::unique_ptr<InnerSolver> {
                return std::make_unique<Sweeps>(mesh, float(m["omega"]), unlimited);
            }};
}

MethodType biCgStabMethod() {
    return {"bicgstab",
            MethodType::asymmetric,
            {omegaOption()},
            nullptr,
            [](const Method& m, MeshContext& mesh) -> std::unique_ptr<InnerSolver> {
                return std::make_unique<SweepsThenBiCgStab>(mesh, float(m["omega"]));
            }};
}

}  // namespace pcgbandit

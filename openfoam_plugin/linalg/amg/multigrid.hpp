// Algebraic multigrid in single precision, global over the ranks. The finest level is the caller's
// and always current; the others date from the set-up.
#pragma once

#include <deque>
#include <optional>

#include "aggregation.hpp"
#include "linalg/factorisation/dense_ldu.hpp"
#include "linalg/matrix/level_matrix.hpp"
#include "linalg/method.hpp"
#include "linalg/parallel/gathering.hpp"

namespace pcgbandit {

struct Cycle {
    int pre = 2, post = 2;  // degrees of the finest level's Chebyshev smoother
    int visits = 1;         // 2 for a W-cycle
};

class Multigrid : public SinglePreconditioner {
public:
    static constexpr int maxDegree = 6;

    // A level of up to `gatheredRows` moves onto one rank, and larger ones onto a few.
    Multigrid(Communicator& comm, LevelMatrix& fine, const Coarsening& coarsening,
              Index gatheredRows)
        : comm_(comm), fine_(fine), coarsening_(coarsening), gatheredRows_(gatheredRows) {}

    void build(const Snapshot& matrix, const Allowance& allowance) override;
    bool canCopy(const Preconditioner& other) const override {
        return fine_.resembles(static_cast<const Multigrid&>(other).fine_, comm_);
    }
    void copy(const Preconditioner& other) override {
        levels_ = std::deque<Level>(static_cast<const Multigrid&>(other).levels_);
        weakness_ = static_cast<const Multigrid&>(other).weakness_;
    }
    void rescale() override;
    std::size_t bytes() const override;

    void configure(const Method& m) override {
        cycle_ = {int(m["pre"]), int(m["post"]), int(m["visits"])};
    }
    void restart(const Residual& residual, double goal) override;
    void apply(float* r, float* z) override { descend(0, r, z, true); }
    double work() const override;

private:
    // Its right-hand side counts only above `noise`: see weak_modes.hpp.
    struct WeakRow {
        Index row;
        float noise;
    };

    struct Level {
        std::optional<LevelMatrix> matrix;  // none on the finest level
        Buffer<float> b, x, spare;
        // The finest level's row norms, restricted, for which `matrix` is scaled
        std::vector<float> norms;
        std::vector<float> counts;  // of the fine rows behind each row
        std::vector<WeakRow> weak;
        // To and from the next level
        SlicedMatrix<QuantisedWeight> prolongation, restriction;
        Halo coarseHalo;
        // If set, the prolongation has rows for the ghosts too, and this serves its columns. The
        // first smoothing step after it then needs no exchange.
        std::optional<Halo> wideHalo;
        bool distributed = false;  // over several ranks
        // Of the coarsest level, if it is small
        std::optional<DenseLdu> exact;
    };

    // Turns a into the next level's matrix. Returns false, with a unchanged, if there is none.
    bool coarsen(Gathering& gathering, Level& level, Csr& a, Halo& halo);
    // Into the right-hand side of the level at `depth`
    void restrictTo(std::size_t depth, const float* r);
    // Restricts the finest level's spare vector, until use(level, restricted) returns false.
    template <class Use>
    void restrictThroughout(Use use);
    void findWeakModes();
    void descend(std::size_t depth, const float* b, float* x, bool fromZero);
    Cycle cycleAt(std::size_t depth) const;

    Communicator& comm_;
    LevelMatrix& fine_;
    Coarsening coarsening_;
    Index gatheredRows_;
    Cycle cycle_;
    std::deque<Level> levels_;
    Weakness weakness_ = Weakness::none;  // the worst on any rank
};

}  // namespace pcgbandit

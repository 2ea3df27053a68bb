// What the fields of one mesh share: the topology, the sliced pattern, and the vectors that only
// last a solve. So a further field costs little memory, and finds its vectors in the cache.
#pragma once

#include <set>

#include "linalg/krylov/bicgstab.hpp"
#include "linalg/krylov/flexible_cg.hpp"
#include "linalg/krylov/refinement.hpp"
#include "linalg/matrix/fine_matrix.hpp"
#include "linalg/relaxation/sweep_matrix.hpp"

namespace pcgbandit {

class Workspace;

// Every function is collective, and throws a Failure without the memory for it.
class MeshContext {
public:
    static std::shared_ptr<MeshContext> create(Communicator& comm, const System& system) {
        std::shared_ptr<MeshContext> context;
        comm.collectiveTry([&] { context.reset(new MeshContext(comm, system)); });
        return context;
    }

    bool hasPattern(bool asymmetric) const { return patterns_[asymmetric] != nullptr; }
    FinePattern& pattern(bool asymmetric) {
        return provide(patterns_[asymmetric], topology, residual.system(), asymmetric);
    }
    SweepMatrix& sweepMatrix(const System& system) { return provide(sweepMatrix_, system); }
    SweepMatrix& sweepMatrix() { return *sweepMatrix_; }
    FlexibleCg<float>& singleCg() { return provide(singleCg_, topology.comm, rows(), extent()); }
    BiCgStab<float>& biCgStab() { return provide(biCgStab_, topology.comm, rows(), extent()); }
    FlexibleCg<double>& doubleCg() { return provide(doubleCg_, topology.comm, rows(), rows()); }
    BiCgStab<double>& doubleBiCgStab() {
        return provide(doubleBiCgStab_, topology.comm, rows(), rows());
    }

    bool large() const { return topology.mostRows >= largeRows; }
    // Has every rank take the Loans of these parts, unless it holds them already.
    template <class... Parts>
    void borrow(Parts&... parts) {
        if ((held_.count(&parts) && ...)) return;
        std::set<const void*> held;
        topology.comm.collectiveTry(
            [&] { holdAll(true, parts...), (held = held_).insert({&parts...}); });
        held_.swap(held);
    }
    // On a large mesh, gives back the Loans of these parts.
    template <class... Parts>
    void repay(Parts*... parts) {
        if (large()) ((parts ? parts->hold(false), held_.erase(parts) : 0), ...);
    }
    // The same for all that only a solve needs
    void endSolve() {
        repay(&residual, sweepMatrix_.get());
        if (large()) dropVectors();
    }

    // After a failure any vector may hold a NaN.
    void dropVectors() {
        singleCg_.reset(), doubleCg_.reset(), biCgStab_.reset(), doubleBiCgStab_.reset();
    }

    std::size_t bytes() const {
        const auto of = [](const auto& part) { return part ? part->bytes() : 0; };
        return residual.bytes() + of(patterns_[0]) + of(patterns_[1]) + of(sweepMatrix_) +
               of(biCgStab_) + of(singleCg_) + of(doubleCg_) + of(doubleBiCgStab_);
    }

    // With so many rows the vectors leave the cache anyway, and a few reductions do not count.
    Index largeRows = 250'000;
    Topology topology;
    Residual residual;
    std::vector<const Workspace*> fields;

private:
    MeshContext(Communicator& comm, const System& system)
        : topology(comm, system), residual(comm, topology.partition) {}

    Index rows() const { return topology.partition.rows(); }
    Index extent() const { return padded(rows()) + topology.mostGhosts; }

    // Afterwards every rank has the part, or none has.
    template <class Part, class... Arguments>
    Part& provide(std::unique_ptr<Part>& part, Arguments&&... arguments) {
        if (part) return *part;
        std::unique_ptr<Part> made;
        topology.comm.collectiveTry([&] { made = std::make_unique<Part>(arguments...); });
        return *(part = std::move(made));
    }

    std::set<const void*> held_;
    std::unique_ptr<FinePattern> patterns_[2];
    std::unique_ptr<SweepMatrix> sweepMatrix_;
    std::unique_ptr<BiCgStab<float>> biCgStab_;
    std::unique_ptr<FlexibleCg<float>> singleCg_;
    std::unique_ptr<FlexibleCg<double>> doubleCg_;
    std::unique_ptr<BiCgStab<double>> doubleBiCgStab_;
};

}  // namespace pcgbandit

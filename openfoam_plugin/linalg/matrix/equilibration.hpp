// The single-precision methods need a matrix that nearly annihilates constants, as every finite-
// volume Laplacian does. One whose rows and columns have been scaled, D A D, does not. This finds a
// diagonal S for which S (D A D) S does, and presents that as a system of its own.
#pragma once

#include "residual.hpp"
#include "topology.hpp"

namespace pcgbandit {

// It lasts as long as the matrix's values. Whatever is collective in Interfaces is so here, and the
// constructor too, inside Communicator::collectiveTry.
class Equilibration : Interfaces {
public:
    Equilibration(Topology& topology, const Residual& residual, Index extent);

    // With a positive diagonal of about 1, for the solve that `residual` has begun
    const System& system() const { return system_; }
    const double* rowSums() const { return rowSums_.data(); }

    // z = S M S r, where M is a preconditioner of the scaled system
    class Wrapped : public LinearMap<double> {
    public:
        Wrapped(Equilibration& owner, LinearMap<float>& inner) : e_(owner), inner_(inner) {}
        void restart(const Residual&, double) override { unit_ = 0; }
        void apply(double* r, double* z) override;
        double work() const override { return inner_.work() + 2.0 * e_.system_.rows; }

    private:
        Equilibration& e_;
        LinearMap<float>& inner_;
        double unit_ = 0;  // from the first input of a pass, so that it takes one reduction
    };

private:
    void findScales();
    Couplings scaled(Couplings couplings) const;
    Interfaces& original() const { return *residual_.system().interfaces; }

    void add(const double* x, double* y, bool foreignOnly) override;
    void addRowSums(double* sums, bool foreignOnly) const override;
    std::vector<Index> rows(bool foreignOnly) const override {
        return original().rows(foreignOnly);
    }
    Couplings fixed(const Partition& partition) override {
        return scaled(original().fixed(partition));
    }
    Index fixedCount() const override { return original().fixedCount(); }
    void fixedValues(double* values) const override;
    Couplings foreign(const Partition& partition) override {
        return scaled(original().foreign(partition));
    }
    std::uint64_t topologyFingerprint() const override { return original().topologyFingerprint(); }
    std::uint64_t valueFingerprint() const override { return original().valueFingerprint(); }

    Topology& topology_;
    const Residual& residual_;
    std::vector<double> scales_, diagonal_, upper_, rowSums_, fixedValues_, in_, out_;
    std::vector<double> interfaceSums_[2];  // of all, and of the foreign ones
    std::vector<Index> owner_, neighbour_;
    Buffer<float> r_, z_;
    System system_;
};

}  // namespace pcgbandit

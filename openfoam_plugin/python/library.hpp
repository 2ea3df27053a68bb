// A preconditioner that Python builds and applies. Its work is timed, since it cannot be counted.
#pragma once

#include "sequence.hpp"

namespace pcgbandit {

class Sequence::Library : public DoublePreconditioner {
public:
    Library(Sequence& owner, int arm, bool unweighted)
        : owner_(owner), arm_(arm), unweighted_(unweighted) {}
    ~Library() override {
        if (owner_.caller_) owner_.caller_->drop(arm_);
    }

    void build(const Snapshot& matrix, const Allowance& allowance) override {
        const double entries = matrix.system.rows + 2.0 * matrix.system.faces;
        bytes_ = std::min(allowance.bytes, std::size_t(assumedBytesPerEntry * entries));
        scale_ = matrix.scale;
        buildWork_ = timed([&] { owner_.caller_->build(arm_); });
        work_ = 0;
    }

    void apply(double* r, double* z) override {
        const CsrSystem& matrix = owner_.matrix_;
        const std::vector<Index>& origin = matrix.pattern().origin;
        const std::vector<double>& weights = matrix.weights();
        const std::vector<double>&scales = matrix.scales(),
              &divisors = unweighted_ ? weights : scales;
        double *in = owner_.spare_[0].data(), *out = owner_.spare_[1].data();
        for (std::size_t i = 0; i < origin.size(); ++i) in[origin[i]] = r[i];
        for (std::size_t i = 0; i < divisors.size(); ++i) in[origin[i]] /= divisors[i];
        for (const Index i : matrix.held()) in[origin[i]] = 0;
        const double work = timed([&] { owner_.caller_->apply(arm_, in, out); });
        work_ = work_ ? std::min(work_, work) : work;
        for (std::size_t i = 0; i < origin.size(); ++i) z[i] = out[origin[i]] / scale_;
        for (std::size_t i = 0; i < scales.size(); ++i) z[i] /= scales[i];
        for (const Index i : matrix.held()) z[i] = 0;
    }

    double work() const override { return work_; }
    std::size_t bytes() const override { return bytes_; }

private:
    // As a factorisation in two dimensions, so that the cache does not keep many
    static constexpr double assumedBytesPerEntry = 80;

    template <class Work>
    double timed(Work work) {
        const double wall = wallSeconds(), cpu = cpuSeconds();
        work();
        const double seconds = wallSeconds() - wall;
        owner_.elsewhere_ += std::max(0.0, seconds - (cpuSeconds() - cpu));
        return 1e9 * seconds;
    }

    Sequence& owner_;
    int arm_;
    bool unweighted_;
    double scale_ = 1, work_ = 0;
    std::size_t bytes_ = 0;
};

}  // namespace pcgbandit

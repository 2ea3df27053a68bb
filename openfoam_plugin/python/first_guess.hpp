// Improves a first guess by a History, whatever the matrix and the method that follows. Where that
// gains nothing, as for unrelated right-hand sides, it is tried more and more seldom.
#pragma once

#include "linalg/krylov/history.hpp"

namespace pcgbandit {

class FirstGuess {
public:
    FirstGuess(Communicator& comm, Index rows) : history_(comm, rows, depth), r_(rows), z_(rows) {}

    void improve(Residual& residual) {
        used_ = history_.size() > 0 && --rest_ < 0;
        if (!used_) return;
        const System& s = residual.system();
        const double before = residual.norm(), unit = before / s.rows;
        kernels().float32.narrow(s.rows, 1 / unit, residual.vector(), r_.data());
        history_.apply(r_.data(), z_.data());
        const double step = unit * residual.scale();
        for (Index i = 0; i < s.rows; ++i) s.solution[i] += step * z_[i];
        residual.update();
        const double kept = residual.blownUp() ? unlimited : residual.norm() / before;
        if (!(kept < 1)) residual.restore();
        if (kept < worthwhile) pause_ = 0;
        rest_ = 0;
        if (!(kept < worthwhile) && !filling()) pause();
    }

    // After a solve that converged
    void record(Residual& residual, int iterations) {
        // An exact factorisation needs no guess.
        if (!used_ && iterations <= 1 && history_.size() > 0) rest_ = depth + 1;
        if (rest_ > depth) return;
        if (residual.assumed()) residual.update();
        history_.record(residual);
    }

    bool filling() const { return history_.size() < depth; }

private:
    static constexpr int depth = 6, longestPause = 100;
    // A guess costs about an iteration, and so should leave at most this share of the norm.
    static constexpr double worthwhile = 0.5;

    void pause() { rest_ = pause_ = std::min(2 * pause_ + 1, longestPause); }

    History history_;
    Buffer<float> r_, z_;
    int rest_ = 0, pause_ = 0;  // solves
    bool used_ = false;
};

}  // namespace pcgbandit

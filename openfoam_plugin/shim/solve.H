// One solve: the chosen arm, then if need be the leader, then the user's own solver.
#pragma once

#include "matrix_view.H"
#include "session.H"

namespace pcgbandit {

struct Tolerances {
    double absolute, relative;
    int minIter, maxIter;
    bool normalised;

    double target(double initial) const {
        return std::max(absolute, relative > 1e-20 ? relative * initial : 0);
    }
};

class Solve {
public:
    Solve(Session& session, const Foam::lduMatrix::solver& host, const Tolerances& tolerances,
          Foam::solveScalarField& psi, const Foam::solveScalarField& source,
          Foam::direction component);

    Foam::solverPerformance run(const Foam::dictionary& entry);

private:
    void choose();
    bool dumpIsDue() const;
    bool begin();
    void play();

    // Each returns how the arm ended, with a normalised residual.
    Outcome attempt(const Method& method, std::uint16_t id, const Caps& caps);
    Outcome attemptOurs(const Method& method, const Caps& caps);
    Outcome attemptStock(const Method& method, const Caps& caps, int maxIter);
    Outcome finishWithOwn();
    Outcome outcomeOf(const Foam::solverPerformance& performance, const Foam::dictionary& entry);

    bool isOwn(const Method& method) const;
    double productWork() const { return 2.0 * view_.system().rows + view_.system().faces; }
    Residual& residual() const { return stream_->equation->workspace->residual(); }
    double cap(const Caps& caps) const;
    void publishResiduals() const;
    void record(const Outcome& first, double cost);

    const double started_ = wallSeconds();
    Session& session_;
    const Foam::lduMatrix::solver& host_;
    const Tolerances tolerances_;
    Foam::solveScalarField& psi_;
    const Foam::solveScalarField& source_;
    const Foam::direction component_;
    MatrixView view_;

    Stream* stream_ = nullptr;
    Choice choice_{};
    Meter meter_{false};
    // Whether the workspace holds this solve's first guess and residual
    bool begun_ = false;
    double factor_ = 1, initial_ = 0, final_ = 0, overhead_ = 0;
    int iterations_ = 0;
    bool converged_ = false, rescued_ = false;
    // The user's own solver's word, if it had the last one
    std::optional<Foam::solverPerformance> own_;
};

}  // namespace pcgbandit

#include "refinement.hpp"

#include <algorithm>
#include <cmath>

namespace pcgbandit {
namespace {

// A recurrence in single precision drifts from the true residual after about this reduction.
constexpr double singleReach = 2e-5;
// A pass aims a little below the target, so that drift seldom costs another one.
constexpr double margin = 0.995;
// Where the target lies below rounding, the recurrence goes on to this share of the floor. That
// still removes smooth errors, which the true residual no longer shows.
constexpr double belowFloor = 1e-3;
// A pass that keeps more of the true norm than this has gained nothing.
constexpr double leastProgress = 0.9;

// A guess from earlier solves extrapolates the outer iteration. Accepted on a relative tolerance,
// its error would feed the next guess, and grow. So the method itself must then keep at most this
// share of the norm, as it does in one cycle. An absolute tolerance bounds that error anyway.
constexpr double afterExtrapolation = 0.5;

double goalOfPass(const Residual& residual, double target, bool single) {
    const double norm = residual.norm();
    const double goal = std::max({margin * target, belowFloor * residual.floor(), 1e-16 * norm});
    if (!single || goal >= singleReach * norm) return goal;
    // Two passes share the way, and the first goes a decade further.
    return std::max(std::sqrt(goal * norm) / 10, 5 * singleReach * norm);
}

// Whether the solve is over. Where the target lies below rounding, the recurrence decides, as it
// does in stock PCG.
bool accepted(const Residual& residual, const StoppingRule& rule, double previousNorm,
              Status pass) {
    const double norm = residual.norm(), floor = residual.floor(), target = rule.criteria().target;
    const bool exhausted = norm <= floor || (residual.meets(0) && norm > 0.5 * previousNorm);
    if (norm < target) return !rule.owesIterations() || exhausted;
    // What is left of the recurrence may be noise in weak modes, which is never corrected.
    const bool onlyNoise = rule.stagnant() || pass == Status::breakdown ||
                           residual.floor() < norm / Residual::floorSpread;
    return exhausted &&
           (norm == 0 || onlyNoise || rule.norm() < std::max(target, belowFloor * floor));
}

}  // namespace

Refinement refine(InnerSolver& solver, Residual& residual, StoppingRule& rule, Patience patience,
                  bool extrapolated) {
    const double& target = rule.criteria().target;
    const bool single = solver.singlePrecision();
    if (residual.norm() == 0) return {Status::converged, 0, 0, 0};
    Refinement result{};
    for (;;) {
        const double previousNorm = residual.norm();
        double goal = goalOfPass(residual, target, single);
        solver.start(residual, rule);
        const double from = rule.norm();
        if (extrapolated && rule.iterations() <= 1) {
            const double safe = std::max(margin * rule.criteria().absolute, residual.floor());
            goal = std::min(goal, std::max(afterExtrapolation * from, safe));
        }
        const int counted = rule.iterations();
        rule.beginPass(
            {goal, std::max(residual.floor(), single ? singleReach * from : 0),
             patience.base + patience.perDecade * std::log10(std::max(from / goal, 1.0))});
        result.status = solver.solve(rule);
        const auto estimate = solver.estimate();
        if (result.status == Status::converged && estimate && !rule.owesIterations() &&
            estimate->norm + estimate->error + Residual::floorSpread * residual.floor() < target) {
            residual.assume(estimate->norm);
            return {Status::converged, estimate->norm, 0, 0};
        }
        residual.update();
        rule.charge(residual.work());
        result.norm = residual.norm();
        if (!std::isfinite(result.norm) || residual.blownUp())
            return {Status::breakdown, result.norm, 0, 0};
        if (rule.criteria().measured) rule.criteria().measured();
        result.iterations += rule.iterations() - counted;
        result.decades += std::log10(from / std::max(rule.norm(), result.norm - residual.floor()));

        if (accepted(residual, rule, previousNorm, result.status)) {
            if (result.norm >= target) result.norm = std::min(result.norm, rule.norm());
            result.status = Status::converged;
            return result;
        }
        if (result.status != Status::converged) return result;
        if (result.norm >= leastProgress * previousNorm) {
            result.status = Status::stalled;
            return result;
        }
    }
}

}  // namespace pcgbandit

#include "sequence.hpp"

#include "library.hpp"
#include "runtime/trap_guard.hpp"

namespace pcgbandit {
namespace {

// The methods stop on the 1-norm. It is aimed this far below where the 2-norm should be met.
constexpr double margin = 0.8;
// Squares of the residuals that are asked for must neither overflow nor vanish.
constexpr double widestNorm = 1e140;
// Rounds of correction by the caller's own residual, each with at most this reduction. Where the
// system is exact only rounding is left, so they are tried only within `nearMiss` of the target.
constexpr int mostRounds = 4;
constexpr double roundReduction = 1e-7, nearMiss = 10;
// A solve this long is worth a look at whether it has a solution.
constexpr int suspiciousIterations = 100;
// Where there are other arms, one gives up after this many iterations without a lower norm.
constexpr int plateau = 2000;
// The columns of b that have a history, at 56 bytes a row each
constexpr std::uint32_t guessedColumns = 8;
constexpr double pollSeconds = 0.05;
// Bytes for a set-up. The usual limit goes by the rows, and suits only the short ones of a stencil.
constexpr double allowancePerEntry = 120;

bool failed(Status status) { return status > Status::empty; }

}  // namespace

class Sequence::Solve {
public:
    Solve(Sequence& owner, const Task& task)
        : owner_(owner), matrix_(owner.matrix_), task_(task), rows_(matrix_.system().rows) {}

    Outcome run() {
        const double size = twoNorm(rows_, task_.b);
        outcome_.target = std::max(task_.rtol * size, task_.atol);
        if (size == 0 && std::all_of(task_.b, task_.b + rows_, [](double b) { return b == 0; })) {
            std::fill_n(task_.x, rows_, 0);
            return empty();
        }
        if (!(size > 1 / widestNorm && size < widestNorm)) throw std::domain_error("b");
        if (!(twoNorm(rows_, task_.x) < unlimited)) throw std::domain_error("x0");
        matrix_.load(task_.b, task_.x);
        relative_ = {task_.rtol * matrix_.norms(matrix_.system().source).weighted,
                     task_.rtol * size};
        if (solvedDirectly()) return outcome_;
        begin(owner_.arms_[task_.arms.front()]);
        const CsrSystem::Norms initial = matrix_.norms(residual().vector());
        if (!std::isfinite(outcome_.initial = initial.callers)) throw std::domain_error("x0");
        excess(initial) <= 1 ? void(empty()) : improve();
        matrix_.store(task_.b, task_.x);
        outcome_.residual = matrix_.residual(task_.b, task_.x, owner_.residual_.data());
        if (!failed(outcome_.attempts.back().result.status)) correct();
        return outcome_;
    }

private:
    Residual& residual() { return owner_.workspace_->residual(); }
    double seconds() const { return meter_.seconds() + owner_.elsewhere_; }

    Outcome empty() {
        outcome_.attempts.push_back(
            {task_.arms.front(), {Status::empty, 0, outcome_.initial}, seconds()});
        return outcome_;
    }

    void begin(const Method& method) {
        const System& system = matrix_.system();
        if (!owner_.workspace_)
            owner_.workspace_ = Workspace::create(MeshContext::create(owner_.comm_, system));
        owner_.workspace_->begin(system, matrix_.structure() == Structure::symmetric, method);
        owner_.begun_ = matrix_.version();
    }

    // A factorisation of this very matrix needs no Krylov loop, whose products would add a third to
    // its time. If it misses, the usual way follows.
    bool solvedDirectly() {
        const int arm = task_.arms.front();
        if (!owner_.direct_[arm] || owner_.begun_ != matrix_.version() || !owner_.workspace_ ||
            !matrix_.exact() || task_.watched || outcome_.target == 0) {
            return false;
        }
        auto* factor =
            static_cast<DoublePreconditioner*>(owner_.workspace_->freshSetUp(owner_.arms_[arm]));
        if (!factor) return false;
        const System& s = matrix_.system();
        double *r = owner_.residual_.data(), *z = owner_.spare_[2].data();
        twoNorm(rows_, s.solution) > 0 ? multiply(s, s.solution, r)
                                       : void(std::fill_n(r, rows_, 0));
        for (Index i = 0; i < rows_; ++i) r[i] = s.source[i] - r[i];
        const CsrSystem::Norms initial = matrix_.norms(r);
        if (!(excess(initial) > 1)) return false;
        try {
            factor->apply(r, z);
        } catch (const Failure&) {
            return false;
        }
        const double scale = residual().scale();
        for (Index i = 0; i < rows_; ++i) s.solution[i] += scale * z[i];
        double* x = z;
        std::copy_n(task_.x, rows_, x);
        matrix_.store(task_.b, x);
        const double norm = matrix_.residual(task_.b, x, r);
        if (!(excess({norm, norm}) <= 1)) return matrix_.load(task_.b, task_.x), false;
        std::copy_n(x, rows_, task_.x);
        outcome_.initial = initial.callers;
        outcome_.residual = norm;
        outcome_.attempts.push_back({arm, {Status::converged, 1, norm}, seconds()});
        outcome_.attempts.back().result.flags = ArmResult::sameMatrix;
        return true;
    }

    // How many times too large a residual is. Held rows and weights can make up most of the
    // caller's |b|, and so hide the other rows. Therefore rtol must hold for the system too.
    double excess(const CsrSystem::Norms& r) const {
        if (r.callers == 0) return 0;
        return std::min(r.callers / task_.atol,
                        std::max(r.callers / relative_.callers, r.weighted / relative_.weighted));
    }

    void improve() {
        if (task_.slot >= guessedColumns) return playArms();
        FirstGuess& guess =
            owner_.guesses_.try_emplace(task_.slot, owner_.comm_, rows_).first->second;
        const bool filling = guess.filling();
        guess.improve(residual());
        playArms();
        outcome_.attempts.front().result.flags |= filling * ArmResult::historyFilling;
        const ArmResult& last = outcome_.attempts.back().result;
        if (!failed(last.status)) guess.record(residual(), last.iterations);
    }

    // Each arm starts from the best iterate so far.
    void playArms() {
        double least = outcome_.initial;
        std::vector<double> best;
        for (const int arm : task_.arms) {
            const bool onTrial = task_.trial && outcome_.attempts.empty();
            ArmResult& result =
                attempt(outcome_.attempts.emplace_back(Outcome::Attempt{arm, {}, 0}), onTrial);
            if (!failed(result.status)) return;
            residual().update();
            result.norm = matrix_.norms(residual().vector()).callers;
            const bool sound = std::isfinite(result.norm) && !residual().blownUp();
            if (sound && !onTrial && result.iterations >= task_.maxIterations) return;
            double* solution = matrix_.system().solution;
            if (sound && result.norm < least) {
                least = result.norm;
                best.assign(solution, solution + rows_);
            } else if (best.empty()) {
                residual().restore();
            } else {
                std::copy(best.begin(), best.end(), solution);
                residual().update();
            }
            if (result.status != Status::capped && inconsistent()) return;
        }
    }

    ArmResult& attempt(Outcome::Attempt& attempt, bool onTrial, bool correcting = false) {
        const Method& method = owner_.arms_[attempt.arm];
        Request request;
        request.leastAllowance = allowancePerEntry * (rows_ + 2.0 * matrix_.system().faces);
        request.minIterations = task_.watched;  // A callback sees the answer.
        request.maxIterations = task_.maxIterations - attempt.result.iterations;
        const double lowest = correcting ? roundReduction * residual().norm() : 0;
        double ratio = 0, over = 0;
        request.measured = [&] {
            const CsrSystem::Norms norms = matrix_.norms(residual().vector());
            const double norm = residual().norm();
            over = excess(norms);
            ratio = norm / norms.weighted;
            request.absolute = request.target =
                over <= 1 ? 2 * norm : std::max(lowest, margin * norm / over);
        };
        request.measured();
        // A first residual can have any shape, but the last ones of a sequence are alike.
        if (owner_.normRatio_ && over > 1) {
            request.absolute = request.target =
                std::min(request.target * owner_.normRatio_ / ratio, margin * residual().norm());
        }
        if (onTrial) {
            request.cap = task_.capPerDecade * (1 + std::clamp(std::log10(over), 0.0, 16.0));
            request.setUpCap = task_.setUpCap;
        }
        Progress progress;
        request.monitor = [&](int iteration, double norm) { hear(progress, iteration, norm); };

        const double elsewhere = owner_.elsewhere_;
        ArmResult result = owner_.workspace_->solve(method, request, meter_);
        if (result.status == Status::converged && !correcting && std::isnormal(ratio))
            owner_.normRatio_ = ratio;
        // What a library took elsewhere is shared out as this thread's seconds were.
        const double spent = seconds() - std::exchange(charged_, seconds());
        result.setUpSeconds *= spent / std::max(spent - (owner_.elsewhere_ - elsewhere), 1e-9);
        attempt.seconds += std::max(0.0, spent - result.setUpSeconds - result.spareSeconds);
        attempt.result.iterations += progress.iterations;
        attempt.result.setUpSeconds += result.setUpSeconds;
        attempt.result.flags |= result.flags;
        if (!correcting) attempt.result.status = result.status;
        return attempt.result;
    }

    struct Progress {
        int iterations = 0, bestAt = 0;
        double best = unlimited;
    };

    void hear(Progress& progress, int iteration, double norm) {
        progress.iterations = iteration;
        if (norm < progress.best) progress.best = norm, progress.bestAt = iteration;
        if (task_.watched) watch();
        if (wallSeconds() > pollAt_) owner_.caller_->poll(), pollAt_ = wallSeconds() + pollSeconds;
        if ((iteration == suspiciousIterations && inconsistent()) ||
            (task_.arms.size() > 1 && iteration - progress.bestAt > plateau)) {
            throw Failure{Status::stalled};
        }
    }

    void watch() {
        if (correction_.empty()) {
            matrix_.store(task_.b, task_.x);
            return owner_.caller_->watch(task_.x);
        }
        matrix_.store(owner_.residual_.data(), correction_.data());
        double* sum = owner_.spare_[0].data();
        for (Index i = 0; i < rows_; ++i) sum[i] = task_.x[i] + correction_[i];
        owner_.caller_->watch(sum);
    }

    bool inconsistent() {
        if (!inconsistent_) inconsistent_ = owner_.caller_->inconsistent();
        return *inconsistent_;
    }

    // Iterative refinement, for what the system leaves out and for a 2-norm that was just missed
    void correct() {
        Outcome::Attempt& last = outcome_.attempts.back();
        double* r = owner_.residual_.data();
        double before = unlimited;
        for (int round = 0; round < mostRounds; ++round) {
            last.result.norm = outcome_.residual;
            if (matrix_.exact() && outcome_.residual <= outcome_.target) return;
            correction_.assign(rows_, 0);
            matrix_.load(r, correction_.data());
            const double over = excess(matrix_.norms(matrix_.system().source));
            if ((over <= 1 && outcome_.residual <= outcome_.target) || !(over < 0.5 * before) ||
                (matrix_.exact() && over > nearMiss && !residual().assumed()) ||
                last.result.iterations >= task_.maxIterations) {
                return;
            }
            before = over;
            if (over > 1) {
                begin(owner_.arms_[last.arm]);
                attempt(last, false, true);
                if (last.result.iterations) last.result.status = Status::converged;
            }
            matrix_.store(r, correction_.data());
            for (Index i = 0; i < rows_; ++i) correction_[i] += task_.x[i];
            const double norm = matrix_.residual(task_.b, correction_.data(), r);
            if (!(norm <= std::max(outcome_.residual, outcome_.target))) return;
            std::copy_n(correction_.data(), rows_, task_.x);
            last.result.norm = outcome_.residual = norm;
        }
    }

    Sequence& owner_;
    CsrSystem& matrix_;
    const Task& task_;
    const Index rows_;
    Meter meter_{false};
    double charged_ = 0, pollAt_ = wallSeconds() + pollSeconds;
    CsrSystem::Norms relative_{};  // what rtol allows
    std::optional<bool> inconsistent_;
    std::vector<double> correction_;
    Outcome outcome_;
};

void Sequence::addBound(unsigned traits, decltype(BoundType::create) create) {
    BoundType& type = types_.emplace_back();
    type.traits = traits;
    type.options = {reuseOption()};
    type.make = [](const Method& method, Communicator&, LevelMatrix*) {
        return static_cast<const BoundType*>(method.type)->create();
    };
    type.create = std::move(create);
    addMethod(Method(type));
}

void Sequence::addLibrary(bool indefinite, bool unweighted, bool direct) {
    const unsigned traits = MethodType::asymmetric | indefinite * MethodType::indefinite |
                            direct * MethodType::scalable;
    addBound(traits, [this, unweighted, arm = int(arms_.size())] {
        return std::make_unique<Library>(*this, arm, unweighted);
    });
    direct_.back() = direct;
}

void Sequence::addBlockMultigrid() {
    addBound(MethodType::scalable | MethodType::asymmetric,
             [this] { return blockMultigrid(nearNull_); });
}

bool Sequence::take(const CsrView& a) {
    matrix_.take(a, nearNull_.vectors.empty());
    const bool renewed = std::exchange(patterns_, matrix_.patterns()) != matrix_.patterns();
    if (renewed) workspace_.reset(), guesses_.clear();
    for (Array<double>* v : {&residual_, spare_, spare_ + 1, spare_ + 2}) v->resize(a.rows);
    return renewed;
}

Outcome Sequence::solve(const Task& task, Caller& caller) {
    TrapGuard guard;
    guard.flushDenormals();
    caller_ = &caller;
    elsewhere_ = 0;
    try {
        Outcome outcome = Solve(*this, task).run();
        caller_ = nullptr;
        return outcome;
    } catch (const std::domain_error&) {
        caller_ = nullptr;
        throw;
    } catch (...) {  // It may have left a set-up half built.
        workspace_.reset();
        caller_ = nullptr;
        throw;
    }
}

}  // namespace pcgbandit

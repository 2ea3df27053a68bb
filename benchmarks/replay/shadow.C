// `solver Shadow;` hands each system to every sub-dictionary of `contenders`, from the same first
// guess and under the field name FIELD.:CONTENDER, so each has its own bandit, and as a phase of
// its own shares no set-ups. The run goes on with the first contender's answer. Serial only.
#include <algorithm>
#include <ctime>
#include <map>
#include <random>

#include "Time.H"
#include "lduMatrix.H"

namespace Foam {

class Shadow : public lduMatrix::solver {
public:
    TypeNameNoDebug("Shadow");
    using lduMatrix::solver::solver;

    solverPerformance solve(scalarField& psi, const scalarField& source,
                            direction component) const override {
        static std::map<word, Race> races;
        const objectRegistry& region = matrix_.mesh().thisDb();
        const dictionary& contenders = controlDict_.subDict("contenders");
        Race& race = races[region.name() + fieldName_];
        race.enter(region.time().timeIndex(), contenders);

        const scalarField guess(psi);
        scalarField answer;
        solverPerformance result;
        // Each finds the caches and the heap as the one before has left them.
        static std::mt19937 random;
        std::shuffle(race.running.begin(), race.running.end(), random);
        for (const word& name : race.running) {
            dictionary entry(controlDict_);
            entry.remove("contenders");
            entry.merge(contenders.subDict(name));
            entry.remove("mayRest");
            entry.set("solver", word("PCGBandit"));
            psi = guess;
            const std::clock_t start = std::clock();
            const solverPerformance performance =
                New(fieldName_ + ".:" + name, matrix_, interfaceBouCoeffs_, interfaceIntCoeffs_,
                    interfaces_, entry)
                    ->solve(psi, source, component);
            race.contenders[name].spent += double(std::clock() - start);
            if (name != contenders.first()->keyword()) continue;
            answer = psi;
            result = performance;
        }
        psi = answer;
        return solverPerformance("Shadow", fieldName_, result.initialResidual(),
                                 result.finalResidual(), result.nIterations(), result.converged());
    }

private:
    struct Race {
        struct Contender {
            double spent = 0, lag = 0, best = 0;  // this step; its own and the best, fading
            label played = 0, wakes = 0;
        };

        // A pinned arm that is far behind rests, the longer the farther, or until the next `turn`.
        void enter(label now, const dictionary& entries) {
            if (std::exchange(step, now) == now) return;
            double best = GREAT;
            for (const word& name : running) best = std::min(best, contenders[name].spent);
            for (const word& name : running) {
                Contender& c = contenders[name];
                const double fade = ++c.played > 2 ? 0.95 : 0;  // The first step has the set-up.
                c.lag = fade * c.lag + std::exchange(c.spent, 0);
                c.best = fade * c.best + best;
                const double ratio = c.lag / c.best, limit = c.played == 1 ? 40 : 2.5;
                if (c.played == 2 || ratio < limit || name == entries.first()->keyword() ||
                    !entries.subDict(name).getOrDefault("mayRest", false))
                    continue;
                c.played = 0;
                c.wakes = now + label(40 * ratio);
            }
            const label turn = entries.get<label>("turn");
            running.clear();
            for (const entry& e : entries) {
                if (!e.isDict()) continue;
                label& wakes = contenders[e.keyword()].wakes;
                if (turn && now % turn == 2) wakes = 0;
                if (now >= wakes) running.push_back(e.keyword());
            }
        }

        std::vector<word> running;
        std::map<word, Contender> contenders;
        label step = -1;
    };
};

defineTypeName(Shadow);
const lduMatrix::solver::addsymMatrixConstructorToTable<Shadow> symmetricShadow;
const lduMatrix::solver::addasymMatrixConstructorToTable<Shadow> asymmetricShadow;

}  // namespace Foam

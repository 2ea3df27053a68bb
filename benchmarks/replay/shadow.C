// `solver Shadow;` hands each system to every sub-dictionary of `contenders`, from the same first
// guess and under the field name FIELD.:CONTENDER, so each has its own bandit, and as a phase of
// its own shares no set-ups. The run goes on with the first contender's answer. Serial only.
#include <algorithm>
#include <chrono>
#include <map>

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
        // Whoever goes first finds the matrix in the cache.
        std::rotate(race.running.begin(), race.running.begin() + 1, race.running.end());
        for (const word& name : race.running) {
            dictionary entry(controlDict_);
            entry.remove("contenders");
            entry.merge(contenders.subDict(name));
            entry.set("solver", word("PCGBandit"));
            psi = guess;
            const auto start = std::chrono::steady_clock::now();
            const solverPerformance performance =
                New(fieldName_ + ".:" + name, matrix_, interfaceBouCoeffs_, interfaceIntCoeffs_,
                    interfaces_, entry)
                    ->solve(psi, source, component);
            race.spent[name] += std::chrono::steady_clock::now() - start;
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
        // A pinned arm drops out once it is far behind the best.
        void enter(label now, const dictionary& contenders) {
            if (std::exchange(step, now) == now) return;
            if (++steps == 1) {
                for (const word& name : contenders.toc()) running.push_back(name);
                return;
            }
            Seconds best = Seconds::max();
            for (const word& name : running) best = std::min(best, spent[name]);
            const auto behind = [&](const word& name) {
                return contenders.subDict(name).found("arm") &&
                       spent[name] > best * (1.6 + 20.0 / steps);
            };
            running.erase(std::remove_if(running.begin(), running.end(), behind), running.end());
        }

        using Seconds = std::chrono::duration<double>;
        std::vector<word> running;
        std::map<word, Seconds> spent;
        label step = -1, steps = 0;
    };
};

defineTypeName(Shadow);
const lduMatrix::solver::addsymMatrixConstructorToTable<Shadow> symmetricShadow;
const lduMatrix::solver::addasymMatrixConstructorToTable<Shadow> asymmetricShadow;

}  // namespace Foam

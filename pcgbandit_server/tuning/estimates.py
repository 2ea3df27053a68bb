"""What each arm is estimated to cost: its operation counts, corrected by what was measured."""

from collections import Counter
from collections.abc import Iterable
from math import exp, hypot, log, sqrt

from .learner import Candidate, Outcome
from .model import Model
from .set_ups import SetUps
from .settings import Settings

TINY = 1e-9  # seconds, so that a logarithm is finite


class Estimates:
    """The model holds the logarithm of an arm's seconds of solving over its counted operations."""

    def __init__(self, candidates: Iterable[Candidate], settings: Settings) -> None:
        self.settings, self.set_ups = settings, SetUps(settings)
        self.arms = {a.name: a._replace(family=a.family or a.name) for a in candidates}
        traits = {a.name: a.traits or {a.name: settings.family_spread} for a in self.arms.values()}
        shared, own = settings.machine_spread, settings.setting_spread
        self.model = Model({a: {"": shared, **its, f" {a}": own} for a, its in traits.items()})
        self.work, self.solves, self.matrices = 4.0, 1.0, 1.0  # in a typical step
        self.noise = settings.machine_spread / 2  # of one step's log cost
        self.exact: dict[str, float] = {}  # by family: so many counted iterations are one
        self.measured: Counter[str] = Counter()  # the steps behind each arm's estimate
        self.last: Outcome | None = None
        self._led: dict[tuple[str, bool], float] = {}  # what the leader's last step measured
        self._elapsed = 0  # steps since the model aged

    def _counted(self, arm: Candidate, work: float, solves: float) -> float:
        rate = arm.per_decade * (min(self.matrices, 1) if arm.direct else 1)
        iterations = rate * (work - solves) / self.exact.get(arm.family, 1)
        return arm.cost * work + arm.iteration * max(iterations, solves)

    def add(self, outcome: Outcome) -> None:
        """Take in a step."""
        arm, work, solves = self.arms[outcome.arm], outcome.work, outcome.solves
        if work and not self.last:  # its iterations tell a slow machine from a slow arm
            counted = arm.cost * work + arm.iteration * outcome.iterations
            self.set_ups.unit = unit = (outcome.solve + TINY) / counted
            self.model.mean = {name: x + log(unit) for name, x in self.model.mean.items()}
        staying = self.last is None or self.last.arm == outcome.arm
        self.set_ups.add(outcome, arm, staying or not work)
        self._elapsed += outcome.steps
        if not work:
            return
        if arm.reuse is False and not arm.direct and outcome.iterations <= solves:
            # This factor is as good as exact, so one that drops a little more may be too.
            counted = self.settings.slack * arm.per_decade * (work / solves - 1)
            self.exact[arm.family] = max(counted, self.exact.get(arm.family, 1))
        if not outcome.ticket:
            share = 1 / 4 if self.last and not self.last.build else 1  # a first matrix is new
            self.work += share * (work - self.work)
            self.solves += share * (solves - self.solves)
            self.matrices += share * (outcome.matrices - self.matrices)
        self._measure(outcome, arm, staying)
        self.last = outcome

    def _measure(self, outcome: Outcome, arm: Candidate, staying: bool) -> None:
        settings, model = self.settings, self.model
        if self._elapsed >= settings.recent or not staying:
            drift = self.noise**2 * min(self._elapsed / settings.recent, 1)
            model.age(1 - exp(-self._elapsed / settings.memory), drift)
            self._elapsed = 0
        # What an arm that keeps no set-up prepares is a part of each solve.
        seconds = outcome.solve + max(outcome.setup - outcome.build, 0) * (arm.reuse is None)
        counted = self._counted(arm, outcome.work, outcome.solves)
        if arm.direct and outcome.ticket:  # a new factor's iterations say nothing of an old one's
            counted = min(counted, arm.cost * outcome.work + arm.iteration * outcome.iterations)
        value = log((seconds + TINY) / counted)
        kind, rise = (arm.name, outcome.failed), 0.0
        if not outcome.ticket:
            rise, self._led = value - self._led.get(kind, value), {kind: value}
        mean, deviation = model.predict(arm.name)
        # Clocks err upwards, so a rise counts only once it has lasted for two steps.
        error = value - max(rise - settings.surprise * self.noise, 0) - mean
        if rise and not outcome.failed:
            self.noise += (min(abs(rise), 3 * self.noise + 0.01) - self.noise) / settings.recent
        # A first build empties the caches, and a history that is still filling gains less.
        rough = outcome.failed or ((outcome.warming or outcome.build) and not outcome.remeshed)
        noise = hypot(settings.setting_spread, self.noise) + settings.machine_spread * bool(rough)
        surprise = settings.surprise / sqrt(settings.block if outcome.ticket else 1)
        unexplained = (error / surprise) ** 2 - deviation**2 - noise**2
        if unexplained > 0 and outcome.ticket:  # the leader's steps show what the arms share
            model.add_effect({arm.name: sqrt(unexplained)})
        elif not outcome.ticket and (unexplained > 0 or outcome.failed):
            model.blame(arm.name, error**2 if outcome.failed else unexplained)
        model.observe(error, noise, arm.name)
        self.measured[arm.name] += 1

    def solving_seconds(self, name: str) -> float:
        """In a typical step."""
        counted = self._counted(self.arms[name], self.work, self.solves)
        return counted * exp(min(self.model.mean[name], 100)) + TINY

    def of(self, name: str, leader: str) -> tuple[float, float]:
        """Seconds a step with upkeep, and the deviation of their log over `leader`'s."""
        solving = self.solving_seconds(name)
        seconds = solving + self.set_ups.upkeep(self.arms[name], self.arms[leader], self.matrices)
        return seconds, self.model.predict(name, leader)[1] * solving / seconds

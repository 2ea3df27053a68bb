"""What each arm is estimated to cost: the outcomes go into the model, and the set-ups are added."""

from collections import Counter
from collections.abc import Iterable
from math import exp, hypot, log, sqrt
from typing import NamedTuple

from .learner import Candidate, Outcome
from .model import FLUCTUATION, Model
from .set_ups import SetUps
from .settings import Settings

TINY = 1e-9  # seconds, so that a logarithm is finite


class Estimate(NamedTuple):
    """An arm's cost."""

    seconds: float  # in a step, with the upkeep of its set-up
    deviation: float  # of the logarithm of those over the leader's
    build: float  # seconds, once, before it can play


class Estimates:
    """The model holds the logarithm of an arm's seconds of solving for a unit of work."""

    def __init__(self, candidates: Iterable[Candidate], settings: Settings) -> None:
        self.settings, self.set_ups = settings, SetUps(settings)
        self.arms = {a.name: a._replace(family=a.family or a.name) for a in candidates}
        self.index = {name: index for index, name in enumerate(self.arms)}
        stranger, machine = settings.family_spread, settings.machine_spread
        self.model = Model(
            [
                {"": machine, f" {name}": settings.setting_spread if arm.traits else stranger}
                | dict(arm.traits)
                for name, arm in self.arms.items()
            ]
        )
        self.guesses = [0.0] * len(self.arms)  # the prior means
        self.unit = 0.0  # seconds for a unit of the candidates' counts; 0 before the first step
        self.work, self.solves = 4.0, 1.0  # in a step
        self.noise = settings.machine_spread / 2  # of one step's log cost
        self.trials: Counter[str] = Counter()  # the measurements behind each arm's estimate
        self.last: Outcome | None = None
        self._segment: list[Outcome] = []  # of one block, and not yet in the model
        self._latest = "", 0.0  # the arm and rate of the last step that the model was given
        self._elapsed = self._aged = 0  # steps since the last measurement, and the last forgetting
        self.revise(())

    def revise(self, candidates: Iterable[Candidate]) -> None:
        """Count the operations for the present solves. What was learned of their errors stays."""
        self.arms |= {arm.name: arm for arm in candidates if arm.name in self.arms}
        decades, changing = self.work / self.solves - 1, min(self.set_ups.changes, 1)
        for index, arm in enumerate(self.arms.values()):
            iterations = arm.per_decade * decades * (changing if arm.direct else 1)
            counted = arm.cost + arm.iteration * max(iterations, 1)
            guess = log((self.unit or 1) * counted * self.solves / self.work)
            self.model.mean[index] += guess - self.guesses[index]
            self.guesses[index] = guess

    def add(self, outcome: Outcome) -> None:
        """Take in a step. The model gets a trial's steps together, and the leader's in blocks."""
        last, arm = self.last, self.arms[outcome.arm]
        if not self.unit and outcome.work and outcome.solve:
            self.work, self.solves = outcome.work, outcome.solves
            counted = arm.cost * outcome.solves + arm.iteration * outcome.iterations
            self.set_ups.unit = self.unit = outcome.solve / counted
            self.revise(())
        staying = last is None or last.arm == outcome.arm
        self.set_ups.add(outcome, arm, staying or not outcome.work)
        if not (outcome.work and self.unit):
            self._elapsed += outcome.steps
            return
        if not (last and staying and last.ticket == outcome.ticket):
            self.measure()
        elif not outcome.ticket:
            change = abs(log(self._rate(outcome) / self._rate(last)))
            self.noise += (min(change, 3 * self.noise + 0.01) - self.noise) / self.settings.recent
            self.work += (outcome.work - self.work) / self.settings.block
            self.solves += (outcome.solves - self.solves) / self.settings.block
            if len(self._segment) > self.settings.block:
                self.measure()
        self._segment.append(outcome)
        self.last = outcome

    def _rate(self, outcome: Outcome) -> float:
        """What an arm that keeps no set-up prepares is a part of each solve."""
        repeated = max(outcome.setup - outcome.build, 0) * (self.arms[outcome.arm].reuse is None)
        return (outcome.solve + repeated + TINY) / outcome.work

    def error(self, steps: float) -> float:
        """The standard deviation of a log cost that was measured over so many steps."""
        return hypot(self.settings.setting_spread, self.noise / sqrt(steps))

    def measure(self) -> None:
        """Give the model the steps that it has not seen."""
        steps, self._segment = self._segment, []
        if not steps:
            return
        settings, model, last = self.settings, self.model, steps[-1]
        arm, trial = self.index[last.arm], bool(last.ticket)
        self.revise(())
        self._age(len(steps))
        # A first build empties the caches, and a history that is still filling gains less.
        settled = [o for o in steps if o.remeshed or not (o.warming or o.build)]
        telling = [last] if trial and last.failed else settled or [last]
        rates = [self._rate(outcome) for outcome in telling]
        failed = any(outcome.failed for outcome in telling)
        # Clocks err upwards, so a rise counts only once it has lasted for two steps.
        pool = sorted(rates + [self._latest[1]] * (self._latest[0] == last.arm and not trial))
        ceiling = pool[(len(pool) - 1) // 2] * exp(settings.surprise * self.noise)
        value = log(sum(rate if failed else min(rate, ceiling) for rate in rates) / len(rates))
        self._latest = last.arm, rates[-1]
        noise = self.error(len(rates) if settled else 1 / 2) + settings.machine_spread * failed

        mean, deviation = model.predict(arm, FLUCTUATION, 1)
        unexplained = ((value - mean) / settings.surprise) ** 2 - deviation**2 - noise**2
        if failed and not trial:  # a failure can be the fault of any one setting
            model.blame(arm, (value - mean) ** 2, evenly=True)
        elif unexplained > 0 and not trial:
            model.blame(arm, unexplained, evenly=False)
        elif unexplained > 0:  # the leader's steps around it show what the arms share
            model.covariance[arm][arm] += unexplained
        model.observe(arm, FLUCTUATION, 1, value, noise)
        self.trials[last.arm] += 1

    def _age(self, steps: int) -> None:
        settings, elapsed, self._elapsed = self.settings, self._elapsed + steps, 0
        self._aged += elapsed
        if self._aged >= settings.recent:
            self.model.forget(1 - exp(-self._aged / settings.memory))
            self._aged = 0
        self.model.fluctuate(elapsed / settings.recent, self.noise)

    def of(self, name: str, leader: str) -> Estimate:
        """As things stand, for a run that `leader` leads."""
        arm, first, set_ups = self.arms[name], self.arms[leader], self.set_ups
        _, deviation = self.model.predict(self.index[name], self.index[leader], -1)
        level = self.model.mean[self.index[name]] + self.model.mean[FLUCTUATION]
        solving = self.work * exp(min(level, 100)) + TINY
        build = set_ups.build(arm, first)
        forced = build * set_ups.remeshing()
        seconds = solving + forced + set_ups.ageing(arm, first)
        if set_ups.lent and arm.family != first.family:  # the other field would have to build
            seconds += set_ups.build(first, first) * set_ups.remeshing()
        if arm.setup == first.setup:
            return Estimate(seconds, deviation * solving / seconds, 0.0)
        guessed = self.settings.machine_spread * forced * (arm.setup not in set_ups.sizes)
        return Estimate(seconds, hypot(deviation * solving, guessed) / seconds, build - forced)

    def export(self, leader: str) -> dict[str, list[float]]:
        """For each measured arm: log cost over the leader's, its deviation, and the trials."""
        table = {}
        for name in (name for name in self.arms if self.trials[name] or name == leader):
            gap, deviation = self.model.predict(self.index[name], self.index[leader], -1)
            table[name] = [min(max(gap, -50), 50), min(deviation, 50), self.trials[name] or 1]
        return table

    def adopt(self, table: dict[str, list[float]], doubt: float) -> list[str]:
        """Take another's `export` of the arms that it knows better, and return those."""
        rows = {name: row for name, row in table.items() if name in self.arms}
        adopted = [name for name, row in rows.items() if row[2] > self.trials[name]]
        base = min(rows, key=lambda name: rows[name][1], default="")
        for name in adopted:
            if name != base:
                gap, noise = rows[name][0] - rows[base][0], hypot(rows[name][1], doubt)
                self.model.observe(self.index[name], self.index[base], -1, gap, noise)
            self.trials[name] = int(rows[name][2])
        return adopted

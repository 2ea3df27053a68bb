"""The default learner: a leader, and trials of its rivals. docs/learner.md has its equations."""

from collections.abc import Iterable, Iterator
from math import exp, hypot, log, log1p, sqrt
from random import Random
from typing import Any, NamedTuple

from ..bandits.tsallis_inf import ESTIMATORS, tsallis_weights
from .estimates import Estimates
from .learner import Block, Candidate, Learner, Outcome
from .settings import DEFAULTS, Settings


class Offer(NamedTuple):
    """A trial that could be played next."""

    rank: float  # the lowest is tried first
    block: Block
    worthy: bool  # its expected gain exceeds its price
    regret: float  # in each of its steps, as a share of the leader's


def expected_excess(mean: float, deviation: float) -> float:
    """The mean of `max(x, 0)` for a logistic `x`, whose tails allow for a bad prior."""
    scale = 0.55 * deviation  # sqrt(3) / pi
    return max(mean, 0) + (scale and scale * log1p(exp(-abs(mean) / scale)))


class DefaultLearner(Learner):
    """Starts on `first` (or the first candidate). `fallback` is the user's own solver."""

    def __init__(
        self,
        candidates: Iterable[Candidate],
        seed: int | str | None = None,
        first: str | None = None,
        fallback: str | None = None,
        settings: Settings = DEFAULTS,
    ) -> None:
        super().__init__()
        self.settings, self.fallback, random = settings, fallback, Random(seed)
        self.estimates = Estimates(candidates, settings)
        self.arms = self.estimates.arms
        self.leader = self.first = first or min(self.arms, key=lambda a: self.arms[a].obstacle)
        self.tried: dict[str, int] = {}  # the step in which an arm last played
        self.sound: set[str] = set()  # the arms that finished their last step here
        self.broken: dict[str, float] = {}  # until which step: memory may come free
        self.draws: dict[str, float] = {}  # the rivals' probabilities
        self.credit = {name: random.random() for name in self.arms}  # an arm is drawn at 1
        self._drawn_at = 0  # step

    def _learn(self, outcome: Outcome) -> None:
        if outcome.unusable and outcome.arm != self.fallback:
            self.broken[outcome.arm] = self.steps + self.settings.memory
        elif outcome.arm in self.arms:
            if outcome.failed and outcome.ticket:  # however soon it stopped
                least = 2 * self.estimates.of(self.leader, self.leader)[0]
                outcome = outcome._replace(solve=max(outcome.solve, least))
            before = self.estimates.last
            self.estimates.add(outcome)
            if outcome.work:
                if outcome.failed and not outcome.ticket and outcome.arm in self.sound:
                    # The matrix has changed, and may be beyond the others too.
                    self.sound = {name for name in self.sound if self.arms[name].direct}
                self.tried[outcome.arm] = self.steps
                (self.sound.discard if outcome.failed else self.sound.add)(outcome.arm)
                if before and before.ticket and not outcome.ticket:  # before that knowledge fades
                    self.elect()

    def _obstacle(self, name: str) -> str:
        broken = self.steps < self.broken.get(name, 0)
        return self.arms[name].obstacle or "it cannot work on this matrix" * broken

    def elect(self) -> str:
        """Let the best arm lead, of those that are safe without a cap."""
        leader, lost = self.arms[self.leader], self._obstacle(self.leader)
        safe = self.sound | {self.leader}
        if lost:
            safe |= {self.fallback} if self.fallback in self.arms else self.arms.keys()
        elif self.leader in self.sound:  # relatives that need no set-up beside the leader's
            kin = (a for a in self.arms.values() if a.family == leader.family)
            anyway = self.estimates.set_ups.remeshing
            safe |= {a.name for a in kin if anyway or a.setup == leader.setup} - self.tried.keys()

        def bound(name: str) -> float:
            seconds, deviation = self.estimates.of(name, leader.name)
            return log(seconds) + self.settings.proof * deviation * (leader.name in self.sound)

        able = (name for name in self.arms if name in safe and not self._obstacle(name))
        self.leader = min(able, key=bound, default=self.leader)
        return self.leader

    def _offers(self, age: float) -> Iterator[Offer]:
        """Gains and prices are in steps of the leader."""
        settings, estimates, leader = self.settings, self.estimates, self.arms[self.leader]
        cautious = self.leader == self.first == self.fallback
        horizon = min(age * (settings.caution if cautious else settings.horizon), self.left)
        known = {self.arms[name].family for name in self.tried}
        step = estimates.of(self.leader, self.leader)[0]
        for name, arm in self.arms.items():
            if name == self.leader or self._obstacle(name):
                continue
            seconds, deviation = estimates.of(name, self.leader)
            gap, build = log(seconds / step), estimates.set_ups.build(arm, leader)
            build *= (1 - estimates.set_ups.remeshing) * (arm.setup != leader.setup)  # else upkeep
            resolved = deviation**2 / hypot(deviation, settings.setting_spread, estimates.noise)
            # A lead that is known already can be had without a trial.
            saving = 1 - exp(-expected_excess(-abs(gap) if name in self.sound else -gap, resolved))
            gain = saving * (min(horizon, settings.memory) if arm.family in known else horizon)
            if name == self.fallback:  # the time saved rests on its trials
                gain += settings.baseline * max(self.steps - 3 * self.tried.get(name, 0), 0)
            steps = settings.block + max(arm.warmup - leader.warmup, 0)
            lost = steps * (exp(min(expected_excess(gap, deviation), log(settings.cap))) - 1)
            price = lost + settings.delay + (build + settings.trial_fee) / step
            caps = settings.cap * step / estimates.work, settings.cap * (build + step) + gain * step
            if saving > settings.real_gain or not (arm.bulky and leader.bulky and build):
                # In steps of the arm itself, since beside a collapsed leader all save about 100 %.
                rank, regret = price - gain / (1.001 - saving), max(price / steps, exp(gap) - 1)
                yield Offer(rank, Block(0, name, steps, 1.0, *caps), gain > price, regret)

    def _draw(self, offers: list[Offer]) -> Iterator[Block]:
        """Tsallis-INF, with an arm's regret for a step as its mean loss.

        The sampling is systematic: as often as by independent draws, but evenly spread.
        """
        rounds = self.settings.rounds
        losses = [0, *(rounds * offer.regret for offer in offers)]
        _, *weights = tsallis_weights(losses, ESTIMATORS["RV"] / sqrt(rounds))
        interval, self._drawn_at, self.draws = max(self.steps - self._drawn_at, 1), self.steps, {}
        for (_, block, *_), weight in zip(offers, weights, strict=True):
            self.draws[block.arm] = weight = min(weight, block.steps / interval)  # one a plan
            self.credit[block.arm] += interval * weight / block.steps
            if self.credit[block.arm] >= 1 and self.left > self.settings.recent:
                yield block._replace(probability=weight)

    def plan(self, ahead: int = 1) -> list[Block]:
        last = self.estimates.last
        if last and last.ticket and ahead == 1:  # a trial is judged beside the leader's next step
            return []
        kin = self.arms[self.elect()].family
        if max(self.tried.values(), default=0) <= self._drawn_at:  # no work to try an arm on
            return []
        best: dict[str, Offer] = {}
        for offer in sorted(self._offers(self.steps + ahead / 4 / self.settings.horizon)):
            arm = self.arms[offer.block.arm]  # outside the leader's family, one stands for all
            best.setdefault(arm.name if arm.family == kin else arm.family, offer)
        drawn, blocks = list(self._draw(list(best.values()))), list[Block]()
        for block in [offer.block for offer in best.values() if offer.worthy] or drawn:
            if 2 * sum(each.steps for each in blocks) <= ahead:
                self.credit[block.arm] -= block.probability < 1
                trial = block._replace(ticket=self._ticket())
                blocks += [Block(0, self.leader, self.settings.block), trial]
        return blocks[1:]

    def patience(self) -> int:
        last, recent = self.estimates.last, self.settings.recent
        return 1 if not last or last.ticket else int(min(1 + self.steps / recent, recent / 2))

    def distribution(self) -> dict[str, float]:
        rivals = {name: weight for name, weight in self.draws.items() if name != self.leader}
        return {self.leader: 1 - sum(rivals.values())} | rivals

    def assessment(self) -> dict[str, tuple[float, float, str]]:
        found = {name: (0.0, 0.0, self._obstacle(name)) for name in self.arms}
        for name in (name for name in self.arms if self.estimates.last and not found[name][2]):
            spared = name not in self.tried and name != self.leader
            reason = "a trial would cost more than it is expected to gain" * spared
            found[name] = *self.estimates.of(name, self.leader), reason
        return found

    def set_context(self, context: float, candidates: Iterable[Candidate] | None = None) -> None:
        if candidates is not None:
            self.arms |= {arm.name: arm for arm in candidates if arm.name in self.arms}
            self.estimates.model.age(1 / 2)
            self.broken.clear()

    def _gap(self, name: str, other: str) -> float:
        return log(self.estimates.solving_seconds(name) / self.estimates.solving_seconds(other))

    def export(self) -> dict[str, Any]:
        """For each measured arm: log cost over the leader's, its deviation, and the steps."""
        leader, table = self.leader, {}
        for name, steps in ({leader: 1} | self.estimates.measured).items():
            gap, deviation = self._gap(name, leader), self.estimates.model.predict(name, leader)[1]
            table[name] = [min(max(gap, -50), 50), min(deviation, 50), steps or 1]
        return {"leader": leader, "steps": self.steps, "arms": table}

    def restore(self, state: Any, trusted: bool = True) -> None:
        """Only the arms that the state knows better are taken in."""
        try:
            leader, steps, table = str(state["leader"]), state["steps"], state["arms"]
            sane = all(abs(g) < 100 and 0 <= d < 100 and 0 < n < 1e9 for g, d, n in table.values())
        except (AttributeError, LookupError, TypeError, ValueError):
            sane = False
        if not (sane and type(steps) is int and 0 <= steps < 2**62):
            raise ValueError("the learner's state is damaged")
        doubt = self.settings.setting_spread if trusted else self.settings.machine_spread
        names, measured = [name for name in table if name in self.arms], self.estimates.measured
        base = min(names, key=lambda name: table[name][1], default="")
        adopted = [name for name in names if table[name][2] > measured[name]]
        for name in adopted:
            error = table[name][0] - table[base][0] - self._gap(name, base)
            self.estimates.model.observe(error, hypot(table[name][1], doubt), name, base)
            measured[name] = int(table[name][2])
        if trusted:
            self.steps, self._drawn_at = self.steps or steps, self._drawn_at or self.steps or steps
            self.tried |= dict.fromkeys(adopted, self.steps)
            if leader in adopted and not self._obstacle(leader):
                self.leader = leader

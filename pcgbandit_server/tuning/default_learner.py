"""The default learner. docs/learner.md has its equations.

The leader plays, except in trials. An arm gets one when its expected gain exceeds its price, or
when Tsallis-INF draws it.
"""

from collections.abc import Iterable
from math import exp, hypot, log, log1p, sqrt
from random import Random
from typing import Any, NamedTuple

from ..bandits.tsallis_inf import ESTIMATORS, tsallis_weights
from .estimates import Estimate, Estimates
from .learner import Block, Candidate, Learner, Outcome
from .settings import DEFAULTS, Settings


class Offer(NamedTuple):
    """A trial that could be played next. Its gain and price are in steps of the leader."""

    arm: Candidate
    estimate: Estimate
    steps: int
    saving: float  # in each later step
    gain: float
    price: float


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
        self._known: Outcome | None = None  # the last one before the last plan

    def _learn(self, outcome: Outcome) -> None:
        if outcome.unusable and outcome.arm != self.fallback:
            self.broken[outcome.arm] = self.steps + self.settings.memory
        elif outcome.arm in self.arms:
            if outcome.failed and outcome.ticket:  # however soon it stopped
                least = 2 * self._step_seconds() * outcome.work / self.estimates.work
                outcome = outcome._replace(solve=max(outcome.solve, least))
            self.estimates.add(outcome)
            if outcome.work:
                if outcome.failed and not outcome.ticket and outcome.arm in self.sound:
                    # The matrix has changed, and may be beyond the others too.
                    self.sound = {name for name in self.sound if self.arms[name].direct}
                self.tried[outcome.arm] = self.steps
                (self.sound.discard if outcome.failed else self.sound.add)(outcome.arm)

    def _step_seconds(self) -> float:
        return self.estimates.of(self.leader, self.leader).seconds

    def _obstacle(self, name: str) -> str:
        broken = self.steps < self.broken.get(name, 0)
        return self.arms[name].obstacle or "it cannot work on this matrix" * broken

    def _rivals(self) -> dict[str, Estimate]:
        names = (name for name in self.arms if name != self.leader and not self._obstacle(name))
        return {name: self.estimates.of(name, self.leader) for name in names}

    def _elect(self) -> dict[str, Estimate]:
        """Let the best arm lead, of those that are safe without a cap. Returns its rivals."""
        self.estimates.measure()
        rivals, lost = self._rivals(), self._obstacle(self.leader)
        kin = self.leader in self.sound and self.arms[self.leader].family
        bounds = {} if lost else {self.leader: self._step_seconds()}
        for name, (seconds, deviation, _) in rivals.items():
            related = self.arms[name].family == kin and name not in self.tried
            needed = lost and (name == self.fallback or self.fallback not in rivals)
            if name in self.sound or related or needed:
                bounds[name] = seconds * exp(min(self.settings.proof * deviation, 100))
        self.leader = min(bounds, key=bounds.__getitem__, default=self.leader)
        return self._rivals() if self.leader in rivals else rivals

    def _offer(self, arm: Candidate, estimate: Estimate, step: float, age: float) -> Offer:
        settings, name = self.settings, arm.name
        gap, deviation = log(estimate.seconds / step), estimate.deviation
        resolved = deviation**2 / hypot(deviation, self.estimates.error(settings.block))
        # A lead that is known already can be had without a trial.
        saving = 1 - exp(-expected_excess(-abs(gap) if name in self.sound else -gap, resolved))
        cautious = self.leader == self.first == self.fallback
        horizon = age * settings.caution if cautious else age + settings.horizon
        known = any(self.arms[other].family == arm.family for other in self.tried)
        gain = saving * (min(horizon, settings.memory / 2) if known else horizon)
        if name == self.fallback:  # the time saved rests on its trials
            gain += settings.baseline * max(self.steps - 3 * self.tried.get(name, 0), 0)
        steps = settings.block + max(arm.warmup - self.arms[self.leader].warmup, 0)
        lost = steps * (exp(min(expected_excess(gap, deviation), log(settings.cap))) - 1)
        price = lost + settings.delay + (estimate.build + settings.trial_fee) / step
        return Offer(arm, estimate, steps, saving, gain, price)

    def _draw(self, offers: list[Offer], step: float) -> list[Offer]:
        """Tsallis-INF, with an arm's regret for a step as its mean loss. Returns those due.

        The sampling is systematic: as often as by independent draws, but evenly spread.
        """
        rounds, kin = self.settings.rounds, self.arms[self.leader].family
        # Outside the leader's family, the best arm of each stands for the others.
        offers = sorted(offers, key=lambda offer: -offer.estimate.seconds)
        best = {o.arm.name if o.arm.family == kin else o.arm.family: o for o in offers}
        losses = [max(o.price / o.steps, o.estimate.seconds / step - 1) for o in best.values()]
        rate = ESTIMATORS["RV"] / sqrt(rounds)
        _, *weights = tsallis_weights([0, *(rounds * loss for loss in losses)], rate)
        interval, self._drawn_at, self.draws = max(self.steps - self._drawn_at, 1), self.steps, {}
        for offer, weight in zip(best.values(), weights, strict=True):
            self.draws[offer.arm.name] = weight = min(weight, offer.steps / interval)  # one a plan
            self.credit[offer.arm.name] += interval * weight / offer.steps
        return [offer for offer in best.values() if self.credit[offer.arm.name] >= 1]

    def plan(self, ahead: int = 1) -> list[Block]:
        last, settings, self.stake = self.estimates.last, self.settings, 0.0
        if last and last.ticket and ahead == 1:  # a trial is judged beside the leader's next step
            return []
        rivals, step = self._elect(), self._step_seconds()
        if last is self._known:  # no solve has had work to do since, so a trial would show nothing
            return []
        self._known = last
        age = self.steps + ahead / 4  # halfway to the next plan
        offers = [self._offer(self.arms[name], rivals[name], step, age) for name in rivals]
        drawn = self._draw(offers, step)
        worthy = [o for o in offers if o.gain > o.price + settings.report_fee / step]
        blocks, families = list[Block](), set[str]()
        # In steps of the arm itself, since beside a collapsed leader all arms save about 100 %.
        for offer in sorted(worthy or drawn, key=lambda o: o.price - o.gain / (1.001 - o.saving)):
            name, family = offer.arm.name, offer.arm.family
            if worthy and family in families and name not in self.tried:
                continue  # an earlier trial speaks for it
            families.add(family)
            self.stake = max(self.stake, offer.saving * step * bool(worthy))
            self.credit[name] -= not worthy
            cap = settings.cap * step / self.estimates.work
            setup_cap = settings.cap * (offer.estimate.build + step) + offer.gain * step
            probability = 1.0 if worthy else self.draws[name]
            trial = Block(self._ticket(), name, offer.steps, probability, cap, setup_cap)
            blocks += [Block(0, self.leader, settings.block), trial]
            steps = sum(block.steps for block in blocks)
            if 2 * steps > ahead or steps * self.stake > settings.report_fee:
                break
        return blocks[1:]

    def patience(self) -> int:
        last, recent = self.estimates.last, self.settings.recent
        return 1 if not last or last.ticket else int(min(1 + self.steps / recent, recent / 2))

    def distribution(self) -> dict[str, float]:
        rivals = {name: weight for name, weight in self.draws.items() if name != self.leader}
        return {self.leader: 1 - sum(rivals.values())} | rivals

    def assessment(self) -> dict[str, tuple[float, float, str]]:
        last, found = self.estimates.last, {}
        if last and not last.ticket:
            self.estimates.measure()
        for name in self.arms:
            found[name] = 0.0, 0.0, self._obstacle(name)
            if last and not self._obstacle(name):
                spared = name not in self.tried and name != self.leader
                reason = "a trial would cost more than it is expected to gain" * spared
                found[name] = *self.estimates.of(name, self.leader)[:2], reason
        return found

    def set_context(self, context: float, candidates: Iterable[Candidate] | None = None) -> None:
        if candidates is not None:
            self.estimates.measure()
            self.estimates.revise(candidates)
            self.estimates.model.forget(1 / 2)
            self.broken.clear()

    def export(self) -> dict[str, Any]:
        table = self.estimates.export(self.leader)
        return {"leader": self.leader, "steps": self.steps, "arms": table}

    def restore(self, state: Any, trusted: bool = True) -> None:
        match state:
            case {"leader": str(leader), "steps": int(steps), "arms": dict(table)} if (
                0 <= steps < 2** 62 and all(map(_is_row, table.values()))
            ):
                doubt = self.settings.setting_spread if trusted else self.settings.machine_spread
                adopted = self.estimates.adopt(table, doubt)
            case _:
                raise ValueError("the learner's state is damaged")
        if trusted:
            self.steps = self.steps or steps
            self._drawn_at = self._drawn_at or self.steps
            self.tried |= dict.fromkeys(adopted, self.steps)
            if leader in adopted and not self._obstacle(leader):
                self.leader = leader


def _is_row(row: Any) -> bool:
    match row:
        case [int() | float() as gap, int() | float() as deviation, int() | float() as trials]:
            return abs(gap) < 100 and 0 <= deviation < 100 and 0 < trials < 1e9
    return False

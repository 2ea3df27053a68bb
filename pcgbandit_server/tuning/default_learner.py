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
from .settings import Settings

DEFAULTS = Settings()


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
        self.settings, self.fallback, self.random = settings, fallback, Random(seed)
        self.estimates = Estimates(candidates, settings)
        self.arms = self.estimates.arms
        able = [arm.name for arm in self.arms.values() if not arm.obstacle]
        self.leader = self.first = first or (able or list(self.arms))[0]
        self.tried: dict[str, int] = {}  # the step in which an arm last played
        self.sound: set[str] = set()  # the arms that finished their last step here
        self.broken: set[str] = set()
        self.credit = {name: self.random.random() for name in self.arms}  # an arm is drawn at 1
        self._drawn_at, self._interval = 0, 1  # steps: of the last plan, and since the one before

    def _learn(self, outcome: Outcome) -> None:
        if outcome.arm not in self.arms:
            return
        if outcome.unusable and outcome.arm != self.fallback:
            self.broken.add(outcome.arm)
            return
        if outcome.failed and outcome.ticket and self.estimates.unit:  # however soon it stopped
            least = 2 * self._step_seconds() * outcome.work / self.estimates.work
            outcome = outcome._replace(solve=max(outcome.solve, least))
        self.estimates.add(outcome)
        if outcome.work:
            self.tried[outcome.arm] = self.steps
            (self.sound.discard if outcome.failed else self.sound.add)(outcome.arm)

    def _step_seconds(self) -> float:
        return self.estimates.of(self.leader, self.leader).seconds

    def _rivals(self) -> dict[str, Estimate]:
        able = (name for name, arm in self.arms.items() if not arm.obstacle)
        names = (name for name in able if name != self.leader and name not in self.broken)
        return {name: self.estimates.of(name, self.leader) for name in names}

    def _elect(self) -> dict[str, Estimate]:
        """Let the best arm lead, if it is safe to play without a cap. Returns its rivals."""
        self.estimates.measure()
        rivals, leader, settings = self._rivals(), self.arms[self.leader], self.settings
        lost = leader.obstacle or leader.name in self.broken
        kin = leader.family if leader.name in self.sound else None
        bounds = {
            name: estimate.seconds * exp(min(settings.proof * estimate.deviation, 100))
            for name, estimate in rivals.items()
            if name in self.sound
            or (lost and (name == self.fallback or self.fallback not in rivals))
            or (kin and self.arms[name].family == kin and name not in self.tried)
        }
        best = min(bounds, key=bounds.__getitem__, default=None)
        if best is None or not (lost or bounds[best] < self._step_seconds()):
            return rivals
        self.leader = best
        return self._rivals()

    def _offers(self, rivals: dict[str, Estimate]) -> list[Offer]:
        settings, step, leader = self.settings, self._step_seconds(), self.arms[self.leader]
        cautious = self.leader == self.first == self.fallback
        horizon = self.steps * settings.caution if cautious else self.steps + settings.horizon
        noise = hypot(settings.setting_spread, self.estimates.noise / sqrt(settings.block))
        offers = []
        for name, estimate in rivals.items():
            arm, gap, deviation = self.arms[name], log(estimate.seconds / step), estimate.deviation
            # A lead that is known already can be had without a trial.
            lead = -abs(gap) if name in self.sound else -gap
            saving = 1 - exp(-expected_excess(lead, deviation**2 / hypot(deviation, noise)))
            gain = saving * (min(horizon, settings.memory / 2) if name in self.tried else horizon)
            if name == self.fallback:  # the time saved rests on its trials
                gain += settings.baseline * max(self.steps - 3 * self.tried.get(name, 0), 0)
            steps = settings.block + max(arm.warmup - leader.warmup, 0)
            lost = steps * (exp(min(expected_excess(gap, deviation), log(settings.cap))) - 1)
            price = lost + settings.delay + (estimate.build + settings.trial_fee) / step
            offers.append(Offer(arm, estimate, steps, saving, gain, price))
        return offers

    def _draws(self, offers: list[Offer]) -> dict[str, float]:
        """Tsallis-INF's distribution, with an arm's price for a step as its mean loss."""
        rounds = self.settings.rounds
        losses = [0, *(rounds * offer.price / offer.steps for offer in offers)]
        _, *weights = tsallis_weights(losses, ESTIMATORS["RV"] / sqrt(rounds))
        # One plan holds an arm at most once.
        pairs = zip(offers, weights, strict=True)
        return {offer.arm.name: min(p, offer.steps / self._interval) for offer, p in pairs}

    def plan(self, ahead: int = 1) -> list[Block]:
        last, self.stake = self.estimates.last, 0.0
        if last and last.ticket and ahead == 1:  # a trial is judged beside the leader's next step
            return []
        rivals = self._elect()
        if not last:
            return []
        offers, step, fee = self._offers(rivals), self._step_seconds(), self.settings.report_fee
        self._interval, self._drawn_at = max(self.steps - self._drawn_at, 1), self.steps
        draws = self._draws(offers)
        # Systematic sampling: as often as independent draws, but never after many times the wait.
        for offer in offers:
            self.credit[offer.arm.name] += self._interval * draws[offer.arm.name] / offer.steps
        worthy = [offer for offer in offers if offer.gain > offer.price + fee / step]
        chosen = worthy or [offer for offer in offers if self.credit[offer.arm.name] >= 1]

        blocks: list[Block] = []
        families = set[str]()
        for offer in sorted(chosen, key=lambda offer: offer.price - offer.gain):
            arm = offer.arm
            if arm.family in families and arm.name not in self.tried:
                continue  # an earlier trial speaks for it
            families.add(arm.family)
            if worthy:
                self.stake = max(self.stake, offer.saving * step)
            else:
                self.credit[arm.name] -= 1
            cap = self.settings.cap * step / self.estimates.work
            setup_cap = self.settings.cap * (offer.estimate.build + step) + offer.gain * step
            probability = 1.0 if worthy else draws[arm.name]
            trial = Block(self._ticket(), arm.name, offer.steps, probability, cap, setup_cap)
            blocks += [Block(0, self.leader, 2), trial]
            steps = sum(block.steps for block in blocks)
            if 2 * steps > ahead or steps * self.stake > fee:
                break
        return blocks[1:]

    def patience(self) -> int:
        last, recent = self.estimates.last, self.settings.recent
        return 1 if not last or last.ticket else int(min(1 + self.steps / recent, recent / 2))

    def distribution(self) -> dict[str, float]:
        draws = self._draws(self._offers(self._rivals())) if self.estimates.last else {}
        return {self.leader: 1 - sum(draws.values())} | draws

    def assessment(self) -> dict[str, tuple[float, float, str]]:
        if self.estimates.last and not self.estimates.last.ticket:
            self.estimates.measure()
        found = {}
        for name, arm in self.arms.items():
            reason = arm.obstacle or "it cannot work on this matrix" * (name in self.broken)
            if reason or not self.estimates.last:
                found[name] = 0.0, 0.0, reason
                continue
            seconds, deviation, _ = self.estimates.of(name, self.leader)
            if name not in self.tried and name != self.leader:
                reason = "a trial would cost more than it is expected to gain"
            found[name] = seconds, deviation, reason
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
                0 <= steps < 2** 62 and all(map(_sound, table.values()))
            ):
                doubt = self.settings.setting_spread if trusted else self.settings.machine_spread
                adopted = self.estimates.adopt(table, doubt)
            case _:
                raise ValueError("the learner's state is damaged")
        if trusted:
            self.steps = self.steps or steps
            self._drawn_at = self._drawn_at or self.steps
            self.tried |= dict.fromkeys(adopted, self.steps)
            if leader in adopted and not self.arms[leader].obstacle:
                self.leader = leader


def _sound(row: Any) -> bool:
    match row:
        case [int() | float() as gap, int() | float() as deviation, int() | float() as trials]:
            return abs(gap) < 100 and 0 <= deviation < 100 and 0 < trials < 1e9
    return False

"""The default learner: Tsallis-INF over the arms that an exploration budget has admitted.

docs/learner.md explains the design. Trials run in rounds, between steps of the leader. A trial is
either an arm's *admission*, chosen by expected gain over price, or a *draw* by Tsallis-INF.
"""

from collections.abc import Iterable
from math import exp, hypot
from typing import Any

from .budget import Budget
from .draws import Draws
from .estimates import Estimate, Estimates, checked_state
from .learner import Block, Candidate, Learner, Outcome
from .prospects import BETWEEN_TRIALS, Offer, Prospects
from .set_ups import SetUps
from .settings import Settings
from .trial import Trial
from .yardstick import Yardstick, rate_of

FOREIGN_DOUBT = 0.15  # added to what was measured on another problem or in another regime
LONG_STRETCH = 4  # steps, after which the leader's earlier rates are no yardstick
REGIMES = 16  # remembered
DEFAULTS = Settings()


class BudgetedLearner(Learner):
    """Starts on `first` (or the first candidate). `fallback` is an arm known to be safe."""

    def __init__(
        self,
        candidates: Iterable[Candidate],
        seed: int | str | None = None,
        first: str | None = None,
        fallback: str | None = None,
        settings: Settings = DEFAULTS,
    ) -> None:
        super().__init__()
        self.settings, self.fallback = settings, fallback
        self.arms, self.budget = Estimates(candidates), Budget(settings)
        self.yardstick, self.set_ups, self.draws = Yardstick(), SetUps(), Draws(settings, seed)
        self.round: list[Trial] = []  # planned together, and judged together
        self.regime: str | None = None
        self.regimes: dict[str, dict[str, Any]] = {}
        self._failures = 0.0  # the leader's, as a fading share of its steps
        self._warming = 0  # the leader's latest steps in a row that were marked so
        self._lead(self.arms.get(first or "") or next(iter(self.arms.values())))

    # ---- Choosing

    def plan(self, ahead: int = 1) -> list[Block]:
        if self.round or len(self.yardstick.rates) < 2:
            return []
        now, fee = self._prospects(), self.settings.fee
        self._notice_slowing(now)
        offers = now.applications(self.arms.values(), self.fallback) + self._drawn(now)
        balance = self.budget.balance(now.step_cost, now.cautious)
        blocks: list[Block] = []
        for offer in now.round(offers, balance - fee, ahead // 2):
            self.draws.played(offer.arm.name)
            self.round.append(Trial(now.block(offer, self._ticket(), balance), offer.arm))
            blocks += [Block(0, self.leader, BETWEEN_TRIALS), self.round[-1].block]
        self.budget.wasted += fee * bool(blocks)
        return blocks[1:]

    def patience(self) -> int:
        return 1 if self.round else min(1 + self.steps // 20, 10)

    def distribution(self) -> dict[str, float]:
        return self._weights(self._prospects())

    def _prospects(self) -> Prospects:
        cautious = self.leader == self.fallback
        return Prospects(
            self._leader, self.yardstick, self.set_ups, self.settings, self.steps, cautious
        )

    def _weights(self, now: Prospects) -> dict[str, float]:
        """A rival that seems better but has not proved it counts as just behind the leader."""
        margin = self.settings.margin
        gaps = {arm.name: max(now.gap(arm), margin) for arm in self.arms.values() if arm.admitted}
        return self.draws.distribution(gaps | {self.leader: 0.0}, self.steps)

    def _drawn(self, now: Prospects) -> list[Offer]:
        """Tsallis-INF's draws are played whatever they seem to be worth, once the budget allows."""
        weights = self._weights(now)
        del weights[self.leader]
        drawn = self.draws.draw(weights, self.steps)
        return [now.offer(self.arms[name])._replace(probability=weights[name]) for name in drawn]

    def _notice_slowing(self, now: Prospects) -> None:
        """Under a leader that has grown much slower, all arms apply again, with fresh credit."""
        growing = self.set_ups.unsteady()  # which slows all arms alike
        for arm in self.arms.values():
            arm.level = now.level if arm.level is None or growing else arm.level
        if now.level - (self._leader.level or now.level) > self.settings.surprise:
            self._leader.level = now.level
            self.budget.forgive()
            for arm in self.arms.values():
                arm.admitted = arm is self._leader

    # ---- Learning

    def _learn(self, outcome: Outcome) -> None:
        arm = self.arms.get(outcome.arm)
        if arm is None:
            return
        self.set_ups.add(outcome, arm.candidate, arm is self._leader)
        if outcome.first_setup and not arm.candidate.setup and not self.set_ups.unsteady():
            outcome = outcome._replace(setup=0.0, warming=True)  # it may never recur
        trial = next((t for t in self.round if t.block.ticket == outcome.ticket), None)
        if trial and arm is trial.arm:
            if not trial.outcomes:
                trial.before = list(self.yardstick.rates) or [self.yardstick.mean]
            trial.outcomes.append(outcome)
            if trial is self.round[-1] and outcome.failed:
                self._judge()
        elif arm is self._leader:
            self._follow_leader(outcome)

    def _follow_leader(self, outcome: Outcome) -> None:
        leader = self._leader.candidate
        self.budget.earn(outcome.seconds - outcome.setup * outcome.first_setup, self.steps)
        if outcome.steps > LONG_STRETCH:
            self.yardstick.rates.clear()
        if not outcome.work:
            return
        # On a mesh that keeps changing a history never fills, and that is then its true cost.
        self._warming = self._warming + 1 if outcome.warming else 0
        warming = 0 < self._warming <= leader.warmup and not self.set_ups.unsteady()
        rate = rate_of(outcome, leader)
        if not warming:
            self.yardstick.add(rate, outcome.work)
        self._failures += 0.1 * (outcome.failed - self._failures)
        if outcome.unusable or self._failures > 0.25:
            self._retire_leader()
        for trial in self.round:
            if trial.outcomes and not warming and len(trial.after) < BETWEEN_TRIALS:
                trial.after.append(rate)
        if self.round and self.round[-1].outcomes:
            self._judge()

    def abandon(self) -> None:
        self.round = [trial for trial in self.round if trial.outcomes]

    def _judge(self) -> None:
        """End the round, and let the best arm lead if it has proved itself."""
        trials, self.round, now = self.round, [], self._prospects()
        proven = [trial for trial in trials if trial.outcomes and self._proves(trial, now)]
        if proven:
            best = min(proven, key=lambda trial: now.gap(trial.arm))
            self._lead(best.arm)
            for rate in best.rates():
                self.yardstick.add(rate, self.yardstick.work)

    def _proves(self, trial: Trial, now: Prospects) -> bool:
        """Charge the budget, update the arm's estimate, and say whether it beats the leader."""
        arm, leader, settings = trial.arm, self._leader, self.settings
        reach = settings.reach * self.steps
        verdict = trial.verdict(leader.candidate, self.yardstick, self.set_ups, reach)
        self.budget.earn(verdict.expected, self.steps)
        self.budget.wasted += verdict.lost + settings.trial_fee
        if trial.outcomes[-1].unusable:
            arm.usable = arm.admitted = False
            return False

        least = self.draws.gain(trial.block.probability, self.steps) if arm.admitted else 0.0
        self.arms.measure(arm, leader, now.belief(arm), verdict.gap, verdict.noise, least)
        arm.step = leader.step = self.steps
        arm.level = leader.level = now.level
        self.arms.infer(arm)
        gap, doubt = now.whole(arm, arm.cost - leader.cost, arm.doubt)
        arm.admitted = gap < settings.dismissal
        won = len(trial.outcomes) > 1 and now.whole(arm, verdict.gap)[0] < 0
        shared = arm.candidate.setup == leader.candidate.setup
        proof = settings.proof if shared else settings.switch_proof
        return won and -gap > max(now.margin(), proof * doubt)

    def _lead(self, arm: Estimate) -> None:
        self._leader, self.leader = arm, arm.name
        self._failures, self._warming = 0.0, 0
        self.yardstick.rates.clear()
        # Doubts are about costs over the leader's, so the new leader's passes to the others.
        doubt, arm.doubt, arm.admitted = arm.doubt if arm.trials else 0, 0.0, True
        for other in self.arms.values():
            if other is not arm and other.trials:
                other.doubt = hypot(other.doubt, doubt)
                other.admitted &= self._prospects().gap(other) < self.settings.dismissal
        if not arm.trials:
            arm.trials = 1
            self.arms.infer(arm)

    def _retire_leader(self) -> None:
        """The leader keeps failing or is gone: hand over to a measured arm, else the safe one."""
        others = [arm for arm in self.arms.values() if arm.usable and arm is not self._leader]
        if others and (self.leader != self.fallback or self.leader not in self.arms):
            self._leader.usable = self._leader.admitted = False
            self.round, self._left = [], 0
            self._lead(min(others, key=lambda a: (not a.trials, a.name != self.fallback, a.cost)))

    # ---- Remembering

    def export(self) -> dict[str, Any]:
        arms = self.arms.measurements(self._leader)
        return {"leader": self.leader, "steps": self.steps, "arms": arms}

    def restore(self, state: Any, trusted: bool = True) -> None:
        leader, steps, table = checked_state(state)
        if trusted and not self.steps:
            self.steps = self.draws.step = steps
            self.budget.credit *= exp(-steps / self.settings.horizon)
        self._adopt(table, leader if trusted else None)

    def _adopt(self, table: dict[str, list[float]], leader: str | None) -> None:
        """Take in others' measurements of arms that are not admitted here.

        With a `leader` they are trusted, and it takes over unless it is known to be worse.
        """
        adopted = self.arms.adopt(table, self._leader)
        for arm in adopted:
            arm.step, arm.level = self.steps, None
            arm.doubt = arm.doubt if leader else hypot(arm.doubt, FOREIGN_DOUBT)
            arm.admitted = bool(leader) and table[arm.name][0] < self.settings.dismissal
        self.arms.infer(*adopted)
        if leader and not self.round and self.arms.get(leader) in adopted:
            self._lead(self.arms[leader])

    def set_context(
        self, regime: str, context: float = 0.0, candidates: Iterable[Candidate] | None = None
    ) -> None:
        former, self.regime = self.regime, regime
        if former is not None and former != regime:
            self.regimes.pop(former, None)
            self.regimes[former] = self.export()
            if len(self.regimes) > REGIMES:
                del self.regimes[next(iter(self.regimes))]
            for arm in self.arms.values():
                arm.usable, arm.admitted = True, arm is self._leader
                arm.doubt, arm.trials = hypot(arm.doubt, FOREIGN_DOUBT), min(arm.trials, 0.5)
        if candidates is not None:
            self.arms.revise(candidates)
            if any(trial.arm.name not in self.arms for trial in self.round):
                self.round, self._left = [], 0
            if self.leader not in self.arms:
                self._retire_leader()
        if former != regime and regime in self.regimes:
            self.round, self._left = [], 0
            self._adopt(self.regimes[regime]["arms"], self.regimes[regime]["leader"])

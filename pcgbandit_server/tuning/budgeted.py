"""The default learner: Tsallis-INF over the arms that an exploration budget has admitted.

docs/learner.md explains the design. One trial runs at a time, between steps of the leader. It is
either an arm's *admission*, chosen by expected gain over price, or a *draw* by Tsallis-INF.
"""

from collections.abc import Iterable
from math import exp, hypot, log, sqrt
from random import Random
from typing import Any

from ..bandits.tsallis_inf import ESTIMATORS, tsallis_weights
from .budget import Budget
from .estimates import Estimate, Estimates, checked_state
from .learner import Block, Candidate, Learner, Outcome
from .settings import Settings
from .trial import LEAST_NOISE, Offer, Trial, expected_excess
from .yardstick import TINY, Yardstick, rate_of, typical

LARGEST_GAIN = 0.7  # no single trial overturns all that is remembered of an admitted arm
FOREIGN_DOUBT = 0.15  # added to what was measured on another problem or in another regime
FAR_DOUBT = 0.15  # of a gap: a large ratio changes more as the flow does
FAILURE_NOISE = 0.2
DELAY = 0.5  # steps added to a price: even a free trial holds up the next
LARGEST_GAP = 5.0
SETUP_CAP_STEPS = 12
# Reports need the fallback's cost, so from this step, and whenever the run has grown fourfold, a
# trial of it is worth this many steps.
BASELINE_STEP, BASELINE_WORTH = 300, 15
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
        self.random = Random(seed)
        self.arms = Estimates(candidates)
        self.budget = Budget(settings)
        self.yardstick = Yardstick(settings.life)
        self.trial: Trial | None = None
        self.regime: str | None = None
        self.regimes: dict[str, dict[str, Any]] = {}
        self._drawn: dict[Estimate, float] = {}  # a queue, with their probabilities
        self._drawn_at = 0
        self._review = 0  # the step at which to plan again
        self._failures = 0.0  # the leader's, as a fading share of its steps
        self._warming = 0  # the leader's latest steps in a row that were marked so
        self._last_setup = ""
        self._age = 0  # steps since the leader's set-up was built
        self._lead(self.arms.get(first or "") or next(iter(self.arms.values())))

    # ---- Choosing

    def plan(self, ahead: int = 1) -> list[Block]:
        if self.trial or self.steps < self._review or len(self.yardstick.rates) < 2:
            return []
        step_cost = self._whole_step()
        level, balance = self._level(), self.budget.balance(step_cost, self._cautious())
        self._review = self.steps + min(2 + self.steps // 20, 10)

        offers = [offer for offer in self._offers(level, step_cost) if offer.worth > 1]
        self._draw(step_cost)
        if self._drawn:
            # Tsallis-INF's draw is played whatever it seems to be worth, once the budget allows.
            arm, probability = next(iter(self._drawn.items()))
            offers.append(self._offer(arm, level, step_cost)._replace(probability=probability))
        for offer in sorted(offers, key=lambda offer: -offer.worth):
            if self._cautious():
                needed = max(offer.price, self._cap() * step_cost)
            elif offer.worth > 1:  # it may borrow, since waiting costs too
                loan = min(offer.worth - 1, max(10, self.steps / 20)) * self.settings.loan
                needed = offer.price - loan * step_cost
            else:
                needed = offer.price + self.budget.reserve(step_cost)
            if balance >= needed:
                return [self._start(offer.arm, offer.probability, step_cost, balance)]
            balance -= offer.price * min(1, offer.worth / 4)  # saving up for it
        return []

    def waiting(self) -> bool:
        return self.trial is not None

    def patience(self) -> int:
        if self.trial:
            trial = self.trial
            return max(trial.block.steps - len(trial.outcomes), 0) + max(self.settings.after, 1)
        return max(self._review - self.steps, 1)

    def distribution(self) -> dict[str, float]:
        admitted = [arm for arm in self.arms.values() if arm.admitted]
        rounds = self._rounds()
        losses = [rounds * arm.cost / self.settings.loss_range for arm in admitted]
        weights = tsallis_weights(losses, ESTIMATORS["RV"] / sqrt(rounds))
        return {arm.name: weight for arm, weight in zip(admitted, weights, strict=True)}

    def _cautious(self) -> bool:
        """Under the fallback nothing has been gained, so even the worst case must be affordable."""
        return self.leader == self.fallback

    def _cap(self) -> float:
        return self.settings.cautious_cap if self._cautious() else self.settings.cap

    def _rounds(self) -> float:
        """The steps that are still remembered, which stand for Tsallis-INF's `t`."""
        return 1 + self.settings.memory * (1 - exp(-self.steps / self.settings.memory))

    def _level(self) -> float:
        """How hard the systems are now, judged by the leader."""
        return log(self._whole_step() / self.yardstick.work) - self._leader.cost

    def _whole_step(self) -> float:
        """The leader's seconds for a step, with its rebuilds."""
        leader, solving = self._leader.candidate, self.yardstick.step_cost()
        return solving + self.yardstick.upkeep(leader, leader, solving)

    def _belief(self, arm: Estimate, level: float, step_cost: float) -> tuple[float, float]:
        """An arm's log cost over the leader's as of now, and the doubt about it."""
        # When the leader slows down, either the systems grew harder or it alone got worse.
        shift = 0.0 if arm.level is None else level - arm.level
        age = log((self.steps + 10) / (arm.step + 10)) + (self.steps - arm.step) / 1000
        doubt = hypot(arm.doubt, shift / 2, self.settings.drift * sqrt(age))
        gap = arm.cost - self._leader.cost - max(shift, 0) / 2
        if self.yardstick.meshes and arm.nearest and not arm.trials:
            # The guesses are for a mesh that stays. Where it does not, a quick set-up counts.
            guess = arm.cost - arm.nearest.cost
            mine, theirs = (
                self.yardstick.remeshing(a.candidate, step_cost) for a in (arm, arm.nearest)
            )
            gap += (
                log((exp(min(guess, 50)) * step_cost + mine + TINY) / (step_cost + theirs)) - guess
            )
        return gap, doubt

    def _offer(self, arm: Estimate, level: float, step_cost: float) -> Offer:
        gap, doubt = self._belief(arm, level, self.yardstick.step_cost())
        gain = expected_excess(-gap, doubt) * max(self.steps, self.settings.horizon)
        if arm.name == self.fallback:
            gain += BASELINE_WORTH * (
                self.steps >= max(4 * arm.step * bool(arm.trials), BASELINE_STEP)
            )
        if gain < DELAY and not arm.admitted:
            return Offer(arm, 0.0, 0.0)
        price = self._price(arm, gap, doubt, step_cost)
        return Offer(arm, gain / (price / step_cost + DELAY), price)

    def _offers(self, level: float, step_cost: float) -> list[Offer]:
        """The best of the arms that are not admitted. One whose estimate is stale is no longer."""
        applicants = []
        for arm in self.arms.values():
            if arm.level is None:
                arm.level = level
            if arm is not self._leader and arm.usable:
                arm.admitted &= abs(level - arm.level) < self.settings.surprise
                if not arm.admitted:
                    applicants.append(self._offer(arm, level, step_cost))
        return sorted(applicants, key=lambda offer: -offer.worth)[:1]

    def _draw(self, step_cost: float) -> None:
        """Queue the arms that Tsallis-INF draws for the blocks since the last call.

        The sampling is systematic: an arm is drawn as often as by independent draws, but never
        waits many times its mean, so one that has become better is found in good time.
        """
        blocks, self._drawn_at = (self.steps - self._drawn_at) / self.settings.block, self.steps
        self._drawn = {arm: weight for arm, weight in self._drawn.items() if arm.admitted}
        for name, weight in self.distribution().items():
            arm = self.arms[name]
            if arm is self._leader or arm in self._drawn:
                continue
            # An arm that costs over a step to switch to is drawn that much less often.
            weight /= max(
                self._price(arm, arm.cost - self._leader.cost, 0, step_cost) / step_cost, 1
            )
            arm.wait -= blocks * weight
            if arm.wait <= 0:
                self._drawn[arm] = weight

    def _length(self, arm: Estimate) -> int:
        long_shot = arm.cost - self._leader.cost > self.settings.dismissal
        warmup = max(arm.candidate.warmup - self._leader.candidate.warmup, 0)
        return warmup + (1 if long_shot else 2 if self._cautious() else self.settings.block)

    def _price(self, arm: Estimate, gap: float, doubt: float, step_cost: float) -> float:
        """Seconds that a trial is expected to lose."""
        excess = exp(min(expected_excess(gap, doubt), 5)) - 1
        price = self.settings.fee + step_cost * min(self._length(arm) * excess, self._cap())
        if not arm.candidate.setup or arm.candidate.setup != self._leader.candidate.setup:
            price += self.yardstick.setup_seconds(arm.candidate, step_cost)
            price -= self.yardstick.remeshing(arm.candidate, step_cost)  # that is in `gap`
        return price

    def _start(self, arm: Estimate, probability: float, step_cost: float, balance: float) -> Block:
        # The cap is on iterating, which an arm with a quicker set-up can afford more of.
        solving = self.yardstick.step_cost()
        cap = (self._cap() * solving + step_cost - solving) / self.yardstick.work
        setup = self.yardstick.setup_seconds(arm.candidate, step_cost)
        setup_cap = max(SETUP_CAP_STEPS * step_cost, 3 * setup, balance)
        block = Block(self._ticket(), arm.name, self._length(arm), probability, cap, setup_cap)
        self.trial, arm.wait = Trial(block, arm), self.random.uniform(0.5, 1.5)
        self._drawn.pop(arm, None)
        return block

    # ---- Learning

    def _learn(self, outcome: Outcome) -> None:
        trial, arm = self.trial, self.arms.get(outcome.arm)
        if arm is None:
            return
        setup = arm.candidate.setup or arm.name
        arrived, self._last_setup = setup != self._last_setup, setup
        self.yardstick.add_setup(outcome, arm.candidate, arrived and outcome.steps <= 1)
        shared = setup == self._leader.candidate.setup
        self._age = 1 if shared and outcome.setup else self._age + outcome.steps
        if outcome.first_setup and not arrived:  # the mesh keeps changing
            outcome = outcome._replace(first_setup=False)

        if trial and outcome.ticket == trial.block.ticket and arm is trial.arm:
            if not trial.outcomes:
                # Steps before a rebuild of the shared set-up were slower for that reason alone.
                recent = max(self._age - 1, 1) if shared else len(self.yardstick.rates)
                trial.before = list(self.yardstick.rates)[-recent:]
            trial.outcomes.append(outcome)
            if outcome.failed or len(trial.outcomes) >= trial.block.steps + self.settings.after:
                self._judge(trial)
        elif arm is self._leader:
            self._follow_leader(outcome)

    def _follow_leader(self, outcome: Outcome) -> None:
        leader, trial = self._leader.candidate, self.trial
        self.budget.earn(outcome.seconds - outcome.setup * outcome.first_setup, self.steps)
        if not outcome.work:
            return
        # On a mesh that keeps changing a history never fills, and that is then its true cost.
        self._warming = self._warming + 1 if outcome.warming else 0
        warming = 0 < self._warming <= leader.warmup and self.yardstick.meshes < 0.9
        rate = rate_of(outcome, leader)
        if not warming:
            self.yardstick.add(rate, outcome.work)
        self._failures += 0.1 * (outcome.failed - self._failures)
        if outcome.unusable or self._failures > 0.25:
            self._retire_leader()
        elif trial and trial.outcomes:
            trial.after += [] if warming else [rate]
            if warming or len(trial.after) >= self.settings.after:
                self._judge(trial)

    def abandon(self) -> None:
        if self.trial and not self.trial.outcomes:
            self.trial = None

    def _judge(self, trial: Trial) -> None:
        """Charge the budget, and turn the trial into an estimate of its arm's cost."""
        arm, leader, outcomes = trial.arm, self._leader, trial.outcomes
        self.trial, self._review = None, 0
        shared = bool(arm.candidate.setup) and arm.candidate.setup == leader.candidate.setup
        work, solving = self.yardstick.work, self.yardstick.step_cost()
        ageing = self.yardstick.ageing(leader.candidate, 0) / solving
        cycle, reach = self.settings.cycle * ageing, self.settings.reach * self.steps
        # An ageing set-up saws up and down. Its own arms meet only their nearest steps, and an
        # arm with another set-up meets a whole tooth.
        reach = reach / (1 + cycle) if shared else reach + min(cycle, self.steps / 3)
        reference, noise = trial.reference(self.yardstick.noise, reach)
        if not shared or self._age <= len(outcomes) + len(trial.after):
            noise = hypot(noise, min(ageing * (1 + shared), 0.2))
        step_cost, fresh = reference * work, any(outcome.setup for outcome in outcomes)
        upkeep = self.yardstick.upkeep(leader.candidate, leader.candidate, step_cost)

        expected = reference * sum(outcome.work for outcome in outcomes)
        spent = sum(outcome.seconds for outcome in outcomes)
        if shared:
            spent -= sum(outcome.setup for outcome in outcomes)
        else:
            expected += upkeep * len(outcomes)
        self.budget.earn(expected, self.steps)
        self.budget.wasted += max(spent - expected, 0) + self.settings.fee
        if outcomes[-1].unusable:
            arm.usable = arm.admitted = False
            return

        rates = trial.rates()
        cost = typical(rates) * work
        cost += self.yardstick.upkeep(arm.candidate, leader.candidate, step_cost, fresh)
        if outcomes[-1].first_setup and not arm.candidate.setup:
            cost += self.yardstick.remeshing(arm.candidate, step_cost)
        gap = min(max(log(cost / (step_cost + upkeep)), -LARGEST_GAP), LARGEST_GAP)
        if outcomes[-1].failed:
            gap, noise = max(gap, log(2)), noise + FAILURE_NOISE
        self._update(trial, leader.cost + gap, noise)

        lead = leader.cost - arm.cost
        if lead > max(self.settings.margin, self.settings.proof * arm.doubt) and gap < 0:
            self._lead(arm)
            for rate in rates:
                self.yardstick.add(rate, work)
        self.arms.infer(arm)

    def _update(self, trial: Trial, cost: float, noise: float) -> None:
        arm, leader, level = trial.arm, self._leader, self._level()
        if arm.admitted:
            # Tsallis-INF's cumulative loss is `rounds * arm.cost`. This adds to it the estimate
            # `baseline + (loss - baseline) / probability`, with the arm's own mean as baseline.
            # An arm that was admitted late has fewer trials than its probability implies.
            arm.trials *= exp((arm.step - self.steps) / self.settings.memory)
            weighted = self.settings.block / (trial.block.probability * self._rounds())
            gain = min(max(weighted, 1 / (arm.trials + 1)), LARGEST_GAIN)
            arm.doubt = hypot((1 - gain) * arm.doubt, gain * noise)
        else:
            gap, doubt = self._belief(arm, level, self.yardstick.step_cost())
            if not arm.trials:
                self.arms.credit_traits(arm, cost, noise)
            doubt = max(doubt, abs(cost - leader.cost - gap) / 1.5)  # the guess was just wrong
            gain = doubt**2 / (doubt**2 + noise**2)
            arm.cost, arm.doubt, arm.trials = leader.cost + gap, noise * sqrt(gain), 0
        arm.cost += gain * (cost - arm.cost)
        arm.doubt = hypot(arm.doubt, FAR_DOUBT * (arm.cost - leader.cost))
        arm.trials += 1
        arm.step = leader.step = self.steps
        arm.level = leader.level = level
        arm.admitted = self._admissible(arm)

    def _admissible(self, arm: Estimate) -> bool:
        """Near enough to the leader, and known well enough not to need another forced trial."""
        gap = arm.cost - self._leader.cost
        return gap < self.settings.dismissal and arm.doubt < self.settings.certainty + gap / 3

    def _lead(self, arm: Estimate) -> None:
        self._leader, self.leader = arm, arm.name
        self._failures, self._warming, self._drawn = 0.0, 0, {}
        self.yardstick.rates.clear()
        # Doubts are about costs over the leader's, so the new leader's passes to the others.
        doubt, arm.doubt, arm.admitted = arm.doubt if arm.trials else 0, 0.0, True
        for other in self.arms.values():
            if other is not arm and other.trials:
                other.doubt = hypot(other.doubt, doubt, LEAST_NOISE)
                other.admitted &= self._admissible(other)
        if not arm.trials:
            arm.trials = 1
            self.arms.infer(arm)

    def _retire_leader(self) -> None:
        """The leader keeps failing or is gone: hand over to a measured arm, else the safe one."""
        others = [arm for arm in self.arms.values() if arm.usable and arm is not self._leader]
        if others and (self.leader != self.fallback or self.leader not in self.arms):
            self._leader.usable = self._leader.admitted = False
            self.trial, self._left = None, 0
            self._lead(min(others, key=lambda a: (not a.trials, a.name != self.fallback, a.cost)))

    # ---- Remembering

    def export(self) -> dict[str, Any]:
        arms = self.arms.measurements(self._leader)
        return {"leader": self.leader, "steps": self.steps, "arms": arms}

    def restore(self, state: Any, trusted: bool = True) -> None:
        leader, steps, table = checked_state(state)
        if trusted and not self.steps:
            self.steps = self._drawn_at = steps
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
        if leader and not self.trial and self.arms.get(leader) in adopted:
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
            self.trial, self._left, self._drawn, self._review = None, 0, {}, 0
            self.yardstick.setups.clear()
            for arm in self.arms.values():
                arm.usable, arm.admitted = True, arm is self._leader
                arm.doubt, arm.trials = hypot(arm.doubt, FOREIGN_DOUBT), min(arm.trials, 0.5)
        if candidates is not None:
            self.arms.revise(candidates)
            self.trial, self._left, self._drawn = None, 0, {}
            if self.leader not in self.arms:
                self._retire_leader()
        if former != regime and regime in self.regimes:
            self._adopt(self.regimes[regime]["arms"], self.regimes[regime]["leader"])

"""What a trial of an arm may gain, and what it would cost, as things stand."""

from collections.abc import Iterable, Iterator
from math import exp, hypot, log, log1p, sqrt
from typing import NamedTuple

from .estimates import Estimate
from .learner import Block
from .set_ups import SetUps
from .settings import Settings
from .yardstick import TINY, Yardstick

DELAY = 0.5  # steps added to a price: even a free trial holds up the next
SETUP_CAP_STEPS = 12
BUILD_DOUBT = 0.15  # of the log of a guessed build
RARE_REPORT_STEPS = 8
BETWEEN_TRIALS = 2  # steps of the leader
# A round takes no more trials once they cost this many reports, or last as long as this many.
ROUND_PRICE, ROUND_LENGTH = 2, 10
# `pcgbandit inspect` needs the fallback's cost, so from this step, and whenever the run has grown
# fourfold, a trial of it is worth this many steps.
BASELINE_STEP, BASELINE_WORTH = 300, 15


class Offer(NamedTuple):
    """A trial that could be played next."""

    arm: Estimate
    worth: float  # its expected gain over its price
    price: float  # seconds
    probability: float = 1.0


def expected_excess(mean: float, doubt: float) -> float:
    """The mean of `max(x, 0)` for a logistic `x`, whose tails allow for bad guesses."""
    scale = 0.55 * doubt
    if abs(mean) >= 30 * scale:
        return max(mean, 0.0)
    return scale * log1p(exp(mean / scale))


class Prospects:
    """Holds for one step. `cautious` is for a run that has gained nothing to gamble with yet."""

    def __init__(
        self,
        leader: Estimate,
        yardstick: Yardstick,
        set_ups: SetUps,
        settings: Settings,
        step: int,
        cautious: bool,
    ) -> None:
        self.leader, self.yardstick, self.set_ups = leader, yardstick, set_ups
        self.settings, self.step, self.cautious = settings, step, cautious
        self.cap = settings.cautious_cap if cautious else settings.cap
        self.remeshing = set_ups.remeshing()
        # The leader's seconds for a step: on a mesh that stays, and in all
        kept = leader.candidate
        self.steady = yardstick.step_cost() + set_ups.ageing(kept, kept) + TINY
        self.step_cost = self.steady + self._forced(leader)
        self.level = log(self.steady / yardstick.work) - leader.cost  # how hard the systems are

    def _forced(self, arm: Estimate) -> float:
        """Seconds a step of the builds that new meshes force."""
        return self.remeshing and self.remeshing * self.set_ups.build(arm.candidate)

    def belief(self, arm: Estimate) -> tuple[float, float]:
        """An arm's log cost over the leader's on a mesh that stays, and the doubt about it."""
        # When the leader slows down, either the systems grew harder or it alone got worse.
        shift = 0.0 if arm.level is None else self.level - arm.level
        age = log((self.step + 10) / (arm.step + 10)) + (self.step - arm.step) / 1000
        doubt = hypot(arm.doubt, shift / 2, self.settings.drift * sqrt(max(age, 0)))
        return arm.cost - self.leader.cost - max(shift, 0) / 2, doubt

    def whole(self, arm: Estimate, gap: float, doubt: float = 0.0) -> tuple[float, float]:
        """The same two with the builds that new meshes force, under which a quick set-up counts."""
        if not self.remeshing:
            return gap, doubt
        steady, forced = self.steady * exp(min(max(gap, -50), 50)), self._forced(arm)
        guessed = forced * (arm.candidate.setup not in self.set_ups.sizes)
        doubt = hypot(doubt * steady, BUILD_DOUBT * guessed) / (steady + forced)
        return log((steady + forced) / self.step_cost), doubt

    def gap(self, arm: Estimate) -> float:
        """An arm's whole log cost over the leader's, as last measured."""
        return self.whole(arm, arm.cost - self.leader.cost)[0]

    def margin(self) -> float:
        """The lead that an arm needs. Reports are rare where one costs as much as many steps."""
        rarity = min(self.settings.fee / (RARE_REPORT_STEPS * self.step_cost), 1)
        return self.settings.margin + self.settings.rare_margin * rarity

    def offer(self, arm: Estimate, bonus: float = 0.0) -> Offer:
        """The gain is reckoned over as many steps again. `bonus` adds to it, in steps."""
        gap, doubt = self.whole(arm, *self.belief(arm))
        gain = bonus + expected_excess(-gap, doubt) * max(self.step, self.settings.horizon)
        if gain < DELAY and not arm.admitted:
            return Offer(arm, 0.0, 0.0)
        excess = exp(min(expected_excess(gap, doubt), 5)) - 1
        price = self.settings.trial_fee + self.step_cost * min(self._length(arm) * excess, self.cap)
        if arm.candidate.setup != self.leader.candidate.setup:
            price += self.set_ups.build(arm.candidate) - self._forced(arm)
        return Offer(arm, gain / (price / self.step_cost + DELAY), price)

    def applications(self, arms: Iterable[Estimate], fallback: str | None) -> list[Offer]:
        """The offers of the arms that are not admitted, where they should repay their price."""
        offers = []
        for arm in arms:
            if arm.usable and not arm.admitted:
                due = self.step >= max(4 * arm.step * bool(arm.trials), BASELINE_STEP)
                offers.append(self.offer(arm, BASELINE_WORTH * (due and arm.name == fallback)))
        return [offer for offer in offers if offer.worth > 1]

    def round(self, offers: list[Offer], balance: float, steps: int) -> Iterator[Offer]:
        """The best offers that `balance` pays for, as far as they can share one report.

        Each trial teaches about other arms, so they share it only while they are cheap beside it.
        """
        spent, tested, fee = 0.0, set[str](), self.settings.fee
        left = min(steps, ROUND_LENGTH * fee / self.step_cost)
        for offer in sorted(offers, key=lambda offer: -offer.worth):
            if not tested.isdisjoint(offer.arm.untested()):  # an earlier trial speaks for it
                continue
            if balance < spent + self._needed(offer):
                return
            yield offer
            spent, tested = spent + offer.price, tested | offer.arm.untested()
            left -= self._length(offer.arm) + BETWEEN_TRIALS
            if spent > ROUND_PRICE * fee or left < 0:
                return

    def _needed(self, offer: Offer) -> float:
        """The balance for this trial. A promising one may borrow, since waiting costs too."""
        if self.cautious:  # even the worst case must be affordable
            return max(offer.price, self.cap * self.step_cost)
        loan = self.settings.loan * min(max(offer.worth - 1, 0), max(10, self.step / 20))
        return offer.price - loan * self.step_cost

    def _length(self, arm: Estimate) -> int:
        steps = 1 if self.gap(arm) > self.settings.dismissal else self.settings.block
        if self.set_ups.unsteady():  # builds decide, which vary little, and no warm-up ever ends
            return min(steps, 2)
        warmup = max(arm.candidate.warmup - self.leader.candidate.warmup, 0)
        return warmup + (min(steps, 2) if self.cautious else steps)

    def block(self, offer: Offer, ticket: int, balance: float) -> Block:
        """The trial itself."""
        arm, solving = offer.arm, self.yardstick.step_cost()
        # The cap is on iterating, which an arm with a quicker set-up can afford more of.
        cap = ((self.cap - 1) * solving + self.step_cost) / self.yardstick.work
        build = self.set_ups.build(arm.candidate)
        setup_cap = max(SETUP_CAP_STEPS * self.step_cost, 3 * build, balance)
        return Block(ticket, arm.name, self._length(arm), offer.probability, cap, setup_cap)

"""What each arm is believed to cost: measured if it was tried, else inferred from relatives.

Costs are logarithms on one scale for all arms, so only their differences mean anything.
"""

from collections.abc import Iterable
from math import hypot, inf, log
from typing import Any

from .learner import Candidate

OWN_SPREAD = 0.04  # what an arm may cost beyond what its traits explain
STRANGER_SPREAD = 0.5  # the same for an arm with no traits


class Estimate:
    """One arm's standing."""

    def __init__(self, candidate: Candidate) -> None:
        self.candidate, self.name = candidate, candidate.name
        self.cost, self.doubt = log(candidate.cost), STRANGER_SPREAD
        self.trials = 0.0  # how many stand behind `cost`; 0 if it is inferred
        self.step = 0  # when it was last measured
        self.level: float | None = None  # how hard the systems were then
        self.admitted = False  # whether Tsallis-INF draws it
        self.usable = True
        self.nearest: Estimate | None = None  # its closest measured relative
        self.remoteness = inf

    def untested(self) -> set[str]:
        """The traits that its estimate only guesses the effect of."""
        if self.trials or not self.nearest:
            return set()
        return self.candidate.traits.keys() - self.nearest.candidate.traits.keys()


def _distance(one: Candidate, other: Candidate) -> float:
    """How far the log ratio of two arms' costs may lie from its guess, by their traits."""
    spreads = [
        spread
        for mine, theirs in ((one.traits, other.traits), (other.traits, one.traits))
        for trait, spread in mine.items()
        if trait not in theirs
    ]
    return hypot(OWN_SPREAD if one.traits and other.traits else STRANGER_SPREAD, *spreads)


class Estimates(dict[str, Estimate]):
    """The arms by name."""

    def __init__(self, candidates: Iterable[Candidate]) -> None:
        super().__init__()
        self.revise(candidates)

    def revise(self, candidates: Iterable[Candidate]) -> None:
        """Take new guesses. Measurements stay, and arms that are no longer listed go."""
        listed = {candidate.name: candidate for candidate in candidates}
        if not listed:
            raise ValueError("a learner needs at least one arm")
        for name in self.keys() - listed.keys():
            del self[name]
        for name, candidate in listed.items():
            self.setdefault(name, Estimate(candidate)).candidate = candidate
            self[name].nearest, self[name].remoteness = None, inf
        self.infer(*(arm for arm in self.values() if arm.trials))

    def measure(
        self,
        arm: Estimate,
        leader: Estimate,
        belief: tuple[float, float],
        gap: float,
        noise: float,
        least_gain: float,
    ) -> None:
        """Weigh a trial's log cost over the leader's against what was believed, with its doubt."""
        believed, doubt = belief
        if not arm.admitted:
            doubt = max(doubt, abs(gap - believed) / 1.5)  # the guess was just wrong
        gain = max(doubt**2 / (doubt**2 + noise**2), least_gain)
        gap = believed + gain * (gap - believed)
        arm.cost, arm.trials = leader.cost + gap, arm.trials + 1
        arm.doubt = hypot((1 - gain) * doubt, gain * noise)

    def infer(self, *measured: Estimate) -> None:
        """Update the untried arms that have one of these as their closest relative."""
        for arm in self.values():
            if arm.trials:
                continue
            for other in measured:
                distance = _distance(arm.candidate, other.candidate)
                if distance <= arm.remoteness or arm.nearest is other:
                    arm.nearest, arm.remoteness, arm.doubt = other, distance, distance
                    arm.cost = other.cost + log(arm.candidate.cost / other.candidate.cost)
                    arm.step, arm.level = other.step, other.level

    def measurements(self, leader: Estimate) -> dict[str, list[float]]:
        """Cost over the leader's, doubt and trials, for each arm that was measured."""
        return {
            arm.name: [min(max(arm.cost - leader.cost, -50), 50), min(arm.doubt, 50), arm.trials]
            for arm in self.values()
            if arm.trials and arm.usable
        }

    def adopt(self, table: dict[str, list[float]], leader: Estimate) -> list[Estimate]:
        """Take another's `measurements` of the arms that it knows better, and return those."""
        table = {name: row for name, row in table.items() if name in self}
        if not table:
            return []
        shared = leader.name if leader.name in table else min(table, key=lambda n: table[n][0])
        origin, adopted = self[shared].cost - table[shared][0], []
        for name, (cost, doubt, trials) in table.items():
            arm = self[name]
            if arm.usable and not arm.admitted and trials > arm.trials:
                arm.cost, arm.doubt, arm.trials = origin + cost, doubt, trials
                adopted.append(arm)
        return adopted


def checked_state(state: Any) -> tuple[str, int, dict[str, list[float]]]:
    """The leader, steps and measurements of a default learner's export, or ValueError."""

    def sound(row: Any) -> bool:
        match row:
            case [int() | float() as cost, int() | float() as doubt, int() | float() as trials]:
                return abs(cost) < 100 and 0 <= doubt < 100 and 0 < trials < 1e9
        return False

    match state:
        case {"leader": str(leader), "steps": int(steps), "arms": dict(table)}:
            if 0 <= steps < 2**62 and all(map(sound, table.values())):
                return leader, steps, table
    raise ValueError("the learner's state is damaged")

"""What the set-ups that arms keep across steps cost: to build once, and to keep up."""

from collections import deque
from math import sqrt

from .learner import Candidate, Outcome

LIFE = 200  # steps that a set-up is assumed to last, until rebuilds are seen
JUMP = 2.0  # times the former seconds of a build
PRIOR_STEPS = 6  # the weight of a guessed upkeep


class SetUps:
    """Builds are known as multiples of one unit, which follows the leader's as the mesh grows."""

    def __init__(self) -> None:
        self.unit = 0.0  # seconds
        self.sizes: dict[str, float] = {}
        self.rebuilds: dict[str, tuple[float, float]] = {}  # fading sums of steps and seconds
        self.steps = 0
        self.meshes = deque([0], maxlen=3)  # the latest steps that had a new one
        self.playing = ""

    def add(self, outcome: Outcome, arm: Candidate, leading: bool) -> None:
        """A build on an arm's arrival is the price of switching. Later ones are its upkeep."""
        arrived = arm.setup != self.playing and outcome.steps <= 1
        self.playing = arm.setup
        if not arm.setup:
            return
        if outcome.setup and outcome.work:
            if leading or not self.unit:
                self._rescale(outcome, arm)
            else:
                self.sizes[arm.setup] = min(max(outcome.setup / self.unit, 1e-3), 1e3)
        if not arrived:
            fade = LIFE / (LIFE + outcome.steps)
            steps, seconds = self.rebuilds.get(arm.setup, (0.0, 0.0))
            aged = 0.0 if outcome.first_setup else outcome.setup
            self.rebuilds[arm.setup] = fade * steps + outcome.steps, fade * seconds + aged
            self.steps += outcome.steps
            if outcome.first_setup:
                self.meshes.append(self.steps)

    def _rescale(self, outcome: Outcome, arm: Candidate) -> None:
        guess = arm.setup_cost or 1.0
        unit = outcome.setup / self.sizes.setdefault(arm.setup, guess)
        if self.unit and not outcome.first_setup:
            self.unit = min(unit, JUMP * self.unit)  # clocks err upwards
        elif unit > JUMP * self.unit:  # another mesh, or another field no longer lends its set-up
            self.unit, self.sizes = outcome.setup / guess, {arm.setup: guess}
        elif unit < self.unit / JUMP**2:  # a borrowed set-up says nothing about the others
            self.sizes[arm.setup] = max(outcome.setup / self.unit, 1e-3)
        else:
            self.unit = unit

    def remeshing(self) -> float:
        """The share of the recent steps with a new mesh, which forces every set-up's build."""
        return (len(self.meshes) - 1) / max(self.steps - self.meshes[0], len(self.meshes) - 1, 1)

    def unsteady(self) -> bool:
        """Whether a mesh lasts only a few steps, so that what comes with a new one is the rule."""
        return self.remeshing() > 0.3

    def build(self, arm: Candidate) -> float:
        """Seconds that one build takes, or is guessed to."""
        return self.unit * self.sizes.get(arm.setup, arm.setup_cost)

    def ageing(self, arm: Candidate, leader: Candidate, fresh: bool = False) -> float:
        """Seconds a step of rebuilds for age: what was seen, weighed against a guess.

        `fresh` adds what a set-up will lose as it ages, for an arm that was timed on a new one.
        """
        if not arm.setup:
            return 0.0
        guess, other = self.build(arm) / LIFE, arm.setup != leader.setup
        related = other and not arm.traits.keys().isdisjoint(leader.traits)
        if related and leader.setup and self.build(leader):
            # Relatives age alike. A set-up is rebuilt when the time lost to its age equals its
            # cost, so its life grows as the root of that cost, and so does its upkeep.
            guess = self.ageing(leader, leader) * sqrt(self.build(arm) / self.build(leader))
        steps, seconds = self.rebuilds.get(arm.setup, (0.0, 0.0))
        ageing = (seconds + PRIOR_STEPS * guess) / (steps + PRIOR_STEPS)
        return ageing + (fresh and other) * min(guess, ageing)

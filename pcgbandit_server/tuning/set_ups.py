"""What the arms' set-ups cost: to build once, and to keep up."""

from collections import deque
from math import exp, sqrt

from .learner import Candidate, Outcome
from .settings import Settings


class SetUps:
    """Builds are known as multiples of one unit, which follows the leader's as the mesh grows."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.unit = 0.0  # seconds
        self.sizes: dict[str, float] = {}  # by set-up, where a build was seen
        self.copy: float | None = None  # seconds, if the leader copies another field's set-up
        self.lent = False  # another field copies the leader's
        self.rebuilds: dict[str, tuple[float, float]] = {}  # by set-up: fading steps and seconds
        self.steps = 0
        self.meshes = deque([0], maxlen=3)  # the latest steps that had a new mesh
        self.remeshing = 0.0  # the share of such steps, in which every set-up must be built

    def add(self, outcome: Outcome, arm: Candidate, staying: bool) -> None:
        """A build on an arm's arrival is the price of switching. Later ones are its upkeep."""
        if outcome.build and not outcome.ticket:
            self.copy = outcome.build if outcome.copied else None
        built = outcome.build or outcome.setup / (1 if arm.reuse else max(outcome.matrices, 1))
        timed = outcome.build or (arm.reuse is not None and outcome.work)
        if built and timed and arm.setup_cost and not outcome.copied:
            if self.unit and outcome.ticket:
                self.sizes[arm.setup] = min(max(built / self.unit, 1e-6), 1e6)
            else:
                self.unit = built / self.sizes.setdefault(arm.setup, arm.setup_cost)
        if not (staying and arm.setup_cost):
            return
        self.steps += outcome.steps
        if outcome.remeshed:
            self.meshes.append(self.steps)
        count = len(self.meshes) - 1
        self.remeshing = count / max(self.steps - self.meshes[0], count, 1)
        if arm.reuse and not outcome.ticket:
            fade = exp(-outcome.steps / (3 * self.settings.recent))
            steps, seconds = self.rebuilds.get(arm.setup, (0.0, 0.0))
            seconds = fade * seconds + outcome.setup - outcome.build
            self.rebuilds[arm.setup] = fade * steps + outcome.steps, seconds

    def build(self, arm: Candidate, leader: Candidate) -> float:
        """Seconds that one build takes, or is expected to."""
        if self.copy is not None and arm.family == leader.family:
            return self.copy
        return self.unit * self.sizes.get(arm.setup, arm.setup_cost)

    def upkeep(self, arm: Candidate, leader: Candidate, matrices: float) -> float:
        """Seconds a step of builds: for new meshes, for new `matrices`, or by the reuse rule.

        That rule rebuilds when the time lost to age equals a build. So its share grows as the root
        of a build's cost, and an arm that was timed on a fresh set-up loses as much again.
        """
        build, base = self.build(arm, leader), self.build(leader, leader)
        # The field that copies the leader's set-up would have to build its own.
        forced = self.remeshing * (build + base * (self.lent and arm.family != leader.family))
        if not arm.reuse:
            return forced + build * max(matrices - self.remeshing, 0) * (arm.reuse is not None)
        steps, seconds = self.rebuilds.get(arm.setup, (0.0, 0.0))
        if arm.setup != leader.setup and leader.reuse and base:
            ageing = self.upkeep(leader, leader, matrices) - base * self.remeshing
            seconds += self.settings.recent * 2 * max(ageing, 0) * sqrt(build / base)
        return forced + seconds / (steps + self.settings.recent)

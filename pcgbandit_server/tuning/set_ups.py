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
        self.steps = self.detailed = 0
        self.changes = 1.0  # new matrices in a step
        self.meshes = deque([0], maxlen=3)  # the latest steps that had a new one

    def add(self, outcome: Outcome, arm: Candidate, staying: bool) -> None:
        """A build on an arm's arrival is the price of switching. Later ones are its upkeep."""
        if outcome.build and not outcome.ticket:
            self.copy = outcome.build if outcome.copied else None
        built = outcome.build or outcome.setup / (1 if arm.reuse else max(outcome.matrices, 1))
        rebuilt = arm.reuse is not None and outcome.work
        if built and arm.setup_cost and (outcome.build or rebuilt) and not outcome.copied:
            if self.unit and outcome.ticket:
                self.sizes[arm.setup] = min(max(built / self.unit, 1e-6), 1e6)
            else:
                self.unit = built / self.sizes.setdefault(arm.setup, arm.setup_cost)
        if outcome.work and not outcome.ticket and (outcome.remeshed or not outcome.build):
            self.detailed = min(self.detailed + 1, int(self.settings.recent))
            self.changes += (outcome.matrices - self.changes) / self.detailed
        if not (staying and arm.setup_cost):
            return
        self.steps += outcome.steps
        if outcome.remeshed:
            self.meshes.append(self.steps)
        if arm.reuse and not outcome.ticket:
            fade = exp(-outcome.steps / self.settings.horizon)
            steps, seconds = self.rebuilds.get(arm.setup, (0.0, 0.0))
            seconds = fade * seconds + outcome.setup - outcome.build
            self.rebuilds[arm.setup] = fade * steps + outcome.steps, seconds

    def remeshing(self) -> float:
        """The share of the recent steps with a new mesh, which forces every set-up's build."""
        return (len(self.meshes) - 1) / max(self.steps - self.meshes[0], len(self.meshes) - 1, 1)

    def build(self, arm: Candidate, leader: Candidate) -> float:
        """Seconds that one build takes, or is expected to."""
        if self.copy is not None and arm.family == leader.family:
            return self.copy
        return self.unit * self.sizes.get(arm.setup, arm.setup_cost)

    def ageing(self, arm: Candidate, leader: Candidate) -> float:
        """Seconds a step of rebuilds: for every new matrix, or else as seen or from the leader's.

        The reuse rule rebuilds when the time lost to age equals a build. So upkeep grows as the
        root of a build's cost, and an arm that was timed on a fresh set-up loses as much again.
        """
        if not arm.reuse:
            renewals = max(self.changes - self.remeshing(), 0) * (arm.reuse is not None)
            return renewals * self.build(arm, leader)
        steps, seconds = self.rebuilds.get(arm.setup, (0.0, 0.0))
        expected, base = 0.0, self.build(leader, leader)
        if arm.setup != leader.setup and leader.reuse and base:
            expected = 2 * self.ageing(leader, leader) * sqrt(self.build(arm, leader) / base)
        return (seconds + self.settings.recent * expected) / (steps + self.settings.recent)

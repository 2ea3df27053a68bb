"""One bandit of a job: the streams that share it, its arms, and its learner."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from ..tuning import priors
from ..tuning.arm import Arm
from ..tuning.catalogue import OWN
from ..tuning.default_learner import DefaultLearner
from ..tuning.learner import FIXED_WORK, Block, Candidate, Learner
from ..tuning.published_arms import DIC
from ..tuning.selection import plain_algorithm
from ..tuning.settings import DEFAULTS
from ..tuning.statistics import Statistics
from .naming import signature

CAP_SLACK = 2e-4  # seconds: an interrupt must not end the trial of a tiny solve
MODELLED_ARMS = 64  # the default learner's work grows as the square of their number
INDIFFERENCE = 1.1  # times the leader's cost, within which the user's own solver is as good


class Tuner:
    """Translates between a job's streams and a learner."""

    def __init__(
        self,
        name: str,
        stream: dict[str, Any],
        arms: list[Arm],
        statistics: Statistics | None,
        hello: dict[str, Any],
        seed: str,
    ) -> None:
        self.name, self.signature, self.hello = name, signature(stream), hello
        self.example = stream  # its field's statistics stand for the whole bandit
        self.deterministic = bool(stream["controls"].get("deterministic"))
        self.arms = {arm.name: arm for arm in arms}
        self.statistics = statistics or Statistics()
        self.regime = statistics and statistics.position()  # where the arms were last counted
        self.streams: dict[int, str] = {}  # id to key
        algorithm = plain_algorithm(stream["controls"], stream["symmetric"])
        self.plain = algorithm is not None
        self.learner = self._make_learner(algorithm, f"{seed} {name}")
        self.learner.set_context(self.statistics.context())
        # The plugin begins with an arm that suits the matrix, and its first record shows which.
        self.undecided = not self.plain and len(arms) > 1
        self.step = 0  # the time step of its latest record
        self.told: dict[int, str] = {}  # the leader that each stream knows of
        self.planned_in = 0  # the sequence of the last reply with blocks
        self.queued = 0  # steps
        self.round: Counter[str] = Counter()  # steps of the trials that were chosen, not drawn
        self.shown_round = self.round
        self.shown = self.saved = (0, "")  # step and leader when last recorded, and last saved
        self.shared: dict[str, Any] | None = None  # the group's entry that was last seen

    def _candidates(self) -> list[Candidate]:
        arms, ranks = list(self.arms.values()), self.hello["ranks"]
        found = priors.candidates(arms, self.statistics, ranks, self.example["own"], DEFAULTS)
        if all(arm.obstacle for arm in found):
            return [arm._replace(obstacle="") for arm in found]
        return found

    def _make_learner(self, algorithm: str | None, seed: str) -> Learner:
        arms = self._candidates()
        if algorithm is None:
            needed = (arms[0].name, OWN.name)
            if len(arms) > MODELLED_ARMS:
                arms.sort(key=lambda arm: (arm.name not in needed, arm.iteration * arm.per_decade))
            return DefaultLearner(arms[:MODELLED_ARMS], seed, None, OWN.name, DEFAULTS)
        from ..tuning.plain import PlainLearner

        able = [self.arms[arm.name] for arm in arms if not arm.obstacle]
        first = DIC.name if able[0].name.startswith("ICT") else None
        estimator = self.example["controls"].get("lossEstimator", "RV")
        return PlainLearner(able, seed, algorithm, estimator, first)

    def begin(self, arm: str) -> None:
        """Take the arm that the plugin is playing as the first leader."""
        self.undecided = False
        if isinstance(self.learner, DefaultLearner) and arm in self.learner.arms:
            self.learner.leader = self.learner.first = arm

    def see(self, statistics: Statistics) -> None:
        """Count the arms' operations again once the statistics have moved far."""
        self.statistics, position = statistics, statistics.position()
        near = self.regime and all(
            abs(now - then) < 1 for now, then in zip(position, self.regime, strict=True)
        )
        self.regime = self.regime if near else position
        self.learner.set_context(statistics.context(), None if near else self._candidates())

    def setting(self) -> list[Any]:
        """What must agree for one run's times to hold in another."""
        return [self.hello["ranks"], self.hello["isa"], round(4 * self.statistics.position()[0])]

    def export(self) -> dict[str, Any]:
        """An entry of a `memory.Memory`."""
        return {"setting": self.setting(), "learner": self.learner.export()}

    def restore(self, entry: dict[str, Any]) -> None:
        """Learn from an `export`. Raises ValueError if it is damaged."""
        trusted = entry["setting"] == self.setting()
        self.learner.restore(entry["learner"], trusted)
        self.undecided &= not trusted

    def plans(
        self, active: set[int], queued: list[int], ahead: int, sequence: int, answered: int
    ) -> list[dict[str, Any]]:
        """New blocks for the streams that are solving, and any new leader for all of them."""
        if self.undecided:
            return []
        if isinstance(self.learner, DefaultLearner) and not self.deterministic:
            self.learner.elect()
        # A new leader ends the trials that were planned against the old one.
        if not self.plain and any(told != self.learner.leader for told in self.told.values()):
            queued = []
        depths = {id: queued[id] if id < len(queued) else 0 for id in active & self.streams.keys()}
        self.queued = shortest = min(depths.values(), default=0)
        blocks: list[Block] = []
        # The default learner judges its trials before it plans more.
        ready = depths and shortest < (ahead if self.plain else 1)
        resting = self.deterministic and self.learner.steps % self.learner.patience()
        if ready and answered >= self.planned_in and not resting:
            if blocks := self.learner.plan(ahead - shortest):
                self.planned_in = sequence
                self.queued += sum(block.steps for block in blocks)
            chosen = (b for b in blocks if b.ticket and b.probability == 1 and not self.plain)
            self.round = Counter({block.arm: block.steps for block in chosen})

        plans, leader = [], self.learner.leader
        # A stream with a longer queue joins late, so that all play the same arm in a step.
        wires = {depth: _on_the_wire(blocks, depth - shortest) for depth in {*depths.values()}}
        for id in self.streams:
            wire = wires[depths[id]] if id in depths else []
            if wire or self.told.get(id) != leader:
                plans.append({"stream": id, "leader": leader, "blocks": wire})
                self.told[id] = leader
        return plans

    def due(self, last: tuple[int, str], growth: float, least: int) -> bool:
        """Whether the leader has changed since `last`, or the run has grown by that share."""
        steps, leader = last
        wait = max(least, growth * steps)
        return leader != self.learner.leader or self.learner.steps - steps >= wait

    def show(self, steps: float) -> dict[str, Any]:
        """An item of a reply's `bandits`, for the `steps` until the next report."""
        learner = self.learner
        self.shown, self.shown_round = (learner.steps, learner.leader), self.round
        assessment, distribution = learner.assessment(), learner.distribution()
        if self.round:  # nothing is drawn until these have been played
            span = max(self.queued, steps, self.round.total())
            distribution = {arm: n / span for arm, n in self.round.items()}
            distribution[learner.leader] = max(1 - sum(distribution.values()), 0)
        names = list(assessment or distribution)
        shown = {"name": self.name, "streams": list(self.streams), "leader": learner.leader}
        shown |= {"arms": names, "probabilities": [distribution.get(arm, 0.0) for arm in names]}
        if assessment:
            costs, deviations, reasons = zip(*assessment.values(), strict=True)
            shown |= {"costs": [min(cost, 1e30) for cost in costs], "reasons": reasons}
            shown |= {"deviations": [min(each, 1e30) for each in deviations]}
            shown |= self._remark(assessment)
        return shown

    def _remark(self, assessment: dict[str, tuple[float, float, str]]) -> dict[str, str]:
        cost, _, untried = assessment.get(OWN.name, (0.0, 0.0, "absent"))
        best = assessment[self.learner.leader][0]
        if self.step and not best:
            return {"remark": "No choice matters at present: first guesses meet the tolerance."}
        if self.learner.leader != OWN.name and not untried and 0 < cost < INDIFFERENCE * best:
            return {"remark": "The choice hardly matters: your own solver is about as fast."}
        return {}


def note_lenders(tuners: Collection[Tuner]) -> None:
    """Once a field copies its set-up for a new mesh, those that build theirs may be its source."""
    kept = [t.learner.estimates.set_ups for t in tuners if isinstance(t.learner, DefaultLearner)]
    if any(set_ups.copy is not None for set_ups in kept):
        for set_ups in kept:
            set_ups.lent = set_ups.copy is None


def _on_the_wire(blocks: list[Block], skipped_steps: int) -> list[dict[str, Any]]:
    wire = []
    for block in blocks:
        if block.steps > skipped_steps:
            cap = block.cap and [min(block.cap * FIXED_WORK + CAP_SLACK, 1e9), min(block.cap, 1e9)]
            wire.append(
                {"ticket": block.ticket, "arm": block.arm, "steps": block.steps - skipped_steps}
                | {"probability": block.probability, "cap": cap}
                | {"setupCap": block.setup_cap and min(block.setup_cap, 1e9)}
            )
        skipped_steps = max(skipped_steps - block.steps, 0)
    return wire

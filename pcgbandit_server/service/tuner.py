"""One bandit of a job: the streams that share it, its arms, and its learner."""

from typing import Any

from ..tuning import priors
from ..tuning.arm import Arm
from ..tuning.budgeted import BudgetedLearner
from ..tuning.catalogue import OWN
from ..tuning.learner import FIXED_WORK, Block, Candidate, Learner
from ..tuning.priors import Statistics
from ..tuning.published_arms import DIC
from ..tuning.selection import plain_algorithm
from ..tuning.settings import Settings

CAP_SLACK = 5e-4  # seconds: an interrupt must not end the trial of a tiny solve
REGIMES = 16
# Keywords that the plugin handles alone, or that only name the bandit.
NOT_IN_SIGNATURE = {"backstop", "dump", "warmStart", "ownSolver", "preconditioner", "arm"}


def bandit_name(stream: dict[str, Any]) -> str:
    """`p`, `bottomWater/p_rgh`, or the name that `preconditioner` gives."""
    controls = stream["controls"]
    name = controls.get("preconditioner", "separate")
    if name == "separate":
        region = "" if stream["region"] in ("", "region0") else stream["region"] + "/"
        name = region + stream["field"]
    if controls.get("residualContext") and not stream["relTol"]:
        name += " (relTol 0)"
    return str(name)


def signature(stream: dict[str, Any]) -> str:
    """Equal for streams that share a bandit, in this run and in later ones."""
    controls = sorted(
        item for item in stream["controls"].items() if item[0] not in NOT_IN_SIGNATURE
    )
    return repr((bandit_name(stream), stream["symmetric"], controls))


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
        self.streams: dict[int, str] = {}  # id to key
        self.learner = self._make_learner(f"{seed} {name}")
        self.plain = plain_algorithm(stream["controls"], stream["symmetric"]) is not None
        self.regimes: list[tuple[float, ...]] = []
        self.regime = -1
        self.listed: int | None = None  # the regime whose arms were last all recorded
        self.told: dict[int, str] = {}  # the leader that each stream knows of
        self.planned_in = 0  # the sequence of the last reply with blocks
        self.shown = self.saved = (0, "")  # step and leader when last recorded, and last saved
        self.shared: dict[str, Any] | None = None  # the group's entry that was last seen
        if statistics:
            self.see(statistics)

    def _usable(self) -> list[Arm]:
        arms, ranks = list(self.arms.values()), self.hello["ranks"]
        return [arm for arm in arms if priors.usable(arm, self.statistics, ranks)] or arms

    def _candidates(self) -> list[Candidate]:
        symmetric, own = self.example["symmetric"], self.example["own"]
        return priors.candidates(
            self._usable(), self.statistics, self.hello["ranks"], symmetric, own
        )

    def _make_learner(self, seed: str) -> Learner:
        controls = self.example["controls"]
        algorithm = plain_algorithm(controls, self.example["symmetric"])
        if algorithm is None:
            # A repeatable run reports at every step, so its trials cause no reports.
            keys = {"settings": Settings(fee=0.0)} if self.deterministic else {}
            return BudgetedLearner(self._candidates(), seed, None, OWN.name, **keys)
        from ..tuning.plain import PlainLearner

        names = [arm.name for arm in self._usable()]
        first = DIC.name if names[0].startswith("ICT") else None
        return PlainLearner(names, seed, algorithm, controls.get("lossEstimator", "RV"), first)

    def see(self, statistics: Statistics) -> None:
        """Keep the regime while the statistics are near it, else take the nearest or a new one."""
        self.statistics, position = statistics, statistics.position()
        distances = [
            max(abs(a - b) for a, b in zip(position, centre, strict=True))
            for centre in self.regimes
        ]
        former = self.regime
        if not distances or distances[former] >= 1:
            if not distances or (min(distances) >= 1 and len(distances) < REGIMES):
                self.regimes.append(position)
                distances.append(0)
            self.regime = distances.index(min(distances))
        revised = None if self.regime == former else self._candidates()
        self.learner.set_context(str(self.regime), statistics.context(), revised)

    def setting(self) -> list[Any]:
        """What must agree for one run's times to hold in another."""
        return [self.hello["ranks"], self.hello["isa"], round(4 * self.statistics.position()[0])]

    def export(self) -> dict[str, Any]:
        """An entry of a `memory.Memory`."""
        return {"setting": self.setting(), "learner": self.learner.export()}

    def restore(self, entry: dict[str, Any]) -> None:
        """Learn from an `export`. Raises ValueError if it is damaged."""
        self.learner.restore(entry["learner"], trusted=entry["setting"] == self.setting())

    def plans(
        self, active: set[int], queued: list[int], ahead: int, sequence: int, answered: int
    ) -> list[dict[str, Any]]:
        """New blocks for the streams that are solving, and any new leader for all of them."""
        depths = {id: queued[id] if id < len(queued) else 0 for id in active & self.streams.keys()}
        shortest = min(depths.values(), default=ahead)
        blocks: list[Block] = []
        resting = self.deterministic and self.learner.steps % self.learner.patience()
        if shortest < ahead and answered >= self.planned_in and not resting:
            if not shortest:
                self.learner.abandon()
            if blocks := self.learner.plan(ahead - shortest):
                self.planned_in = sequence

        plans, leader = [], self.learner.leader
        for id in self.streams:
            # A stream with a longer queue joins late, so that all play the same arm in a step.
            wire = _on_the_wire(blocks, depths[id] - shortest) if id in depths else []
            if wire or self.told.get(id) != leader:
                plans.append({"stream": id, "leader": leader, "blocks": wire})
                self.told[id] = leader
        return plans

    def due(self, last: tuple[int, str], growth: float, least: int, most: int) -> bool:
        """Whether the leader has changed since `last`, or the run has grown by that share."""
        steps, leader = last
        wait = min(max(least, growth * steps), most)
        return leader != self.learner.leader or self.learner.steps - steps >= wait

    def show(self) -> dict[str, Any]:
        """An item of a reply's `bandits`."""
        distribution = self.learner.distribution()
        self.shown = (self.learner.steps, self.learner.leader)
        if self.listed != self.regime:  # otherwise only the arms that can be drawn
            self.listed = self.regime
            distribution = {arm.name: 0.0 for arm in self._usable()} | distribution
        return {
            "name": self.name,
            "streams": list(self.streams),
            "leader": self.learner.leader,
            "arms": list(distribution),
            "probabilities": list(distribution.values()),
        }


def _on_the_wire(blocks: list[Block], skipped_steps: int) -> list[dict[str, Any]]:
    wire = []
    for block in blocks:
        if block.steps > skipped_steps:
            cap = None if block.cap is None else [block.cap * FIXED_WORK + CAP_SLACK, block.cap]
            wire.append(
                {"ticket": block.ticket, "arm": block.arm, "steps": block.steps - skipped_steps}
                | {"probability": block.probability, "cap": cap, "setupCap": block.setup_cap}
            )
        skipped_steps = max(skipped_steps - block.steps, 0)
    return wire

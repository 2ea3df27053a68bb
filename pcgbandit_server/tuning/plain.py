"""The published method: one bandit, a draw for every step, and raw times as losses."""

from collections.abc import Iterable, Sequence
from typing import Any

from ..bandits.algorithms import make_bandit
from ..bandits.spectral_inf import SpectralINF
from .arm import Arm
from .learner import WORST_CHARGE, Block, Candidate, Learner, Outcome

PENDING = 8192  # blocks whose outcome is awaited; older ones were lost


def neighbours(arms: Sequence[Arm]) -> list[list[int]]:
    """Arms that differ in one setting alone, and come next to each other in it."""
    found: list[list[int]] = [[] for _ in arms]
    latest: dict[str, int] = {}  # by the configuration without one setting
    for index, arm in enumerate(arms):
        config = {"history": 0} | arm.config
        for key in sorted(config.keys() - {"method"}):
            line = repr(sorted((config | {key: None}).items()))
            if line in latest:
                found[index].append(latest[line])
                found[latest[line]].append(index)
            latest[line] = index
    return found


class PlainLearner(Learner):
    """No admission, caps or blocks. A step's loss is its time over the running mean."""

    def __init__(
        self,
        arms: Sequence[Arm],
        seed: int | str | None = None,
        algorithm: str = "TsallisINF",
        estimator: str = "RV",
        first: str | None = None,
    ) -> None:
        super().__init__()
        self.arms = [arm.name for arm in arms]
        self.kind = f"{algorithm} {estimator}"
        self.bandit = make_bandit(algorithm, len(self.arms), seed, estimator)
        if isinstance(self.bandit, SpectralINF):
            self.bandit.neighbours = neighbours(arms)
        self.leader = first if first in self.arms else self.arms[0]
        self.context = 0.0
        self.mean = 0.0  # seconds of a step
        self._pending: dict[int, tuple[int, float, float]] = {}

    def plan(self, ahead: int = 1) -> list[Block]:
        if len(self.arms) == 1:
            return []
        weights = self.distribution()
        blocks = []
        for name in self.bandit.random.choices(self.arms, list(weights.values()), k=ahead):
            blocks.append(Block(self._ticket(), name, 1, min(weights[name], 1.0)))
            self._pending[self.tickets] = (
                self.arms.index(name),
                blocks[-1].probability,
                self.context,
            )
            self._pending.pop(self.tickets - PENDING, None)
        return blocks

    def _learn(self, outcome: Outcome) -> None:
        if outcome.ticket not in self._pending:
            return
        arm, probability, context = self._pending.pop(outcome.ticket)
        cost = max(outcome.seconds * outcome.failed, outcome.setup + outcome.solve)
        self.mean += (min(cost, outcome.seconds) - self.mean) / (self.bandit.rounds + 1)
        loss = min(cost / self.mean, WORST_CHARGE) if self.mean > 0 else 1.0
        self.bandit.update(arm, WORST_CHARGE if outcome.unusable else loss, probability, context)

    def distribution(self) -> dict[str, float]:
        """Its likeliest arm becomes the leader."""
        weights = dict(zip(self.arms, self.bandit.distribution(self.context), strict=True))
        if max(weights.values()) > weights[self.leader]:
            self.leader = max(weights, key=weights.__getitem__)
        return weights

    def set_context(self, context: float, candidates: Iterable[Candidate] | None = None) -> None:
        self.context = context

    def export(self) -> dict[str, Any]:
        bandit = self.bandit.export()
        return {"kind": self.kind, "arms": self.arms, "mean": self.mean, "bandit": bandit}

    def restore(self, state: Any, trusted: bool = True) -> None:
        """Losses from another problem would mislead for long, so only a trusted state is taken."""
        if not (isinstance(state, dict) and isinstance(state.get("bandit"), dict)):
            raise ValueError("the learner's state is damaged")
        if not (isinstance(state.get("mean"), float) and 0 <= state["mean"] < 1e30):
            raise ValueError("the learner's state is damaged")
        same = (state.get("kind"), state.get("arms")) == (self.kind, self.arms)
        if trusted and same and not self.bandit.rounds:
            self.bandit.restore(state["bandit"])
            self.mean = state["mean"]

"""Tsallis-INF-CB (Khodak, Chow, Balcan and Talwalkar, 2024)."""

from typing import Any

from .base import Bandit
from .tsallis_inf import TsallisINF


class TsallisINFCB(Bandit):
    """One Tsallis-INF for each of several equal bins of the context."""

    def __init__(
        self, arms: int, seed: int | str | None = None, estimator: str = "RV", bins: int = 6
    ) -> None:
        super().__init__(arms, seed)
        self.bins = [TsallisINF(arms, 0, estimator) for _ in range(bins)]

    def _bin(self, context: float) -> TsallisINF:
        return self.bins[min(max(int(context * len(self.bins)), 0), len(self.bins) - 1)]

    def distribution(self, context: float = 0.0) -> list[float]:
        return self._bin(context).distribution()

    def _learn(self, arm: int, loss: float, probability: float, context: float) -> None:
        self._bin(context).update(arm, loss, probability)

    def export(self) -> dict[str, Any]:
        return {**super().export(), "bins": [part.export() for part in self.bins]}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        for part, saved in zip(self.bins, state.get("bins", ()), strict=True):
            part.restore(saved)

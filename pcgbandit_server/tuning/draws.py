"""Tsallis-INF over the admitted arms, in blocks, with losses that fade."""

from collections.abc import Mapping
from math import exp, sqrt
from random import Random

from ..bandits.tsallis_inf import ESTIMATORS, tsallis_weights
from .settings import Settings

LARGEST_GAIN = 0.7  # no single block overturns all that is remembered of an arm


class Draws:
    """An arm's cumulative loss is its mean loss times the rounds that are still remembered."""

    def __init__(self, settings: Settings, seed: int | str | None) -> None:
        self.settings, self.random = settings, Random(seed)
        self.waits: dict[str, float] = {}  # the probability that must add up before a next draw
        self.step = 0  # of the last draw

    def _rounds(self, step: int) -> float:
        """Tsallis-INF's `t`."""
        return 1 + self.settings.memory * (1 - exp(-step / self.settings.memory))

    def distribution(self, gaps: Mapping[str, float], step: int) -> dict[str, float]:
        """From each arm's mean log cost."""
        rounds = self._rounds(step)
        losses = [rounds * gap / self.settings.loss_range for gap in gaps.values()]
        weights = tsallis_weights(losses, ESTIMATORS["RV"] / sqrt(rounds))
        return dict(zip(gaps, weights, strict=True))

    def draw(self, weights: Mapping[str, float], step: int) -> list[str]:
        """The arms that are due after the blocks since the last call. They stay so until played.

        The sampling is systematic: an arm is drawn as often as by independent draws, but never
        waits many times its mean, so one that has become better is found in good time.
        """
        blocks, self.step = (step - self.step) / self.settings.block, step
        self.waits = {
            name: (self.waits.get(name) or self.random.uniform(0.5, 1.5)) - blocks * weight
            for name, weight in weights.items()
        }
        return [name for name, wait in self.waits.items() if wait <= 0]

    def played(self, name: str) -> None:
        self.waits.pop(name, None)

    def gain(self, probability: float, step: int) -> float:
        """How far a block that was drawn with this probability moves its arm's mean loss.

        The estimate is `baseline + (loss - baseline) / probability`, with that mean as baseline.
        """
        return min(self.settings.block / (probability * self._rounds(step)), LARGEST_GAIN)

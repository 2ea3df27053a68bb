"""The interface that every algorithm shares."""

from abc import ABC, abstractmethod
from math import isfinite
from random import Random
from typing import Any

LARGEST_LOSS = 1e9  # beyond this an arm is simply hopeless, and sums stay finite
SMALLEST_PROBABILITY = 1e-12


class Bandit(ABC):
    """Chooses among arms 0, 1, ... so as to make the sum of their losses small.

    The guarantees hold for losses in [0, 1], but any loss that is not negative is accepted. A
    context is a number in [0, 1], which only the contextual algorithms read. Feedback may be late:
    `update` takes the probability that `choose` gave.
    """

    learned: tuple[str, ...] = ()  # the attributes that `export` saves: numbers, or lists of them

    def __init__(self, arms: int, seed: int | str | None = None) -> None:
        if arms < 1:
            raise ValueError("a bandit needs at least one arm")
        self.arms = arms
        self.random = Random(seed)
        self.rounds = 0.0

    @abstractmethod
    def distribution(self, context: float = 0.0) -> list[float]:
        """The probability with which each arm would be drawn now."""

    @abstractmethod
    def _learn(self, arm: int, loss: float, probability: float, context: float) -> None:
        """Take in one checked observation, before `rounds` counts it."""

    def choose(self, context: float = 0.0) -> tuple[int, float]:
        """Draw an arm, and return it with its probability."""
        probabilities = self.distribution(context)
        (arm,) = self.random.choices(range(self.arms), probabilities)
        return arm, probabilities[arm]

    def update(self, arm: int, loss: float, probability: float, context: float = 0.0) -> None:
        """Learn that `arm`, drawn with `probability`, cost `loss`."""
        if not (0 <= arm < self.arms and loss >= 0 and 0 <= probability <= 1):
            raise ValueError(f"bad feedback: arm {arm}, loss {loss}, probability {probability}")
        self._learn(arm, min(loss, LARGEST_LOSS), max(probability, SMALLEST_PROBABILITY), context)
        self.rounds += 1

    def export(self) -> dict[str, Any]:
        """What was learned, as plain data for JSON or msgpack."""
        return {name: _copy(getattr(self, name)) for name in ("rounds", *self.learned)}

    def restore(self, state: dict[str, Any]) -> None:
        """Take over an `export` of a bandit like this one, or raise ValueError."""
        names = ("rounds", *self.learned)
        if not all(_alike(state.get(n), getattr(self, n)) for n in names) or state["rounds"] < 0:
            raise ValueError("the state is that of another kind or size of bandit")
        for name in names:
            setattr(self, name, _copy(state[name]))


def _copy(value: Any) -> Any:
    return [_copy(item) for item in value] if isinstance(value, list) else value


def _alike(value: Any, model: Any) -> bool:
    if isinstance(model, list):
        return (
            isinstance(value, list) and len(value) == len(model) and all(map(_alike, value, model))
        )
    return isinstance(value, int | float) and isfinite(value)

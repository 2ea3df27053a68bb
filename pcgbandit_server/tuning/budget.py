"""How much time exploring may waste."""

from math import sqrt

from .settings import Settings

CAUTIOUS_SHARE, CAUTIOUS_SECONDS = 0.04, 0.02


class Budget:
    """An account in seconds: each step pays in a share, and a trial draws what it lost."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.solved = self.earned = self.wasted = 0.0
        self.credit = settings.credit  # steps, because their cost is not known yet

    def share(self, step: int) -> float:
        """What a step pays in, as a fraction of its cost. Early knowledge is worth the most."""
        return self.settings.share + self.settings.boost / sqrt(step + 10)

    def earn(self, seconds: float, step: int) -> None:
        """Pay in for a step."""
        self.solved += seconds
        self.earned += seconds * self.share(step)

    def balance(self, step_cost: float, cautious: bool) -> float:
        """Seconds left. `cautious` is for a run that has gained nothing to gamble with yet."""
        allowed = self.earned + self.credit * step_cost
        if cautious:
            allowed = min(allowed, CAUTIOUS_SHARE * self.solved + CAUTIOUS_SECONDS)
        return allowed - self.wasted

    def forgive(self) -> None:
        """Start a new regime with the first credit."""
        self.earned = max(self.earned, self.wasted)

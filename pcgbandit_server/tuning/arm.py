"""An arm of the OpenFOAM plugin, as data."""

from collections.abc import Callable
from typing import NamedTuple

from .statistics import Statistics

Config = dict[str, bool | int | float | str]

# Keys that change only how a set-up is applied or when it is rebuilt, as in the plugin.
APPLICATION_KEYS = {"pre", "post", "visits", "history", "reuse"}


class Counts(NamedTuple):
    """What an arm should need on a matrix. Within a factor of 1.5 is good enough.

    Work is counted in products of the matrix with a vector, about a nanosecond for each entry.
    """

    iteration: float  # products
    per_decade: float  # iterations for a tenfold fall of the residual
    setup: float = 0.0  # products
    direct: bool = False  # its iterations do not grow where the matrix is hard for the others
    obstacle: str = ""  # why it should not be tried on this matrix at all


class Arm(NamedTuple):
    """`config` is as in docs/protocol.md, and `description` is for reports."""

    name: str
    config: Config
    description: str
    counts: Callable[[Config, Statistics, int], Counts]  # also given the number of ranks
    bounded: bool = False  # like a smoother, it keeps a solution within its bounds at every sweep

    def family(self) -> str:
        """Arms of one family converge well or badly together."""
        if "GAMG" in (self.config.get("solver"), self.config.get("preconditioner")):
            return "GAMG"
        return str(self.config.get("solver", self.config["method"]))

    def setup_name(self) -> str:
        """Equal for arms that share a set-up."""
        return repr(sorted(item for item in self.config.items() if item[0] not in APPLICATION_KEYS))

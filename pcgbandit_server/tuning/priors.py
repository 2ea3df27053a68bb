"""From a matrix's statistics to the arms worth trying on it, and a guess of what each costs.

The guesses only order the trials. Costs are multiples of the built-in multigrid's.
"""

from collections.abc import Sequence
from math import log2, log10, sqrt
from typing import NamedTuple

from .arm import Arm
from .learner import Candidate

HOPELESS_SETUP = 60.0  # times the multigrid's
FREE_SURFACE = 300.0  # a contrast that suggests two fluids
# How far a method's true cost may lie from its guess, and how much one of its settings may matter.
METHOD_SPREAD = {"amg": 0.2, "cholesky": 0.5, "foam": 0.4, "boomeramg": 0.4}
SETTING_SPREAD = {"history": 0.15, "prolongator": 0.2, "solver": 0.25, "reuse": 0.03}
USUAL_METHOD_SPREAD, USUAL_SETTING_SPREAD = 0.55, 0.07
# Settings that change only how a set-up is applied, so that arms which differ in them share it.
CYCLE_SETTINGS = {"pre", "post", "visits", "history"}


class Statistics(NamedTuple):
    """As in docs/protocol.md. The defaults stand in until a stream has sent its own."""

    rows: float = 100_000
    nonzeros: float = 700_000
    minRows: float = 100_000
    bandwidth: float = 2000
    dominance: float = 0.0
    contrast: float = 1.0
    anisotropy: float = 0.2
    foreign: bool = False

    def position(self) -> tuple[float, ...]:
        """Coordinates in which a step of 1 may call for another arm."""
        return (
            log2(self.rows + 1),
            log10(max(self.contrast, 1)) / 2,
            log10(max(self.dominance, 1e-3)),
            8 * self.anisotropy,
        )

    def context(self) -> float:
        """For the contextual bandits: the dominance, which plays the part of a diagonal shift."""
        return 1 + log10(min(max(self.dominance, 1e-6), 1)) / 6

    def planar(self) -> bool:
        """Whether a cell has as few neighbours as in two dimensions."""
        return self.nonzeros < 5.3 * self.rows and self.bandwidth < 8 * sqrt(self.rows)


def usable(arm: Arm, statistics: Statistics, ranks: int) -> bool:
    """False for an arm that cannot work on this matrix, or whose set-up would dwarf the run."""
    if arm.config["method"] == "cholesky":
        return _cholesky_setup(_fill(statistics, ranks)) < HOPELESS_SETUP
    if "GAMG" in (arm.config.get("preconditioner"), arm.config.get("solver")):
        return statistics.rows / ranks > 3 * int(arm.config.get("nCellsInCoarsestLevel", 10))
    return True


def candidates(
    arms: Sequence[Arm], statistics: Statistics, ranks: int, symmetric: bool, own: str
) -> list[Candidate]:
    """`arms` with their guesses. Among equals, an earlier arm is the more promising."""
    found = []
    for place, arm in enumerate(arms):
        if symmetric:
            cost, setup_cost = _symmetric_guess(arm, statistics, ranks, own)
        else:
            cost, setup_cost = _asymmetric_guess(arm, statistics), 0.0
        history = int(arm.config.get("history", 0))
        cost *= 1.003**place * (0.85 if history else 1)
        warmup = history + 1 if history else 0
        found.append(Candidate(arm.name, cost, _traits(arm), setup_name(arm), setup_cost, warmup))
    return found


def _traits(arm: Arm) -> dict[str, float]:
    method = str(arm.config["method"])
    traits = {method: METHOD_SPREAD.get(method, USUAL_METHOD_SPREAD)}
    if method == "stock":  # different solvers are hardly relatives
        traits[method] /= 2
    for key, value in arm.config.items():
        if key != "method":
            traits[f"{method} {key} {value}"] = SETTING_SPREAD.get(key, USUAL_SETTING_SPREAD)
    return traits


def setup_name(arm: Arm) -> str:
    """Equal for arms that share a set-up, and empty for an arm that keeps none."""
    if not arm.config.get("reuse"):
        return ""
    return " ".join(f"{value}" for key, value in arm.config.items() if key not in CYCLE_SETTINGS)


def _fill(statistics: Statistics, ranks: int) -> float:
    """Entries in a row of a rank's Cholesky factor: the band's, or nested dissection's."""
    rows = statistics.rows / ranks + 1
    dissected = 2.3 * log2(rows) if statistics.planar() else 7 * rows ** (1 / 3)
    return min(statistics.bandwidth, dissected)


def _cholesky_setup(fill: float) -> float:
    return 0.6 + fill * fill / 500


def _one_level_cost(statistics: Statistics) -> float:
    """PCG+DIC's iterations grow with the cells that information must cross."""
    across = statistics.rows ** (1 / 2 if statistics.planar() else 1 / 3)
    across = max(across, statistics.rows / max(statistics.bandwidth, 1))
    shift = statistics.dominance - 0.5 / max(across, 1)  # less what an open boundary accounts for
    across = min(across, 2 / sqrt(max(shift, 1e-9)))
    cost = 0.4 + max(across - 2, 0) / 4
    cost *= 0.6 if statistics.anisotropy > 0.45 else 1  # nearly tridiagonal, so nearly exact
    return cost * (1.3 if statistics.contrast > FREE_SURFACE else 1)


def _symmetric_guess(arm: Arm, statistics: Statistics, ranks: int, own: str) -> tuple[float, float]:
    """A step's cost, and that of a first set-up."""
    method, kept = arm.config["method"], bool(arm.config.get("reuse"))
    if method == "amg":
        cost, setup_cost = (1.1 if arm.config["visits"] != 1 else 1.0), 1.0
        if arm.config["prolongator"] == "plain":
            # The extra iterations are repaid in three dimensions, by sparser coarse levels, and at
            # a free surface, by cheaper rebuilds.
            usual = 1.12 if statistics.planar() else 1.02
            cost, setup_cost = cost * (0.96 if statistics.contrast > FREE_SURFACE else usual), 0.45
        if statistics.contrast > FREE_SURFACE:
            # As the jump moves, the hierarchy ages, and more smoothing makes up for that.
            cost *= (4 / (int(arm.config["pre"]) + int(arm.config["post"]))) ** 0.3
        return cost + (0 if kept else 3 * setup_cost), setup_cost
    if method == "boomeramg":
        return (3.0 if kept else 12.0), 3.0
    if method == "cholesky":
        fill = _fill(statistics, ranks)
        exact = ranks == 1 and not statistics.foreign  # else it leaves couplings out
        cost = (fill + 8) / (14 if exact else 4)
        setup_cost = _cholesky_setup(fill)
        return (cost if kept else 0.7 * cost + 0.5 * setup_cost), setup_cost

    cost, setup_cost = _one_level_cost(statistics), 0.0
    if method == "ict":
        cost = 3.0 + 0.7 * cost - 0.8 * log10(float(arm.config["droptol"]))
    elif method == "own" and "GAMG" in own:
        cost, setup_cost = (5.0 if statistics.planar() else 4.0), 0.5
    elif arm.config.get("preconditioner") == "GAMG":
        cost, setup_cost = 6.0, 0.5
    return cost, setup_cost


def _asymmetric_guess(arm: Arm, statistics: Statistics) -> float:
    """Smoothers suit a dominant diagonal, and multigrid a pressure equation."""
    elliptic = statistics.dominance < 0.01 and statistics.rows > 2000
    costs = {"smoothSolver": (0.9, 4.0), "PBiCGStab": (1.1, 1.3), "PBiCG": (1.4, 1.8)}
    if arm.config["method"] == "own":
        return 1.0
    return costs.get(str(arm.config["solver"]), (2.5, 0.9))[elliptic]

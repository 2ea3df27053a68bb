"""The plugin's own methods as arms. The first of each list is the built-in choice.

An arm is one entry: a name, the plugin's configuration, a description and its operation counts.
The learner needs nothing else, so arms can be added and removed freely.
"""

from math import log2

from .arm import Arm, Config, Counts
from .statistics import Statistics

HOPELESS_SETUP = 6000  # products: about as long as a thousand solves
ELLIPTIC_REACH = 12  # cells: an error that spreads less gives coarse levels nothing to do

_AMG: Config = {
    "method": "amg",
    "strength": 0.25,
    "prolongator": "smoothed",
    "pre": 2,
    "post": 2,
    "visits": 1,
    "reuse": 1,
    "history": 0,
}
_CHOLESKY: Config = {"method": "cholesky", "reuse": 1, "history": 0}


def _multigrid_counts(config: Config, matrix: Statistics, ranks: int) -> Counts:
    sweeps = int(config["pre"]) + int(config["post"])
    iteration = 1.1 + 0.25 * sweeps
    per_decade = min(1.6, 0.3 * matrix.reach()) * (4 / sweeps) ** 0.45
    if config["prolongator"] == "smoothed":
        return Counts(iteration, per_decade, 120)
    # In three dimensions its sparser coarse levels repay more of the extra iterations.
    return Counts(0.8 * iteration, per_decade * (1.7 if matrix.planar() else 1.45), 60)


def _cholesky_counts(config: Config, matrix: Statistics, ranks: int) -> Counts:
    """From the entries in a row of a rank's factor: the band's, or nested dissection's."""
    rows, layers = matrix.rows / ranks + 1, matrix.thickness()
    fill = min(matrix.bandwidth, 1.9 * layers * log2(rows / layers + 1), 6 * rows ** (1 / 3))
    setup = 70 + 5 * fill + fill**2 / 20
    exact = ranks == 1 and not matrix.foreign  # else it leaves couplings out
    per_decade = 1.2 * bool(config["reuse"]) if exact else 0.5 * matrix.reach() ** 0.5
    obstacle = "its factor would be too large for this mesh" * (setup > HOPELESS_SETUP)
    return Counts(2.5 + fill / 5, per_decade, setup, exact, obstacle)


def _sweep_counts(config: Config, matrix: Statistics, ranks: int) -> Counts:
    """Over-relaxation gains only where plain sweeps are slow, and costs where they are not."""
    omega, plain = float(config["omega"]), 0.15 * matrix.reach() ** 2
    return Counts(0.35, max(plain * (2 - omega) / omega, 3 * (omega - 1)))


def _bicgstab_counts(config: Config, matrix: Statistics, ranks: int) -> Counts:
    plain = _sweep_counts({"omega": 1}, matrix, ranks)
    accelerated = Counts(0.9, 0.55 * matrix.reach() / float(config["omega"]))
    return min(plain, accelerated, key=lambda counts: counts.iteration * counts.per_decade)


def _elliptic_counts(config: Config, matrix: Statistics, ranks: int) -> Counts:
    counts = _multigrid_counts(config, matrix, ranks)
    obstacle = "the matrix is not nearly elliptic" * (matrix.reach() < ELLIPTIC_REACH)
    return counts._replace(per_decade=1.5 * counts.per_decade, obstacle=obstacle)


def _sweeps(omega: float) -> Arm:
    name, detail = ("", "") if omega == 1 else (f"-{omega}", f", over-relaxed by {omega}")
    config: Config = {"method": "sweeps", "omega": omega}
    description = f"vectorised symmetric Gauss-Seidel{detail}"
    return Arm(f"sweeps{name}", config, description, _sweep_counts, bounded=omega == 1)


def _bicgstab(omega: float) -> Arm:
    sweeps = _sweeps(omega)
    name, config = sweeps.name.replace("sweeps", "bicgstab"), sweeps.config | {"method": "bicgstab"}
    return Arm(name, config, f"BiCGStab over {sweeps.description}", _bicgstab_counts)


def _multigrid(name: str, detail: str, **changes: int | float | str) -> Arm:
    description = f"single-precision algebraic multigrid{detail}"
    return Arm(name, _AMG | changes, description, _multigrid_counts)


def _with_history(arm: Arm) -> Arm:
    return arm._replace(
        name=f"{arm.name}-history",
        config=arm.config | {"history": 2},
        description=f"{arm.description}, from a first guess projected on 2 earlier corrections",
    )


# Every cycle smooths beforehand: without that, an aged hierarchy stalls at a free surface.
_USUAL = _multigrid("amg", "")
_LIGHT = _multigrid("amg-light", " with less smoothing", pre=1)
_HEAVY = _multigrid("amg-heavy", " with more smoothing", pre=3, post=3)
_PLAIN = _multigrid("amg-plain", " with a quick set-up", prolongator="plain", pre=1)
# Where messages are slow, one rank solves a larger level sooner than several exchange it.
_GATHERED = _multigrid("amg-gathered", " with more levels on one rank", gather=5000)

FAST_ARMS = [
    *map(_with_history, (_USUAL, _LIGHT, _PLAIN, _HEAVY, _GATHERED)),
    _HEAVY,
    _PLAIN,
    _USUAL,
    Arm("cholesky", _CHOLESKY, "sparse Cholesky, reused across solves", _cholesky_counts),
    Arm(
        "cholesky-fresh",
        _CHOLESKY | {"reuse": 0},
        "sparse Cholesky of every new matrix",
        _cholesky_counts,
    ),
    Arm(
        "boomeramg",
        {"method": "boomeramg", "strength": 0.25, "reuse": 1, "history": 0},
        "hypre's BoomerAMG, reused across solves",
        lambda config, matrix, ranks: Counts(12, 1.2, 250),
    ),
    _sweeps(1),
    _bicgstab(1),
]

FAST_ASYMMETRIC_ARMS = [
    *map(_sweeps, (1, 1.15, 1.3)),
    *map(_bicgstab, (1, 1.3)),
    # Its own name, since a name has one set of counts.
    _USUAL._replace(
        name="amg-bicgstab",
        description=f"BiCGStab over {_USUAL.description}",
        counts=_elliptic_counts,
    ),
]

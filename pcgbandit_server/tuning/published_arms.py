"""The arms of the published PCGBandit (Khodak et al., 2025), and the keywords that span them."""

from itertools import product
from math import log10
from typing import Any

from .arm import Arm, Config, Counts
from .statistics import Statistics
from .stock_counts import stock_counts

SMOOTHERS = ["GaussSeidel", "DIC", "DICGaussSeidel", "symGaussSeidel"]
# Smoothers with a parameter, each of which stands for several arms
ICT_SMOOTHERS, SOR_SMOOTHERS = ["ICTC", "ICTCGaussSeidel"], ["SOR", "DICSOR"]
# The values that those can take, by their words: m3p5 is -3.5, and p1p2 is 1.2.
LOG_DROPTOLS = {f"m{k / 2:g}".replace(".", "p"): -k / 2 for k in range(16, 0, -1)}
OMEGAS = {f"p{k / 10:.1f}".replace(".", "p"): k / 10 for k in range(1, 20)} | {"p1": 1.0}

# For each GAMG setting, the values that `KEYTune yes` stands for.
GAMG_GRIDS: dict[str, list[Any]] = {
    "smoother": SMOOTHERS,
    "agglomerator": ["faceAreaPair", "algebraicPair"],
    "nCellsInCoarsestLevel": [10, 100, 1000],
    "mergeLevels": [1, 2],
    "directSolveCoarsest": [False, True],
    "nPreSweeps": [0, 2],
    "nPostSweeps": [1, 2],
    "nFinestSweeps": [2],
    "nVcycles": [1, 2],
}
# Likewise for the first guess
GUESS_GRIDS: dict[str, list[Any]] = {
    "lenHistory": [0, 4, 8, 12, 16],
    "decayRate": [0.0, 0.25, 0.5, 0.75],
    "numProbes": [4, 8, 12, 16],
}
USUAL_PROBES = 4

# The keywords that give the 33 arms of the paper.
PAPER = {
    "numDroptols": 8,
    "smootherTune": True,
    "nCellsInCoarsestLevelTune": True,
    "mergeLevelsTune": True,
}
# An entry with any of these was written for the published solver, and lists its own arms.
ARM_KEYWORDS = {"numDroptols", "DICTune", "lenHistory", "decayRate"} | {
    f"{key}Tune" for key in (*GAMG_GRIDS, "lenHistory", "decayRate")
}

DIC = Arm(
    "DIC",
    {"method": "stock", "solver": "PCG", "preconditioner": "DIC"},
    "OpenFOAM's PCG with diagonal incomplete Cholesky",
    stock_counts,
)


def published_arms(controls: dict[str, Any], limit: int = 4096) -> list[Arm]:
    """The arms that these keywords span, in the order of `static`: ICT, DIC, GAMG."""
    count = int(controls.get("numDroptols", 0))
    grids = {key: _grid(controls.get(f"{key}Tune"), grid) for key, grid in GAMG_GRIDS.items()}
    grids = {key: values for key, values in grids.items() if values}
    if "smoother" in grids:
        grids["smoother"] = [
            each for name in grids["smoother"] for each in _smoothers(name, controls)
        ]
    lengths = _directions(controls)

    multigrids = 1 if grids else 0
    for values in grids.values():
        multigrids *= len(values)
    if (count + 1 + multigrids) * len(lengths) > limit:
        raise ValueError(f"its keywords span more than {limit} arms: tune fewer settings")

    low, high = controls.get("minLogDroptol", -4), controls.get("maxLogDroptol", -0.5)
    arms = [_ict(low + (high - low) * i / max(count - 1, 1)) for i in range(count)]
    if controls.get("DICTune", True):
        arms.append(DIC)
    if grids:
        fixed = {key: controls[key] for key in ["cacheAgglomeration"] if key in controls}
        for chosen in product(*grids.values()):
            tuned = dict(zip(grids, chosen, strict=True))
            arms.append(_gamg(tuned.pop("smoother", {}) | tuned | fixed))
    named = (_with_history(arm, int(length)) for length in lengths for arm in arms)
    return list({arm.name: arm for arm in named}.values())


def _smoothers(name: str, controls: dict[str, Any]) -> list[Config]:
    """The settings that one word of `smootherTune` stands for."""
    if name in ICT_SMOOTHERS:
        ends = (
            controls.get("minSmootherLogDroptol", "m4"),
            controls.get("maxSmootherLogDroptol", "m0p5"),
        )
        exponents = _spread(LOG_DROPTOLS, *ends, controls.get("numSmootherDroptols", 4))
        return [{"smoother": name, "droptol": 10.0**exponent} for exponent in exponents]
    if name in SOR_SMOOTHERS:
        ends = controls.get("minSmootherOmega", "p0p8"), controls.get("maxSmootherOmega", "p1p2")
        omegas = _spread(OMEGAS, *ends, controls.get("numSmootherOmegas", 5))
        return [{"smoother": name, "omega": omega} for omega in omegas]
    return [{"smoother": name}]


def _spread(values: dict[str, float], low: str, high: str, count: float) -> list[float]:
    """At most `count` of the values from `low` to `high`, in equal strides from the lowest."""
    between = sorted({value for value in values.values() if values[low] <= value <= values[high]})
    if not between:
        raise ValueError(f"its smoothers' range from {low} to {high} is empty: swap the two")
    count = min(int(count), len(between))
    return [between[index * len(between) // count] for index in range(count)]


def _directions(controls: dict[str, Any]) -> list[int]:
    """The sizes of the spaces that the first guess is projected on.

    The published solver mixes `numProbes` random directions from a window of earlier solutions, or
    from all of them with fading weights. We take as many of the latest corrections instead.
    """
    windows, rates, probes = (
        _grid(controls.get(f"{key}Tune"), grid) or ([controls[key]] if key in controls else [])
        for key, grid in GUESS_GRIDS.items()
    )
    sizes = [min(window, count) for window in windows for count in probes or [window]]
    sizes += [count if rate else 0 for rate in rates for count in probes or [USUAL_PROBES]]
    if any(sizes) and not any(controls.get(f"{key}Tune") for key in GUESS_GRIDS):
        sizes = [size for size in sizes if size]  # one form is off, and the other on
    return list(dict.fromkeys(map(int, sizes))) or [0]


def _grid(value: Any, whole: list[Any]) -> list[Any]:
    if not isinstance(value, list):
        return whole if value else []
    if isinstance(whole[0], bool):  # a list of switches may arrive as words
        return [item in (True, "yes", "on", "true") for item in value]
    return [type(whole[0])(item) for item in value]


def _ict(exponent: float) -> Arm:
    return Arm(
        f"ICT-1e{round(exponent, 3):g}",
        {"method": "ict", "droptol": 10.0**exponent, "reuse": 0},
        f"threshold incomplete Cholesky with drop tolerance {10.0**exponent:.2g}",
        _ict_counts,
    )


def _ict_counts(config: Config, matrix: Statistics, ranks: int) -> Counts:
    """Each decade of the drop tolerance about halves the iterations, and fills the factor more.

    Where the coefficients differ widely, what it drops matters less.
    """
    decades = -log10(float(config["droptol"]))
    fill = decades**2 * (1 if matrix.planar() else 2)
    reach = matrix.reach() / min(max(matrix.contrast, 1), 1e12) ** 0.1
    return Counts(3 + fill / 5, 0.8 * reach / 2.3**decades, 10 + fill * (5 + fill / 3))


def _gamg(tuned: Config) -> Arm:
    usual: Config = {"smoother": "DICGaussSeidel", "nCellsInCoarsestLevel": 10, "mergeLevels": 1}
    settings = usual | tuned
    extra = {key: value for key, value in settings.items() if key not in usual}
    parts = [str(settings[key]) for key in usual]
    parts += [v if isinstance(v, str) else f"{key}{v:.3g}" for key, v in extra.items()]
    description = (
        "OpenFOAM's GAMG as a preconditioner, with the {smoother} smoother, {nCellsInCoarsestLevel}"
        " cells in the coarsest level and mergeLevels {mergeLevels}"
    ).format(**settings)
    return Arm(
        "-".join(["GAMG", *parts]),
        {"method": "foam", "preconditioner": "GAMG", **settings},
        description + "".join(f", {key} {value}" for key, value in extra.items()),
        stock_counts,
    )


def _with_history(arm: Arm, length: int) -> Arm:
    if not length:
        return arm
    # A whole stock solver takes no first guess from us, so DIC moves into our own CG.
    config: Config = {"method": "foam", "preconditioner": "DIC"} if arm is DIC else arm.config
    return Arm(
        f"{arm.name}-history{length}",
        config | {"history": min(length, 16)},
        f"{arm.description}, from a first guess projected on {length} earlier corrections",
        arm.counts,
    )

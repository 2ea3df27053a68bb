"""The plugin's own preconditioners as arms, in order of promise. The first is the built-in choice.

The learner reads only the order and the configurations, so arms can be added and removed freely.
"""

from .arm import Arm, Config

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


def _multigrid(name: str, detail: str, **changes: int | float | str) -> Arm:
    return Arm(name, _AMG | changes, f"single-precision algebraic multigrid{detail}")


def _with_history(arm: Arm) -> Arm:
    description = f"{arm.description}, from a first guess projected on 2 earlier corrections"
    return Arm(f"{arm.name}-history", arm.config | {"history": 2}, description)


# Every cycle smooths beforehand: without that, an aged hierarchy stalls at a free surface.
_USUAL = _multigrid("amg", "")
_LIGHT = _multigrid("amg-light", " with less smoothing", pre=1)
_HEAVY = _multigrid("amg-heavy", " with more smoothing", pre=3, post=3)
_PLAIN = _multigrid("amg-plain", " with a quick set-up", prolongator="plain", pre=1)

FAST_ARMS = [
    *map(_with_history, (_USUAL, _LIGHT, _PLAIN, _HEAVY)),
    _HEAVY,
    _PLAIN,
    _USUAL,
    Arm("cholesky", _CHOLESKY, "sparse Cholesky, reused across solves"),
    Arm("cholesky-fresh", _CHOLESKY | {"reuse": 0}, "sparse Cholesky of every new matrix"),
    Arm(
        "boomeramg",
        {"method": "boomeramg", "strength": 0.25, "reuse": 1, "history": 0},
        "hypre's BoomerAMG, reused across solves",
    ),
]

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


def _with_history(arm: Arm) -> list[Arm]:
    description = f"{arm.description}, from a first guess projected on 4 earlier corrections"
    return [Arm(f"{arm.name}-history", arm.config | {"history": 4}, description), arm]


# Every cycle smooths beforehand: without that, an aged hierarchy stalls at a free surface.
FAST_ARMS = [
    *_with_history(_multigrid("amg", "")),
    *_with_history(_multigrid("amg-w", " with a W-cycle", pre=1, visits=2)),
    *_with_history(_multigrid("amg-light", " with less smoothing", pre=1)),
    *_with_history(_multigrid("amg-heavy", " with more smoothing", pre=3, post=3)),
    *_with_history(_multigrid("amg-plain", " with a quick set-up", prolongator="plain", pre=1)),
    _multigrid(
        "amg-plain-w", " with a quick set-up and a W-cycle", prolongator="plain", pre=1, visits=2
    ),
    Arm("cholesky", _CHOLESKY, "sparse Cholesky, reused across solves"),
    _multigrid("amg-coarse", " with larger aggregates", strength=0.1),
    _multigrid("amg-fresh", ", rebuilt sooner", reuse=0.3),
    Arm("cholesky-fresh", _CHOLESKY | {"reuse": 0}, "sparse Cholesky of every new matrix"),
    Arm(
        "boomeramg",
        {"method": "boomeramg", "strength": 0.25, "reuse": 1, "history": 0},
        "hypre's BoomerAMG, reused across solves",
    ),
]

"""Every arm that has a name, and the table of them that is compiled into the plugin."""

import msgpack

from .arm import Arm
from .fast_arms import FAST_ARMS
from .keywords import FORMER_KEYS, KEYWORDS
from .published_arms import DIC, PAPER, published_arms

OWN = Arm("own", {"method": "own"}, "the solver that the entry named before")
PAPER_ARMS = published_arms(PAPER)


def _stock(solver: str, key: str, word: str) -> Arm:
    config = {"method": "stock", "solver": solver, key: word}
    return Arm(f"{solver}-{word}", {**config}, f"OpenFOAM's {solver} with the {word} {key}")


# In order of promise for the diagonally dominant equations of momentum and transport.
ASYMMETRIC_ARMS = [
    _stock("smoothSolver", "smoother", "symGaussSeidel"),
    _stock("PBiCGStab", "preconditioner", "DILU"),
    _stock("smoothSolver", "smoother", "GaussSeidel"),
    _stock("GAMG", "smoother", "GaussSeidel"),
    _stock("PBiCG", "preconditioner", "DILU"),
    _stock("smoothSolver", "smoother", "DILU"),
    _stock("PBiCGStab", "preconditioner", "diagonal"),
    _stock("GAMG", "smoother", "DILU"),
]
SYMMETRIC_ARMS = [*FAST_ARMS, *PAPER_ARMS]
ARMS = {arm.name: arm for arm in [OWN, *SYMMETRIC_ARMS, *ASYMMETRIC_ARMS]}


def describe(name: str) -> str:
    """An arm in plain words, or its name if it is not in the catalogue."""
    return ARMS[name].description if name in ARMS else name


def plugin_table() -> bytes:
    """What the plugin must know with no server: arms by name, first choices and keywords."""
    return msgpack.packb(
        {
            "arms": {name: arm.config for name, arm in ARMS.items()},
            "builtin": {"symmetric": FAST_ARMS[0].name, "asymmetric": OWN.name, "paper": DIC.name},
            "keywords": KEYWORDS,
            "formerKeys": FORMER_KEYS,
        }
    )

"""Every arm that has a name, and the table of them that is compiled into the plugin."""

import msgpack

from .arm import Arm, Config
from .fast_arms import FAST_ARMS
from .keywords import FORMER_KEYS, KEYWORDS
from .published_arms import DIC, PAPER, published_arms

OWN = Arm("own", {"method": "own"}, "the solver that the entry named before")
PAPER_ARMS = published_arms(PAPER)
METHODS = {
    "own": OWN.description,
    "stock": "a stock OpenFOAM solver",
    "foam": "a stock OpenFOAM preconditioner in flexible CG",
    "ict": "threshold incomplete Cholesky",
    "cholesky": "sparse Cholesky",
    "amg": "single-precision algebraic multigrid",
    "boomeramg": "hypre's BoomerAMG",
}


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


def describe(config: Config) -> str:
    """Any arm configuration in plain words."""
    for arm in ARMS.values():
        if arm.config == config:
            return arm.description
    settings = ", ".join(f"{key} {value}" for key, value in config.items() if key != "method")
    method = METHODS.get(str(config.get("method")), "an unknown method")
    return f"{method} ({settings})" if settings else method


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


if __name__ == "__main__":
    for listed in ARMS.values():
        print(f"{listed.name:30}{listed.description}")

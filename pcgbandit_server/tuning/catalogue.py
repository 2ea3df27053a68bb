"""Every arm that has a name, and the table of them that is compiled into the plugin."""

import msgpack

from .arm import Arm, Config
from .fast_arms import FAST_ARMS, FAST_ASYMMETRIC_ARMS
from .keywords import FORMER_KEYS, KEYWORDS
from .published_arms import DIC, PAPER, published_arms
from .stock_counts import stock_counts

OWN = Arm("own", {"method": "own"}, "the solver that the entry named before", stock_counts, True)
PAPER_ARMS = published_arms(PAPER)
# For configurations that have no name. A method need not be listed.
METHODS = {
    "own": OWN.description,
    "stock": "a stock OpenFOAM solver",
    "foam": "a stock OpenFOAM preconditioner in flexible CG",
    "ict": "threshold incomplete Cholesky",
    "cholesky": "sparse Cholesky",
    "amg": "single-precision algebraic multigrid",
    "boomeramg": "hypre's BoomerAMG",
    "sweeps": "vectorised symmetric Gauss-Seidel",
    "bicgstab": "BiCGStab over vectorised symmetric Gauss-Seidel",
}


def _stock(solver: str, key: str, word: str) -> Arm:
    config = {"method": "stock", "solver": solver, key: word}
    description = f"OpenFOAM's {solver} with the {word} {key}"
    bounded = solver == "smoothSolver" and word.endswith("GaussSeidel")
    return Arm(f"{solver}-{word}", {**config}, description, stock_counts, bounded)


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
# By whether the matrix is symmetric. The first of each is the built-in choice.
DEFAULT_ARMS = {True: [*SYMMETRIC_ARMS, OWN], False: [*FAST_ASYMMETRIC_ARMS, OWN, *ASYMMETRIC_ARMS]}
ARMS = {arm.name: arm for arm in [OWN, *DEFAULT_ARMS[True], *DEFAULT_ARMS[False]]}


def describe(config: Config) -> str:
    """Any arm configuration in plain words."""
    for arm in ARMS.values():
        if arm.config == config:
            return arm.description
    settings = ", ".join(f"{key} {value}" for key, value in config.items() if key != "method")
    method = METHODS.get(str(config.get("method")), f"the method {config.get('method')}")
    return f"{method} ({settings})" if settings else method


def plugin_table() -> bytes:
    """What the plugin must know with no server: arms by name, first choices and keywords."""
    return msgpack.packb(
        {
            "arms": {name: arm.config for name, arm in ARMS.items()},
            "builtin": {
                "symmetric": DEFAULT_ARMS[True][0].name,
                "asymmetric": DEFAULT_ARMS[False][0].name,
                "dominant": "bicgstab",
                "elliptic": "amg-bicgstab",
                "paper": DIC.name,
            },
            "keywords": KEYWORDS,
            "formerKeys": FORMER_KEYS,
        }
    )


if __name__ == "__main__":
    for listed in ARMS.values():
        print(f"{listed.name:30}{listed.description}")

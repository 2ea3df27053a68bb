"""From the catalogue's operation counts to the learner's candidates."""

from collections.abc import Sequence

from .arm import Arm, Config
from .learner import Candidate
from .settings import Settings
from .statistics import Statistics


def candidates(
    arms: Sequence[Arm], matrix: Statistics, ranks: int, own: str, settings: Settings
) -> list[Candidate]:
    """`own` names the user's solver, such as `PCG+DIC`, which counts as that stock arm."""
    solver, _, preconditioner = own.partition("+")
    stock: Config = {"method": "stock", "solver": solver, "preconditioner": preconditioner}
    found = {}
    for listed in arms:
        arm = listed._replace(config=stock) if listed.config["method"] == "own" else listed
        counts, family = arm.counts(arm.config, matrix, ranks), arm.family()
        traits = {f"{family} {item}": settings.setting_spread for item in arm.config.items()}
        traits |= {} if counts.direct else {"iterative": settings.hardness_spread}
        history = int(arm.config.get("history", 0))
        found[arm.name] = Candidate(
            arm.name,
            traits=traits | {family: settings.family_spread},
            setup=arm.setup_name(),
            setup_cost=counts.setup,
            warmup=history,
            iteration=counts.iteration,
            per_decade=counts.per_decade * (settings.history_gain if history else 1),
            direct=counts.direct,
            reuse=bool(arm.config["reuse"]) if "reuse" in arm.config else None,
            family=family,
            obstacle=counts.obstacle if arm is listed else "",
            bulky=counts.setup > 0 and matrix.large(ranks),
        )
    return list(found.values())

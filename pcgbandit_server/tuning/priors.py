"""From the catalogue's operation counts to the learner's candidates."""

from collections.abc import Sequence
from math import log1p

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
    configs = [stock if arm.config["method"] == "own" else arm.config for arm in arms]
    found = []
    for listed, config in zip(arms, configs, strict=True):
        arm = listed._replace(config=config)
        counts, family = arm.counts(config, matrix, ranks), arm.family()
        history = int(config.get("history", 0))
        traits = {f"{family} {item}": settings.setting_spread for item in config.items()}
        traits["iterative"] = settings.hardness_spread * (not counts.direct)
        found.append(
            Candidate(
                arm.name,
                cost=settings.fixed_products,
                traits=traits | {family: settings.family_spread},
                setup=arm.setup_name(),
                setup_cost=counts.setup,
                warmup=history,
                iteration=counts.iteration,
                per_decade=counts.per_decade * (settings.history_gain if history else 1),
                direct=counts.direct,
                reuse=bool(config["reuse"]) if "reuse" in config else None,
                family=family,
                obstacle=counts.obstacle if config is listed.config else "",
            )
        )
    return [_with_rate(arm, found, settings) for arm in found]


def _with_rate(arm: Candidate, arms: list[Candidate], settings: Settings) -> Candidate:
    """A trait for how much more slowly than its family it is expected to converge."""
    rates = [log1p(each.per_decade) for each in arms if each.family == arm.family]
    slower = log1p(arm.per_decade) - sum(rates) / len(rates)
    return arm._replace(traits={**arm.traits, f"{arm.family} rate": settings.rate_spread * slower})

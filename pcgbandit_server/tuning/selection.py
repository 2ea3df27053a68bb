"""From an entry's keywords to its arms and the learner that chooses among them."""

from collections.abc import Collection
from typing import Any

from .arm import Arm
from .catalogue import ARMS, DEFAULT_ARMS
from .published_arms import ARM_KEYWORDS, PAPER, published_arms

Controls = dict[str, Any]


def is_published(controls: Controls) -> bool:
    """Whether the entry asks for the published solver's arms instead of the default ones."""
    if "arms" in controls:
        return bool(controls["arms"] == "paper")
    return not ARM_KEYWORDS.isdisjoint(controls) or controls.get("static", -1) >= 0


def plain_algorithm(controls: Controls, symmetric: bool) -> str | None:
    """The algorithm that is to run on raw times, or None for the default learner."""
    if controls.get("randomUniform"):
        return "Uniform"
    if "banditAlgorithm" in controls:
        return str(controls["banditAlgorithm"])
    asked = is_published(controls) or controls.get("static", -1) >= 0
    return "TsallisINF" if "lossEstimator" in controls or (symmetric and asked) else None


def select_arms(
    controls: Controls, symmetric: bool, methods: Collection[str], limit: int, own: str = ""
) -> list[Arm]:
    """The entry's arms that this build has and this kind of matrix allows. Raises ValueError."""
    default = DEFAULT_ARMS[symmetric]
    names = controls.get("arms")
    if isinstance(names, list):
        if unknown := [name for name in names if name not in ARMS]:
            raise ValueError(f"there is no arm named {unknown[0]}")
        arms = [ARMS[name] for name in dict.fromkeys(names)]
        arms = [arm for arm in arms if symmetric or arm in default] or default
    elif not symmetric:
        # Under a loose tolerance, a user who chose a smoother may rely on its keeping bounds.
        arms = [arm for arm in default if arm.bounded or not own.startswith("smoothSolver")]
    elif names == "paper":
        arms = published_arms(PAPER | controls, limit)
    elif is_published(controls):
        arms = published_arms(controls, limit)
    else:
        extra = [] if ARM_KEYWORDS.isdisjoint(controls) else published_arms(controls, limit)
        arms = list({arm.name: arm for arm in default + extra}.values())

    if symmetric and (index := int(controls.get("static", -1))) >= 0:
        if index >= len(arms):
            raise ValueError(f"static {index} is too large: the arms are 0 to {len(arms) - 1}")
        arms = [arms[index]]
    arms = [arm for arm in arms if arm.config["method"] in methods]
    if "gather" not in methods and not isinstance(controls.get("arms"), list):
        arms = [arm for arm in arms if "gather" not in arm.config]
    if not arms:
        raise ValueError("its keywords leave no arm that this build has")
    if len(arms) > limit:
        raise ValueError(f"it has more than {limit} arms")
    return arms

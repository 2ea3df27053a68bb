"""Which streams share a bandit, and under what name."""

import re
from typing import Any

# Keywords that the plugin handles alone, or that only name the bandit.
NOT_IN_SIGNATURE = {"backstop", "dump", "warmStart", "ownSolver", "preconditioner", "arm"}
COLLECTIVE_ENTRIES = ("Yi", "Ii")  # OpenFOAM solves all species, and all rays, under these


def like_fields(field: str, entry: str) -> str:
    """One name for a vector's components, for species, for rays and for numbered fields."""
    named = set(re.findall(r"\w+", entry.replace("Final", "")))
    base, dot, phase = field.partition(".")
    if base in named and not (dot and re.search("[xyz]$", phase) and base == "U"):
        return field
    whole = re.sub("[xyz]{1,2}$" if not dot else "[xyz]$", "", field)
    if whole.partition(".")[0] in named:
        return whole
    for collective in COLLECTIVE_ENTRIES:
        if collective in named:
            return collective + dot + phase
    return re.sub(r"\d[\d_]*$", "*", base) + dot + phase


def bandit_name(stream: dict[str, Any], alone: bool = False) -> str:
    """`p`, `bottomWater/U`, or the name that `preconditioner` gives. `alone` shares nothing."""
    controls = stream["controls"]
    name = controls.get("preconditioner")
    if name in (None, "separate"):
        region = "" if stream["region"] in ("", "region0") else stream["region"] + "/"
        field = stream["field"]
        name = region + (field if name or alone else like_fields(field, stream["entry"]))
    if controls.get("residualContext") and not stream["relTol"]:
        name += " (relTol 0)"
    return str(name)


def signature(stream: dict[str, Any], alone: bool = False) -> str:
    """Equal for streams that share a bandit, in this run and in later ones."""
    controls = sorted(
        item for item in stream["controls"].items() if item[0] not in NOT_IN_SIGNATURE
    )
    return repr((bandit_name(stream, alone), stream["symmetric"], controls))

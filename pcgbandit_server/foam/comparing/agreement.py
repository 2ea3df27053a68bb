"""Judges our last fields by how far two stock solvers lie apart at the same tolerances."""

import math
from collections.abc import Sequence

from pcgbandit_server.foam.comparing import fields
from pcgbandit_server.report.comparison import Agreement, Difference

# The spread is a single sample of what a tolerance leaves open, so allow a few times as much.
SPREAD_FACTOR = 3
# Below this share of a field's variation, no engineering result can change, whatever the spread.
NEGLIGIBLE = 1e-4
# The copies write at least ten digits.
WRITE_PRECISION = 10
# A copy has diverged if a field is this many times larger than in the others, and above 1. Without
# the latter, a field that is rounding noise in every copy could count.
DIVERGED = 1e3


def judged(
    ours: Sequence[fields.Difference], second: Sequence[fields.Difference]
) -> list[Difference]:
    """Both are differences from the own solver's run."""
    spreads = {each.field: _finite(each.relative) for each in second}
    found = []
    for each in ours:
        relative, spread = _finite(each.relative), spreads.get(each.field)
        agreement = Agreement.UNKNOWN
        if relative is not None and spread is not None:
            least = NEGLIGIBLE * each.variation + 10 ** (1 - WRITE_PRECISION)
            within = relative <= max(SPREAD_FACTOR * spread, least)
            agreement = Agreement.WITHIN if within else Agreement.BEYOND
        if all(map(math.isfinite, each.peaks)):
            found.append(Difference(each.field, _finite(each.largest), relative, spread, agreement))
    return found


def divergence(ours: Sequence[fields.Difference], second: Sequence[fields.Difference]) -> str:
    """A sentence on the copy that has diverged although its solver ended normally, if one has."""
    # In a violent start from rest, the stock solvers' peaks lie decades apart too.
    seconds = {each.field: _finite(each.peaks[1]) or 0 for each in second}
    for each in ours:
        names = ("your own solver", "PCGBandit")
        for name, (peak, other) in zip(names, (each.peaks, each.peaks[::-1]), strict=True):
            if peak == math.inf:
                return f"The copy with {name} diverged: {each.field} is not a finite number."
            if peak > max(DIVERGED * max(other, seconds.get(each.field, 0)), 1):
                return (
                    f"The copy with {name} diverged: {each.field} reached {peak:.1e}, "
                    f"against {other:.1e} in the other."
                )
    return ""


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None

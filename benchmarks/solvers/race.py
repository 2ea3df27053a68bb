"""Runs every contender on one meshed case, and sums up the results."""

import argparse
import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.entries import symmetry_of, used_entries
from benchmarks.solvers import rivals
from benchmarks.solvers.rivals import OWN
from benchmarks.solvers.timing import KINDS, Result, time_run
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running.case import Case
from tests.support import trials

OURS, BEST = "PCGBandit", "best stock"
# Within --seconds, a heat lasts this share of the own solvers' run.
HEAT_SHARE = 0.15


@dataclass(frozen=True)
class Variant:
    """PCGBandit with other keys, or in another environment."""

    keys: dict[str, str] = field(default_factory=dict)
    environment: dict[str, str] = field(default_factory=dict)
    symmetric_only: bool = False
    # It is cut off once its symmetric solves have taken this many times ours in the whole window.
    bound: float = math.inf


VARIANTS = {
    OURS: Variant(),
    "BoomerAMG": Variant({"arm": "boomeramg"}, symmetric_only=True, bound=2.2),
    "paper": Variant({"arms": "paper"}, symmetric_only=True, bound=50),
    "AVX2": Variant(environment={"PCGBANDIT_ISA": "avx2"}),
}


@dataclass
class Race:
    foam: Installation
    meshed: Path
    variants: dict[str, Variant]
    results: dict[str, list[Result]] = field(default_factory=dict)
    winners: dict[str, str] = field(default_factory=dict)

    def run(self, options: argparse.Namespace, seconds: float | None) -> None:
        """With `seconds`, the window is the steps that the own solvers make in that time."""
        own = self._record(OWN, self._run_own(seconds))
        if seconds:
            Case(self.meshed).end_after(own.steps)
        allowed = HEAT_SHARE * own.whole if options.seconds else math.inf
        self.winners = rivals.fastest(self.foam, self.meshed, own, options.stock, allowed)
        turn = [OURS, *[BEST] * bool(self.winners), *options.others]
        for name in [*turn, *options.once, *[OWN, *turn] * (options.repeats - 1)]:
            runners: dict[str, Callable[[], Result]] = {OWN: self._run_own, BEST: self._run_best}
            self._record(name, runners[name]() if name in runners else self._run_variant(name))

    def _record(self, name: str, result: Result) -> Result:
        self.results.setdefault(name, []).append(result)
        kinds = ", ".join(f"{kind} {result.seconds(KINDS[kind]):.2f} s" for kind in KINDS)
        ending = f"{result.whole:.1f} s" if result.whole else "not ended"
        counts = f"{result.steps} steps, {result.missed()} missed"
        print(f"  {name:11} {kinds}; run {ending}, {counts}", flush=True)
        return result

    def _run_own(self, seconds: float | None = None) -> Result:
        case = trials.copy(self.meshed, self.meshed.with_name("run"), switch="none")
        if seconds:
            clock = {"writeControl": "clockTime", "writeInterval": str(seconds)}
            Case(case).set_controls({"stopAt": "nextWrite", **clock})
        return time_run(self.foam, case)

    def _run_best(self) -> Result:
        def beaten(so_far: Result, elapsed: float) -> bool:
            behind = not any(so_far.over(own, kind) < rivals.MARGIN for kind in KINDS.values())
            return behind and elapsed > own.whole / 2

        own = self.results[OWN][0]
        case, _ = rivals.stock_copy(
            self.meshed, own, lambda entry: self.winners.get(rivals.group_of(entry.names[0]), OWN)
        )
        return time_run(self.foam, case, beaten=beaten, check=False)

    def _run_variant(self, name: str) -> Result:
        def beaten(so_far: Result, elapsed: float) -> bool:
            ours = self.results[OURS][0].seconds(KINDS["symmetric"])
            return so_far.seconds(KINDS["symmetric"]) > variant.bound * ours

        variant, own = self.variants[name], self.results[OWN][0]
        entries = used_entries(self.meshed, symmetry_of(own.solves))
        keys = [each.key for each in entries if each.symmetric or not variant.symmetric_only]
        folder = self.meshed.with_name("run")
        case = trials.copy(self.meshed, folder, variant.keys, keys, switch="none")
        referee = beaten if variant.bound < math.inf else None
        result = time_run(self.foam, case, variant.environment, referee, check=name == OURS)
        # The audit of an earlier build does not tell the kinds of matrix apart.
        kinds = {(each.region, each.field): each.symmetric for each in own.solves}
        result.solves = [
            each._replace(symmetric=kinds[each.region, each.field]) if each.symmetric < 0 else each
            for each in result.solves
        ]
        return result

    def summary(self) -> dict:
        """Medians in seconds. For each figure, `stock` is the lower of the own and the best."""
        own, typical = self.results[OWN][0], self.results[OURS][0]
        ended = {name: _medians(runs) for name, runs in self.results.items()}
        sides = [ended[name] for name in (OWN, BEST) if ended.get(name)]
        stock = {what: min(side[what] for side in sides) for what in ended[OWN]}
        stock["all"] = stock["symmetric"] + stock["asymmetric"]
        labels = {
            kind: rivals.label(own, self.winners, kind) if stock[kind] < ended[OWN][kind] else OWN
            for kind in ("symmetric", "asymmetric")
        }
        others = {
            name: {
                "steps": runs[0].steps,
                "ended": bool(ended[name]),
                "over ours": {
                    kind: ended[name][kind] / ended[OURS][kind]
                    if ended[name]
                    else runs[0].over(typical, KINDS[kind])
                    for kind in KINDS
                    if ended[OURS][kind]
                    and (kind == "symmetric" or not self.variants[name].symmetric_only)
                },
                "medians": ended[name],
            }
            for name, runs in self.results.items()
            if name not in (OWN, BEST, OURS)
        }
        return {
            "steps": own.steps,
            "own": ended[OWN],
            "stock": stock,
            "ours": ended[OURS],
            "stock solver": labels,
            "winners": self.winners,
            "missed": {name: max(map(Result.missed, self.results[name])) for name in (OWN, OURS)},
            "others": others,
        }


def _medians(runs: list[Result]) -> dict[str, float] | None:
    if not all(each.whole for each in runs):
        return None
    medians = {
        kind: statistics.median(each.seconds(KINDS[kind]) for each in runs) for kind in KINDS
    }
    return medians | {"whole": statistics.median(each.whole for each in runs)}

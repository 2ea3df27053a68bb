"""A comparison and a run's shares as rows and sentences, for the terminal and the page alike."""

from collections.abc import Mapping
from statistics import median
from typing import NamedTuple

from . import speedup
from .comparison import OURS, OWN, SECOND, Agreement, Comparison
from .results import Results, label
from .shares import Shares
from .suite import break_even_step
from .wording import count, duration

LISTED_FIELDS = 12
# Below this share of a run, start-up hardly changes the verdict.
NOTABLE_START_UP = 0.1
# Where two stock solvers differ by more than this share of a field, nearly anything lies within it.
WIDE_SPREAD = 0.3
# A 3D mesh of n cells can be numbered so that neighbours lie about n^(2/3) rows apart. That matters
# only once a rank's fields outgrow the caches.
POOR_NUMBERING, CACHED_CELLS = 3, 20_000


class Table(NamedTuple):
    head: list[str]
    rows: list[list[str]]


def side_name(comparison: Comparison, side: str) -> str:
    return comparison.solvers.get(side) or {OWN: "own solver"}.get(side, side)


def long_name(comparison: Comparison, side: str) -> str:
    role = {OWN: "Your own solver", SECOND: "A second stock solver"}.get(side)
    return f"{role} ({side_name(comparison, side)})" if role else side


def shows_saving(results: Results) -> bool:
    """Not where `compare` found no clear difference, or a copy failed."""
    compared = results.comparison
    return not compared or (speedup.of_solves(compared).clear and not compared.failure)


def times(comparison: Comparison) -> Table:
    names = sorted({each.field for each in comparison.field_seconds})
    solved = ", ".join(names) if 0 < len(names) <= LISTED_FIELDS else "the switched fields"
    rows = []
    for title, key, ratio in (
        (f"Solves of {solved}", "solves", speedup.of_solves(comparison)),
        ("Whole run", "run", speedup.of_run(comparison)),
    ):
        verdict = "" if comparison.failure else str(ratio)
        if not comparison.samples:
            rows.append([title, duration(ratio.own), duration(ratio.ours), verdict])
            continue
        for name, column, judged in ((title, key, False), ("  CPU time", f"{key}_cpu", True)):
            sides = (comparison.samples[side] for side in (OWN, OURS))
            seconds = (median(getattr(each, column) for each in side) for side in sides)
            rows.append([name, *map(duration, seconds), verdict * (judged == comparison.busy)])
    taken = (comparison.steps_taken.get(s, len(comparison.steps[s])) for s in (OWN, OURS))
    rows.append(["Time steps", *(f"{steps:,}" for steps in taken), ""])
    missed = [
        f"{comparison.missed.get(side, 0):,}" + (f" of {total:,}" if total else "")
        for side in (OWN, OURS)
        for total in [comparison.solves.get(side)]
    ]
    rows.append(["Solves that missed their tolerance", *missed, ""])
    return Table(["", side_name(comparison, OWN), OURS, "Speed-up"], rows)


def remarks_on_times(comparison: Comparison) -> list[str]:
    if comparison.failure:
        return []
    remarks = []
    ratio, own, ours = speedup.of_solves(comparison), comparison.steps[OWN], comparison.steps[OURS]
    if ratio.clear and ratio.own > ratio.ours and (step := break_even_step(own, ours)):
        remarks.append(f"Break-even: PCGBandit is ahead from step {step:,}.")
    else:
        remarks.append("Break-even: not reached in this run, which shows no gain in the solves.")
    if comparison.busy:
        remarks.append("The machine was busy, so the speed-ups are those of CPU time.")
    repeats = len(comparison.samples.get(OWN, [None]))
    if repeats > 1:
        return [*remarks, f"Times are the medians of {repeats} runs."]
    return [*remarks, "Each copy ran once, so the ± is assumed. --repeats 3 measures it."]


def share_rows(sides: Mapping[str, Shares]) -> list[tuple[str, str, list[float]]]:
    """Each row's name, its kind, and its seconds on each side."""
    seconds: dict[str, list[float]] = {}
    switched = set()
    for place, shares in enumerate(sides.values()):
        for each in shares.fields:
            name = label(each.region, each.field)
            seconds.setdefault(name, [0.0] * len(sides))[place] += each.seconds
            switched |= {name} if each.switched else set()
    names = sorted(seconds, key=lambda name: -seconds[name][0])
    listed = LISTED_FIELDS + (len(names) == LISTED_FIELDS + 1)  # "1 other field" would save no row.
    rows = [
        (f"Solves of {name}", "switched" if name in switched else "not switched", seconds[name])
        for name in names[:listed]
    ]
    for kind, wanted in (("switched", True), ("not switched", False)):
        if rest := [seconds[n] for n in names[listed:] if (n in switched) == wanted]:
            totals = [sum(column) for column in zip(*rest, strict=True)]
            rows.append((f"Solves of {count(len(rest), 'other field')}", kind, totals))
    loops = [max(each.loop_seconds - each.solve_seconds, 0) for each in sides.values()]
    ends = [max(each.seconds - each.loop_seconds, 0) for each in sides.values()]
    return [*rows, ("The rest of the time steps", "", loops), ("Start-up and end", "", ends)]


def shares_table(sides: Mapping[str, Shares]) -> Table:
    rows = []
    for name, kind, seconds in share_rows(sides):
        wholes = (shares.seconds for shares in sides.values())
        pairs = (
            (duration(part), _share(part, whole))
            for part, whole in zip(seconds, wholes, strict=True)
        )
        rows.append([name, kind, *(cell for pair in pairs for cell in pair)])
    return Table(["Where the time goes", "", *(c for name in sides for c in (name, "Share"))], rows)


def share_sides(results: Results) -> dict[str, Shares]:
    """By column title. The verdict is on the first."""
    if (compared := results.comparison) and compared.shares:
        return {side_name(compared, side): compared.shares[side] for side in (OWN, OURS)}
    return (
        {"Time" if len(results.runs) == 1 else "Last run": results.shares} if results.shares else {}
    )


def _share(part: float, whole: float) -> str:
    share = 100 * part / whole if whole else 0
    return "<1 %" if 0 < share < 0.5 else f"{share:.0f} %"


def _most_gain(solves: float, whole: float) -> str:
    """Amdahl's law: 1 / (1 - the solves' share)."""
    gain = whole / max(whole - solves, 1e-3 * whole) if whole else 1
    return f"{gain:.{2 if gain < 2 else 1 if gain < 10 else 0}f}x"


def share_verdict(sides: Mapping[str, Shares]) -> str:
    first, *others = sides.values()
    solves, whole, loop = first.solve_seconds, first.seconds, first.loop_seconds
    run, further = ("the run with your own solver", "") if others else ("this run", " on it")
    verdict = (
        f"Solves are {_share(solves, whole)} of {run}, so no solver can gain more than "
        f"{_most_gain(solves, whole)}{further}."
    )
    if whole - loop > NOTABLE_START_UP * whole:
        verdict += (
            f" In a long run, where start-up counts for nothing, they would be up to "
            f"{_share(solves, loop)}, which allows {_most_gain(solves, loop)}."
        )
    if others and others[0].seconds < whole - solves:
        verdict += (
            " PCGBandit's run was also quicker outside its solves, by chance or because it keeps "
            "freed memory for the next step."
        )
    return verdict


def numbering_advice(results: Results) -> str:
    for bandit in results.bandits:
        rows, distance = (bandit.statistics.get(key) for key in ("rows", "bandwidth"))
        if not isinstance(rows, int | float) or not isinstance(distance, int | float):
            continue
        cells = rows / max(results.runs[-1].ranks, 1)
        if cells > CACHED_CELLS and distance > POOR_NUMBERING * cells ** (2 / 3):
            return (
                f"The mesh is poorly numbered: neighbouring cells lie about {distance:,.0f} rows "
                "apart. `renumberMesh -overwrite` is likely to speed up the whole run."
            )
    return ""


def differences(comparison: Comparison) -> Table:
    words = {Agreement.WITHIN: "yes", Agreement.BEYOND: "NO", Agreement.UNKNOWN: "-"}
    rows = [
        [
            each.field,
            *(
                "meshes differ" if size is None else f"{size:.1e}"
                for size in (each.largest, each.relative)
            ),
            "-" if each.spread is None else f"{each.spread:.1e}",
            words[each.agreement],
        ]
        for each in comparison.differences
    ]
    ends = " and ".join(dict.fromkeys(comparison.last_times.values()))
    first = f"Field at time {ends}" if ends else "Field"
    return Table([first, "Largest difference", "Relative", "Stock spread", "Within it"], rows)


def beyond_spread(comparison: Comparison) -> list[str]:
    return [each.field for each in comparison.differences if each.agreement == Agreement.BEYOND]


def answer_verdict(comparison: Comparison) -> str:
    if not comparison.differences:
        return "The runs wrote no fields that can be compared."
    pair = "your own and a second stock solver"
    if beyond := beyond_spread(comparison):
        return (
            f"The answer differs: in {', '.join(beyond)}, PCGBandit lies beyond the spread between "
            f"{pair}. Tighten `tolerance` and `relTol`, and compare again before you rely on it."
        )
    unknown = [each.field for each in comparison.differences if each.agreement == Agreement.UNKNOWN]
    if len(unknown) == len(comparison.differences):
        return "There is no spread between two stock solvers to judge the differences by."
    rest = f" {', '.join(unknown)} could not be judged." if unknown else ""
    if wide := [each.field for each in comparison.differences if (each.spread or 0) > WIDE_SPREAD]:
        rest += (
            f" That says little of {', '.join(wide)}, in which those two differ by over "
            f"{100 * WIDE_SPREAD:.0f} % themselves. Compare --from a developed flow."
        )
    return f"The answer is the same: the differences are within the spread between {pair}.{rest}"

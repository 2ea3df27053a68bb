"""Prints the races' summaries as the Markdown tables of docs/benchmarks.md."""

import math
from collections.abc import Iterable, Sequence
from statistics import geometric_mean

from benchmarks.solvers.race import OURS, OWN

TITLES = {"symmetric": "Symmetric", "asymmetric": "Asymmetric", "all": "All solves"}


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (heads, *rows)]
    print("", lines[0], "|---" * len(heads) + "|", *lines[1:], sep="\n")


def gain(summary: dict, what: str) -> float:
    ours = summary["ours"][what]
    return summary["stock"][what] / ours if ours else math.nan


def figure(number: float) -> str:
    return "" if math.isnan(number) else f"{number:.2f}" if number < 2 else f"{number:.1f}"


def mean(numbers: Iterable[float]) -> str:
    present = [each for each in numbers if each > 0]
    return f"**{figure(geometric_mean(present))}**" if present else ""


def show(summaries: dict[str, dict]) -> None:
    show_gains(summaries)
    show_seconds(summaries)
    show_others(summaries)
    for case, summary in summaries.items():
        if (missed := summary["missed"])[OURS]:
            print(f"\n{case}: {missed[OURS]} solves missed their tolerance, and own {missed[OWN]}")


def show_gains(summaries: dict[str, dict]) -> None:
    """The ceiling is the whole run's gain if our solves took no time at all."""
    figures, rows = [*TITLES, "whole"], []
    for case, each in summaries.items():
        ours = each["ours"]
        shares = ", ".join(f"{side['all'] / side['whole']:.0%}" for side in (each["own"], ours))
        ceiling = each["stock"]["whole"] / (ours["whole"] - ours["all"])
        gains = [figure(gain(each, what)) for what in figures]
        rows.append([case, each["steps"], *gains, shares.replace("%", " %"), figure(ceiling)])
    means = [mean(gain(each, what) for each in summaries.values()) for what in figures]
    heads = [*TITLES.values(), "Whole run", "Run spent in solves: own, ours", "Ceiling"]
    table(["Case", "Steps", *heads], [*rows, ["Geometric mean", "", *means, "", ""]])


def show_seconds(summaries: dict[str, dict]) -> None:
    def seconds(each: dict, what: str) -> str:
        digits, sides = 1 if what == "whole" else 2, [each[s] for s in ("own", "stock", "ours")]
        return ", ".join(f"{side[what]:.{digits}f}" for side in sides) if sides[0][what] else ""

    kinds = ("symmetric", "asymmetric")
    rows = (
        [
            case,
            ", ".join(each["stock solver"][kind] for kind in kinds if each["own"][kind]),
            *(seconds(each, what) for what in (*kinds, "whole")),
        ]
        for case, each in summaries.items()
    )
    table(["Case", "Best stock", "Symmetric: own, best, ours", "Asymmetric", "Whole run"], rows)


def show_others(summaries: dict[str, dict]) -> None:
    """Each contender's time over ours. A step in brackets is where it was cut off."""

    def ratio(each: dict, name: str, kind: str) -> float:
        return each["others"].get(name, {}).get("over ours", {}).get(kind, math.nan)

    def cell(each: dict, name: str, kind: str) -> str:
        other = each["others"].get(name, {"ended": True})
        return figure(ratio(each, name, kind)) + ("" if other["ended"] else f" ({other['steps']})")

    others = [pair for each in summaries.values() for pair in each["others"].items()]
    columns = {(name, kind): None for name, other in others for kind in other["over ours"]}
    if columns:
        rows = [[case, *(cell(each, *c) for c in columns)] for case, each in summaries.items()]
        means = [mean(ratio(each, *column) for each in summaries.values()) for column in columns]
        heads = [f"{name}: {TITLES[kind].lower()}" for name, kind in columns]
        table(["Case", *heads], [*rows, ["Geometric mean", *means]])

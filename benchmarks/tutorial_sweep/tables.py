"""Prints the outliers of a sweep, and its summary as the Markdown of docs/safety.md."""

import statistics
import textwrap
from collections import Counter

from benchmarks.tutorial_sweep.ours import Verdict
from benchmarks.tutorial_sweep.stock import USABLE, Cached

RULES = {
    "end": "Did not reach the end",
    "fields": "A last field beyond the yardstick",
    "steps": "Over 5 % more steps",
    "solves": "Over 5 % more solves",
    "bounding": "More `bounding` messages",
    "tolerances": "More missed tolerances",
    "time": "Solves slower by over 5 % plus 0.1 s",
    "warnings": "A warning from PCGBandit",
}


def show_cache(tutorials: list[Cached]) -> None:
    states = [each.state for each in tutorials]
    print("\n| Stock runs | Tutorials |\n|---|---|")
    for verdict, count in Counter(state["verdict"] for state in states).most_common():
        print(f"| {verdict.capitalize()} | {count} |")
    seconds = sum(state["needs"] for state in states if state["verdict"] == USABLE)
    print(f"\nWith their own solvers, the usable ones take {seconds / 60:.1f} minutes of CPU time.")


def describe(verdict: Verdict) -> str:
    lines = [textwrap.indent(f"{rule}: {text}", "    ") for rule, text in verdict.broken.items()]
    head = "OUTLIER" if verdict.broken else "passed "
    times = f"solves {verdict.own_seconds:.2f} -> {verdict.our_seconds:.2f} s"
    return "\n".join([f"{head} {verdict.name} ({times})", *lines])


def show_verdicts(verdicts: list[Verdict]) -> None:
    print("", *(describe(each) for each in verdicts if each.broken), sep="\n")
    groups = [verdicts, [each for each in verdicts if each.steady]]
    rows = {"Tutorials": list(map(len, groups))}
    rows["**Within every rule**"] = [sum(not each.broken for each in group) for group in groups]
    for rule, title in RULES.items():
        rows[title] = [sum(rule in each.broken for each in group) for group in groups]
    print("\n| | All | Steady |\n|---|---|---|")
    print(
        *(f"| {title} | {every} | {steady} |" for title, (every, steady) in rows.items()), sep="\n"
    )
    if ended := [each for each in verdicts if "end" not in each.broken]:
        own = sum(each.own_seconds for each in ended)
        ours = sum(each.our_seconds for each in ended)
        gain = statistics.geometric_mean(each.own_seconds / each.our_seconds for each in ended)
        print(
            f"\nThe solves took {own:.0f} s with the own solvers and {ours:.0f} s with PCGBandit. "
            f"The geometric mean of the gains is {gain:.2f}."
        )
    print(f"This pass cost {sum(each.cpu for each in verdicts) / 60:.1f} minutes of CPU time.")

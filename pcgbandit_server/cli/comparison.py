"""Prints what `pcgbandit compare` measured."""

from rich import box
from rich.console import Console
from rich.table import Table

from pcgbandit_server import report
from pcgbandit_server.foam.comparing.compare import Compared
from pcgbandit_server.foam.comparing.fields import last_time
from pcgbandit_server.report.wording import duration, factor, printable


def print_comparison(result: Compared) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    own, ours = result.own, result.ours
    solved = ", ".join(sorted({printable(each.field) for each in ours.solves}))
    times = _table("", printable(own.label), ours.label, "Speed-up")
    for title, before, after in (
        (f"Solves of {solved}", own.solve_seconds, ours.solve_seconds),
        ("Whole run", own.run_seconds, ours.run_seconds),
    ):
        times.add_row(title, duration(before), duration(after), factor(before / after))
    times.add_row("Time steps", f"{len(own.step_seconds):,}", f"{len(ours.step_seconds):,}")
    times.add_row(
        "Solves that missed their tolerance",
        *(f"{side.missed:,} of {len(side.solves):,}" for side in (own, ours)),
    )
    console.print(times)

    if step := report.break_even_step(own.step_seconds, ours.step_seconds):
        console.print(f"Break-even: PCGBandit is ahead from step {step:,}.")
    else:
        console.print("Break-even: not reached in this run.")

    if not result.differences:
        console.print("The runs wrote no fields that can be compared.")
        return
    ends = " and ".join(dict.fromkeys(str(last_time(side.case)) for side in (own, ours)))
    differences = _table(f"Field at time {ends}", "Largest difference", "Relative, in the 2-norm")
    for field, *sizes in result.differences:
        figures = ("the meshes differ" if size is None else f"{size:.1e}" for size in sizes)
        differences.add_row(printable(field), *figures)
    console.print(differences)


def _table(first: str, *others: str) -> Table:
    table = Table(first, box=box.SIMPLE_HEAD)
    for title in others:
        table.add_column(title, justify="right")
    return table

"""Prints a comparison and a run's shares. Every name goes in as `Text`, so none is markup."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from . import findings
from .comparison import Comparison
from .results import Results
from .wording import printable


def print_failure(comparison: Comparison | None, console: Console) -> None:
    if comparison and comparison.failure:
        _say(console, comparison.failure, "bold red")


def print_comparison(comparison: Comparison, console: Console) -> None:
    for note in comparison.notes:
        _say(console, note)
    _show(console, findings.times(comparison))
    for warning in comparison.warnings:
        _say(console, f"Warning: {warning}", "yellow")
    for remark in findings.remarks_on_times(comparison):
        _say(console, remark)
    if comparison.differences:
        _show(console, findings.differences(comparison))
    if not comparison.failure:
        differs = findings.beyond_spread(comparison)
        _say(console, findings.answer_verdict(comparison), "bold red" if differs else "bold")


def print_findings(results: Results, console: Console) -> None:
    """The comparison if there is one, then the shares with their verdict."""
    if results.comparison:
        console.print()
        print_comparison(results.comparison, console)
    if sides := findings.share_sides(results):
        _show(console, findings.shares_table(sides))
        _say(console, findings.share_verdict(sides), "bold")
    if results.openfoam and (advice := findings.numbering_advice(results)):
        _say(console, advice)


def _say(console: Console, text: str, style: str = "") -> None:
    console.print(Text(printable(text), style), soft_wrap=True)


def _show(console: Console, content: findings.Table) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for place, title in enumerate(content.head):
        table.add_column(
            Text(printable(title)), justify="right" if place else "left", overflow="fold"
        )
    for row in content.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console.print(table)

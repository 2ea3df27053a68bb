"""`pcgbandit inspect` and `pcgbandit suite`: show what runs learned and gained."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from pcgbandit_server import report
from pcgbandit_server.errors import UserError


class Rows(StrEnum):
    arms = "arms"
    solves = "solves"
    distributions = "distributions"


def inspect(
    case: Annotated[Path, typer.Argument(help="The case's folder.")] = Path("."),
    run: Annotated[
        str | None,
        typer.Option(metavar="NUMBER", help="Only this run: its number, or `last`. Default: all."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    rows: Annotated[
        Rows | None, typer.Option(help="What a CSV row is. Implies --csv. Default: arms.")
    ] = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a self-contained page.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw the distributions as .png, .svg or .pdf."),
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Follow a run until it ends.")] = False,
    all_arms: Annotated[bool, typer.Option("--all", help="List every arm in the table.")] = False,
) -> None:
    """Show what a case learned: each bandit's arms, the winner and the time saved."""
    as_csv = as_csv or rows is not None
    if as_json + as_csv + watch > 1:
        raise UserError("--json, --csv and --watch each take over the output. Give one of them.")

    def write_files(results: "report.Results") -> None:
        if html:
            report.write_page(results, html, refresh=watch and not results.ended)
        if plot and (results.bandits or results.ended or not watch):
            report.write_picture(results, plot)

    if watch:
        results = report.watch(case, write_files, run=run)
    else:
        results = report.load(case, run, whole_history=rows is Rows.distributions)
        write_files(results)

    if as_json:
        print(json.dumps(report.to_json(results), indent=2))
    elif as_csv:
        report.write_csv(results, sys.stdout, rows or Rows.arms)
    elif watch or all_arms or not (html or plot):
        report.print_table(results, all_arms=all_arms)
    _announce(html, plot)


def suite(
    folders: Annotated[list[Path], typer.Argument(help="Output folders of `pcgbandit compare`.")],
    html: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write performance profiles and break-even curves."),
    ] = None,
) -> None:
    """Sum up several compared cases: speed-ups and break-even steps."""
    ranked = report.rank_contenders(report.read_timings(folders), cut_off=())
    report.print_suite(ranked)
    if html:
        report.write_suite_page(ranked, html)
    _announce(html)


def _announce(*files: Path | None) -> None:
    for file in filter(None, files):
        print(f"Wrote {file}", file=sys.stderr)

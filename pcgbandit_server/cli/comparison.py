"""Prints what `pcgbandit compare` measured."""

import sys

from rich.console import Console

from pcgbandit_server import report
from pcgbandit_server.foam.comparing.compare import Compared
from pcgbandit_server.foam.running.logs import tail
from pcgbandit_server.report import findings_terminal
from pcgbandit_server.report.wording import printable


def print_compared(result: Compared) -> None:
    console, (comparison, ours) = Console(), result
    findings_terminal.print_failure(comparison, console)
    if not ours.outcome.ok:
        print(f"{ours.outcome.name} failed. {tail(ours.outcome.log)}", file=sys.stderr)
        return
    results = report.load(ours.case.path)
    findings_terminal.print_findings(results, console)
    leaders = ", ".join(f"{bandit.name}: {bandit.leader.name}" for bandit in results.bandits)
    print(f"\nThe leading arms are {printable(leaders)}.")

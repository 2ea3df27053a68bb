"""`pcgbandit enable` and `pcgbandit disable`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pcgbandit_server.cli.options import Fields, field_names

if TYPE_CHECKING:
    from pcgbandit_server.foam.editing.switch import Plan

Case = Annotated[Path, typer.Argument(help="The folder that holds system/.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show a diff and write nothing.")]


def enable(case: Case = Path("."), fields: Fields = None, dry_run: DryRun = False) -> None:
    """Switch a case's linear solvers to PCGBandit."""
    from pcgbandit_server.foam import editing

    plan = editing.enable(case, field_names(fields), dry_run=dry_run, check=True)
    _show(plan, "Was", dry_run, "The case is switched already.")


def disable(case: Case = Path("."), dry_run: DryRun = False) -> None:
    """Restore what enable changed, keeping your own edits."""
    from pcgbandit_server.foam import editing

    _show(editing.disable(case, dry_run), "Back to", dry_run, "There is nothing to restore.")


def _show(plan: "Plan", solver_heading: str, dry_run: bool, unchanged: str) -> None:
    lines = [plan.diff] if plan.diff else []
    if plan.entries:
        rows = [("Region", "Entry", solver_heading, "Fields")]
        rows += [
            (e.region, e.key, e.former, " ".join(e.fields) or "any match") for e in plan.entries
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    verb = "Would change" if dry_run else "Changed"
    lines += [f"{verb} {', '.join(plan.files)}." if plan.files else unchanged, *plan.notes]
    # The diff holds the user's bytes, which need not be valid in any encoding.
    typer.echo("\n".join(lines).encode(errors="surrogateescape"))

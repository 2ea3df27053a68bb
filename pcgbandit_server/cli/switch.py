"""`pcgbandit enable`, `pin` and `disable`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pcgbandit_server.cli.options import Fields, field_names

if TYPE_CHECKING:
    from pcgbandit_server.foam.editing.plan import Plan

Case = Annotated[Path, typer.Argument(help="The folder that holds system/.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show a diff and write nothing.")]
WarmStart = Annotated[
    Path | None, typer.Option(metavar="CASE", help="Start from what that case has learned.")
]
KeepLearning = Annotated[
    bool,
    typer.Option("--keep-learning", help="Keep what is learned in system/, which Allclean spares."),
]
Results = Annotated[
    Path | None,
    typer.Option("--from", metavar="CASE", help="Take the winners of that case, such as a copy."),
]


def enable(
    case: Case = Path("."),
    fields: Fields = None,
    warm_start: WarmStart = None,
    keep_learning: KeepLearning = False,
    dry_run: DryRun = False,
) -> None:
    """Switch a case's linear solvers to PCGBandit."""
    from pcgbandit_server.foam import editing
    from pcgbandit_server.foam.editing import learning

    keys = learning.warm_start_keys(case, warm_start) if warm_start else None
    plan = editing.enable(case, field_names(fields), keys, dry_run, check=True)
    if keep_learning:
        learning.keep_learning(case, plan, dry_run)
    _show(plan, "Was", dry_run, "The case is switched already.")


def pin(case: Case = Path("."), results: Results = None, dry_run: DryRun = False) -> None:
    """Write the winning arms into fvSolution, so that they run with no learning."""
    from pcgbandit_server.foam.editing import pinning

    _show(pinning.pin(case, results, dry_run), "Arm", dry_run, "These are pinned already.")


def disable(case: Case = Path("."), dry_run: DryRun = False) -> None:
    """Restore what enable and pin changed, keeping your own edits."""
    from pcgbandit_server.foam import editing

    plan = editing.disable(case, dry_run, check=True)
    _show(plan, "Back to", dry_run, "There is nothing to restore.")


def _show(plan: "Plan", solver_heading: str, dry_run: bool, unchanged: str) -> None:
    lines = [plan.diff] if plan.diff else []
    if plan.entries:
        rows = [("Region", "Entry", solver_heading, "Fields")]
        rows += [
            (e.region, e.key, e.arm or e.former, " ".join(e.fields) or "any match")
            for e in plan.entries
        ]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    verb = "Would change" if dry_run else "Changed"
    lines += [f"{verb} {', '.join(plan.files)}." if plan.files else unchanged, *plan.notes]
    # The diff holds the user's bytes, which need not be valid in any encoding.
    typer.echo("\n".join(lines).encode(errors="surrogateescape"))

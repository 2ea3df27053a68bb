"""Let a case start from what another run learned, or from its own runs before a cleaning."""

import os
import re
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.files import outside_error
from pcgbandit_server.foam.editing.plan import Plan
from pcgbandit_server.store.files import write_whole

# If this file exists, the plugin keeps a copy of its state there.
KEPT_STATE = "system/PCGBandit.state.msgpack"


def warm_start_keys(case: Path, source: Path) -> dict[str, str]:
    """A relative `source` is written relative to the case, so that the two can move together."""
    from pcgbandit_server.store.state import state_file  # It loads NumPy; `disable` need not wait.

    if source.resolve() == case.resolve():
        raise UserError(
            "A case starts from its own runs already. To keep them through Allclean, give "
            "--keep-learning in place of --warm-start."
        )
    if not state_file(source).is_file():
        inner = [file.parents[2] for file in sorted(source.glob(str(state_file(Path("*")))))]
        raise UserError(
            f"There is no {state_file(source)}. Give --warm-start a case that has run with "
            f"PCGBandit{f', such as {inner[0]}' if inner else ''}. Nothing was written."
        )
    path = os.path.relpath(source.resolve(), case.resolve())
    path = str(source) if source.is_absolute() else path
    if special := re.search(r'["$\\\n]|^[~<]', path):
        raise UserError(
            f"OpenFOAM would not read the {special[0]!r} in {path} as it stands. "
            "Rename that folder. Nothing was written."
        )
    return {"warmStart": f'"{path}"'}


def keep_learning(case: Path, plan: Plan, dry_run: bool) -> None:
    """Make the kept state, from the case's present one if it has run."""
    from pcgbandit_server.store.state import state_file

    kept, state = case / KEPT_STATE, state_file(case)
    if kept.exists():
        return
    if not kept.resolve().is_relative_to(case.resolve()):
        raise outside_error(kept.resolve())
    plan.files.append(KEPT_STATE)
    if not dry_run:
        write_whole(kept, state.read_bytes() if state.is_file() else b"")


def stop_keeping(case: Path, plan: Plan, dry_run: bool) -> None:
    """What was learned is not ours to delete, so only an empty file goes."""
    kept = case / KEPT_STATE
    if kept.is_file() and kept.stat().st_size:
        plan.notes.append(f"{KEPT_STATE} still holds what was learned. Delete it to forget that.")
    elif kept.is_file():
        plan.files.append(KEPT_STATE)
        if not dry_run:
            kept.unlink()

"""Makes a copy of a case that is ready for its solver: edited, meshed and decomposed."""

import math
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from pcgbandit_server.bundled_files import bundled
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import enable, set_entries
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running import parallel, scripts
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.copying import copy_case, require_empty
from pcgbandit_server.foam.running.process import execute
from pcgbandit_server.foam.running.progress import Progress
from pcgbandit_server.foam.running.recipes import Recipe, find_recipe
from pcgbandit_server.foam.running.scalability import require_scalable


def prepare(
    foam: Installation,
    source: str | Path | Recipe,
    folder: Path,
    *,
    end_time: float | None = None,
    steps: int | None = None,
    resolution: float | None = None,
    ranks: int = 1,
    enabled: bool = True,
    keys: Mapping[str, str] | None = None,
    limit: float | None = None,
    progress: Progress | None = None,
) -> Path:
    """Prepare a bundled case, an installed tutorial or a user's case in the empty `folder`.

    Returns the case to solve: `folder`, unless its Allrun starts the solver in a sub-folder.
    `keys` are added to each switched entry, and `limit` is in seconds for each meshing command.
    """
    recipe, progress = find_recipe(foam, source), progress or Progress()
    factor = copy(foam, recipe, folder, end_time, resolution, progress)
    with (
        progress.follow("Meshing", folder) as tick,
        scripts.stand_ins(foam.environment, factor) as ours,
    ):
        case = folder
        if (folder / "Allrun").exists() and not recipe.mesh:
            case = scripts.run_until_solver(folder, ours, limit, tick)
        else:
            if not Case(case).times and (case / "0.orig").is_dir():
                shutil.copytree(case / "0.orig", case / "0")
            for command in recipe.mesh or _usual_steps(case, factor):
                name = Path(command[0]).stem
                if command[0].endswith(".py"):
                    command = [sys.executable, str(bundled("cases") / command[0]), *command[1:]]
                execute(command, case, ours.environment, name=name, limit=limit, tick=tick).check()
    Case(case).set_end(recipe.end_time if end_time is None else end_time, steps)
    if ranks > 1:
        with progress.follow("Decomposing", case):
            parallel.decompose(foam, case, ranks, limit)
    if enabled:
        enable(case, keys=keys)
    return case


def copy(
    foam: Installation,
    recipe: Recipe,
    folder: Path,
    end_time: float | None,
    factor: float | None,
    progress: Progress,
) -> float:
    """Copy and edit the case, and return the factor by which its blockMesh must be scaled."""
    factor = recipe.resolution if factor is None else factor
    if not 0 < factor < math.inf:
        raise UserError(f"--resolution must be a positive number, not {factor:g}.")
    require_empty(folder)
    for source in recipe.sources:
        copy_case(source, folder, end_time)
    for name, text in recipe.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    for name, entries in recipe.edits.items():
        set_entries(folder / name, entries)
    if end_time is not None and Case(folder).exists:
        Case(folder).span_until(end_time)  # Refuse it before the meshing.
    if recipe.note:
        progress.note(recipe.note)
    if factor != 1 and not recipe.bundled:
        require_scalable(foam, folder)
    for case in [each.path for each in Case.all_in(folder)]:
        if step := Case(case).shrink_time_step(factor / recipe.resolution):
            progress.note(f"The fixed time step is now {step:g}, to keep the Courant number.")
    return factor


def _usual_steps(case: Path, factor: float) -> list[list[str]]:
    """What a case without an Allrun needs before its solver."""
    if Case(case).has_mesh and factor == 1:
        return []
    if not any(case.glob("*/**/blockMeshDict")) or (case / "system/snappyHexMeshDict").exists():
        raise UserError(
            "The case has no mesh, and no Allrun that says how to make one. Mesh it first; "
            "if its mesh is only in processor folders, run `reconstructParMesh -constant`."
        )
    return [["blockMesh"]] + [["setFields"]] * (case / "system/setFieldsDict").exists()

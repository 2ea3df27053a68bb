"""The folder that holds the copy of a case, and of whatever it needs from beside it."""

import math
import os
import re
from dataclasses import dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import read_dictionary, set_entries
from pcgbandit_server.foam.editing.dictionary import Dictionary
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running import scripts
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.copying import copy_case, require_empty
from pcgbandit_server.foam.running.neighbours import neighbours
from pcgbandit_server.foam.running.options import Options
from pcgbandit_server.foam.running.recipes import Recipe
from pcgbandit_server.foam.running.scalability import require_scalable
from pcgbandit_server.foam.running.start import Start, choose_start


@dataclass(frozen=True)
class Workspace:
    """`top` is the copy of the folder `original`: `root` itself, unless it has neighbours."""

    root: Path
    top: Path
    original: Path
    start: Start
    factor: float
    """By which blockMesh's cell counts must be scaled."""
    notes: list[str]

    @property
    def script(self) -> Path | None:
        return self.top / self.start.script if self.start.script else None

    def keep_warm_start(self, case: Case) -> None:
        """Make each relative `warmStart` name the folder that it names in the original."""
        home = self.original / os.path.relpath(case.path.resolve(), self.top.resolve())
        for file in case.path.glob("system/**/f[av]Solution*"):
            if file.name.removesuffix(".gz") not in ("fvSolution", "faSolution"):
                continue
            file = file.with_name(file.name.removesuffix(".gz"))
            try:
                solvers = read_dictionary(file).get("solvers")
            except UserError:  # A draft. `enable` reports it if it is not one.
                continue
            for key, entry in solvers.dictionaries() if isinstance(solvers, Dictionary) else ():
                given = re.sub(
                    r"^(<case>|\$FOAM_CASE|\$\{FOAM_CASE\})", ".", entry.text("warmStart")
                )
                if given and given[0] not in "/$~<":
                    set_entries(file, {f"solvers/{key}/warmStart": f'"{(home / given).resolve()}"'})


def make_workspace(
    foam: Installation, recipe: Recipe, root: Path, options: Options, whole: bool = False
) -> Workspace:
    """Copy and edit the case. `whole` is as for `choose_start`."""
    factor = recipe.resolution if options.resolution is None else options.resolution
    if not 0 < factor < math.inf:
        raise UserError(f"--resolution must be a positive number, not {factor:g}.")
    require_empty(root)
    notes = [recipe.note] if recipe.note else []
    if len(recipe.sources) == 1 and not recipe.bundled:
        original = recipe.sources[0].resolve()
        start = choose_start(original, options, whole)
        top = _copy_with_neighbours(original, root, start, notes)
    else:
        original = top = root
        for source in recipe.sources:
            copy_case(source, root)
    for name, text in recipe.files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text, encoding="utf-8")
    for name, entries in recipe.edits.items():
        set_entries(top / name, entries)
    if original == root:
        if options.start or options.script:
            raise UserError(f"{recipe.name} is made afresh, so it takes no --from or --script.")
        scripted = (top / scripts.USUAL).exists() and not recipe.mesh
        start = Start(frozenset(), scripts.USUAL if scripted else None)
    workspace = Workspace(
        root, top, original, start, factor, notes + [start.note] * bool(start.note)
    )

    if start.time is not None:  # Later times were not copied.
        Case(top).set_controls({"startFrom": "latestTime"})
    if options.end_time is not None and Case(top).exists:
        Case(top).span_until(options.end_time)  # Refuse it before the meshing.
    if workspace.script and original != root:
        scripts.require_runnable(workspace.script, original)
    if factor != 1 and not recipe.bundled:
        require_scalable(foam, top, workspace.script)
    for case in Case.all_in(top):
        if step := case.shrink_time_step(factor / recipe.resolution):
            workspace.notes.append(f"The fixed time step is {step:g}, to keep the Courant number.")
    return workspace


def _copy_with_neighbours(original: Path, root: Path, start: Start, notes: list[str]) -> Path:
    script = original / start.script if start.script else None
    beside = neighbours(original, script, root.resolve())
    common = Path(os.path.commonpath([original, *beside]))
    for path in beside:
        copy_case(path, root / path.relative_to(common))
    if beside:
        listed = ", ".join(os.path.relpath(path, original) for path in beside)
        notes.append(f"Copied with the case, which refers to them: {listed}.")
    copy_case(original, top := root / original.relative_to(common), start.left_out)
    return top

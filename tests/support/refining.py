"""A change of regime in a real run."""

import shutil
from pathlib import Path

from pcgbandit_server.foam.editing import set_entries


def replace_at(case: Path, file: str, suffixes: dict[float, str]) -> None:
    """At each of these times, `file` is replaced by its namesake with that suffix."""
    versions = " ".join(f'({time} "<case>/{file}.{suffix}")' for time, suffix in suffixes.items())
    update = f"""{{ update {{ type timeActivatedFileUpdate; libs (utilityFunctionObjects);
        fileToUpdate "<case>/{file}"; timeVsFile ({versions}); }} }}"""
    entries = {"functions": update, "runTimeModifiable": "yes"}
    entries["OptimisationSwitches/fileModificationSkew"] = "0"
    set_entries(case / "system/controlDict", entries)


def refine_from(case: Path, step: int) -> None:
    """Keep a `dynamicRefineFvMesh` as it is until this step, and then refine it at every one."""
    mesh, time_step = case / "constant/dynamicMeshDict", 0.001
    set_entries(mesh, {"maxRefinement": "1"})
    shutil.copy(mesh, mesh.with_suffix(".later"))
    set_entries(mesh, {"refineInterval": "0"})
    set_entries(case / "system/controlDict", {"adjustTimeStep": "no", "deltaT": str(time_step)})
    replace_at(case, "constant/dynamicMeshDict", {(step - 0.5) * time_step: "later"})

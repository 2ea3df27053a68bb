"""Refuses --resolution for a case in which more than blockMesh's counts would have to change."""

import gzip
import re
from pathlib import Path

from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.process import execute
from pcgbandit_server.foam.running.resolution import refuse
from pcgbandit_server.foam.running.scripts import text_of

_OTHER_MESHERS = re.compile(
    r"^[^#\n]*\b(?!chemkin)(\w+ToFoam|(extrude|foamy|PDRblock|cartesian)\w*Mesh)\b",
    re.MULTILINE,
)
_BY_NUMBER = re.compile(r"\blabelTo(Cell|Face|Point)\b")
_BLOCK_MESH = re.compile(r"^[^#\n]*\bblockMesh\b", re.MULTILINE)
_BY_CELL = re.compile(rb"\bnonuniform\s+List<\w+>\s*[1-9]")
_LATER_STEPS = ("snappyHexMesh", "extrudeMesh", "topoSet", "createPatch", "createBaffles")


def require_scalable(foam: Installation, copy: Path, runs: Path | None) -> None:
    """`runs` is the script that will make the mesh, if there is one."""
    scripted, script = bool(runs), text_of(runs) if runs else ""
    if not (_BLOCK_MESH.search(script) if scripted else any(copy.glob("*/**/blockMeshDict"))):
        raise refuse("the case does not make its mesh with blockMesh")
    if other := _OTHER_MESHERS.search(script):
        raise refuse(f"{other[1]} also makes cells")
    for file in copy.rglob("system/**/*Dict*"):
        if file.is_file() and _BY_NUMBER.search(file.read_text(errors="replace")):
            raise refuse(f"{file.relative_to(copy)} picks parts of the mesh by their numbers")
    restored = scripted and (copy / "0.orig").is_dir()
    for folder in [copy / "0.orig"] if restored else Case(copy).times:
        for file in filter(Path.is_file, folder.iterdir()):
            replaced = scripted and file.with_name(file.name + ".orig").exists()
            if not replaced and _BY_CELL.search(_read(file)):
                raise refuse(f"{file.relative_to(copy)} has a value for each old cell")
    if not scripted:
        _require_plain_block_mesh(foam, copy)


def _require_plain_block_mesh(foam: Installation, case: Path) -> None:
    """Only a script could say how to repeat what was done to the mesh after blockMesh."""
    for name in _LATER_STEPS:
        if (case / f"system/{name}Dict").exists():
            raise refuse(f"no Allrun says how {name} takes part in the meshing")
    if given := _points(case):
        execute(["blockMesh"], case, foam.environment).check().log.unlink()
        if _points(case) != given:
            raise refuse("the case's mesh is not the one that blockMesh makes")


def _points(case: Path) -> list[bytes]:
    files = (*case.glob("constant/polyMesh/points"), *case.glob("constant/polyMesh/points.gz"))
    return [_read(file).partition(b"}")[2] for file in files]  # Without the header.


def _read(file: Path) -> bytes:
    return gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()

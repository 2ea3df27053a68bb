"""Scales the cell counts of a blockMeshDict, for every block or not at all.

A case's script may write the dictionary just before it uses it, so this is done at the gate.
"""

import gzip
import math
import os
import re
import subprocess
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.running.gate import VARIABLE, Program, without_option

Counts = tuple[int, ...]

MAX_CELLS = 2**31 - 1
SCALED = "system/blockMeshDict.scaled"
HEADER = "FoamFile { version 2.0; format ascii; class dictionary; object blockMeshDict; }"
_BLOCK = re.compile(r"(\bhex\s*\([^()]*\)[^()]*)\(\s*(\d+)\s+(\d+)\s+(\d+)\s*\)")


def refuse(reason: str) -> UserError:
    return UserError(
        f"--resolution cannot be applied in full: {reason}. "
        "Refine the mesh in the case itself, and leave the option out."
    )


def scale_blocks(blocks: str, factor: float) -> tuple[str, int]:
    """Scale the text of a `blocks` list, and count its cells. A 2D or 1D mesh stays so."""
    counts = [tuple(map(int, match.groups()[1:])) for match in _BLOCK.finditer(blocks)]
    if not counts or len(counts) != len(re.findall(r"\bhex\s*\(", blocks)):
        raise refuse("the cell counts of some blocks are not whole numbers")
    scaled = [
        tuple(n if axis in thin else math.floor(n * factor + 0.5) for axis, n in enumerate(block))
        for block, thin in zip(counts, _thin_axes(counts), strict=True)
    ]
    cells = sum(map(math.prod, scaled))
    if not all(map(all, scaled)):
        raise refuse(f"at {factor:g}, a block would have no cells")
    if cells > MAX_CELLS:
        raise refuse(f"at {factor:g}, the mesh would have {cells:.2g} cells")
    texts = (f"({' '.join(map(str, block))})" for block in scaled)
    return _BLOCK.sub(lambda match: match[1] + next(texts), blocks), cells


def _thin_axes(counts: list[Counts]) -> list[set[int]]:
    """For each block, the axes along which the whole mesh is one cell thick."""
    ones = [{axis for axis, n in enumerate(block) if n == 1} for block in counts]
    thin, common = min(map(len, ones)), set.intersection(*ones)
    if len(common) == thin:
        return [common] * len(ones)
    if any(len(axes) > thin for axes in ones):
        raise refuse("it is unclear along which axis of each block the mesh is one cell thick")
    return ones


class Scaler:
    """Gives each blockMesh a scaled copy of its dictionary, and checks the number of cells."""

    def __init__(self, factor: float) -> None:
        self.factor = factor
        self._cells = 0

    def begin(self, program: Program) -> list[str] | None:
        if self.factor == 1 or program.option("-dict") == SCALED:
            return None
        original, scaled = _dictionary(program), program.case.path / SCALED
        query = ["foamDictionary", "-precision", "17", "-entry", "blocks", "-value"]
        listed = subprocess.run(
            [*query, os.path.relpath(original, program.folder)],
            cwd=program.folder,
            env={key: value for key, value in program.environment.items() if key != VARIABLE},
            capture_output=True,
            errors="replace",
        )
        if listed.returncode:
            raise refuse(f"foamDictionary cannot read {original}: {listed.stderr.strip()}")
        blocks, self._cells = scale_blocks(listed.stdout[listed.stdout.find("(") :], self.factor)
        include = f'#include "{os.path.relpath(original, scaled.parent)}"'
        scaled.write_text(f"{HEADER}\n{include}\nblocks {' '.join(blocks.split())};\n")
        return [program.executable, *without_option(program.arguments, "-dict"), "-dict", SCALED]

    def end(self, program: Program) -> None:
        if program.option("-dict") != SCALED:
            return
        case = program.case.path
        for owner in (case / "constant" / program.option("-region")).glob("polyMesh/owner*"):
            with (gzip.open if owner.suffix == ".gz" else open)(owner, "rb") as stream:
                right = re.search(rb"nCells: *%d\b" % self._cells, stream.read(4096))
            # An older mesh is left if blockMesh failed, which its log tells better.
            if not right and owner.stat().st_mtime_ns >= (case / SCALED).stat().st_mtime_ns:
                raise refuse(f"blockMesh did not make the {self._cells} cells that were asked for")

    def require_used(self) -> None:
        if self.factor != 1 and not self._cells:
            raise refuse("the case's script never ran blockMesh")


def _dictionary(program: Program) -> Path:
    case, region, given = program.case.path, program.option("-region"), program.option("-dict")
    places = (f"system/{region}", f"constant/{region}/polyMesh")
    candidates = [case / place / "blockMeshDict" for place in places]
    if given:
        candidates = [
            program.folder / given,
            case / given,
            program.folder / given / "blockMeshDict",
        ]
    if original := next((file for file in candidates if file.is_file()), None):
        return original
    raise refuse(f"there is no {candidates[0]}")

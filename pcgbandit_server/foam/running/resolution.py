"""Scales the cell counts of a blockMeshDict, for every block or not at all.

A case's scripts may write the dictionary just before they use it, so this module stands in for
blockMesh itself: `python -m` it with the factor, the real blockMesh and blockMesh's arguments.
"""

import argparse
import math
import os
import re
import subprocess
import sys
from pathlib import Path

from pcgbandit_server.errors import UserError

Counts = tuple[int, ...]

MAX_CELLS = 2**31 - 1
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


def block_mesh(factor: float, real: str, arguments: list[str]) -> int:
    """Run blockMesh on a scaled copy of its dictionary, and check the number of cells."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for option in ("-case", "-region", "-dict"):
        parser.add_argument(option, default="")
    given, rest = parser.parse_known_args(arguments)
    case = Path(given.case)
    places = (f"system/{given.region}", f"constant/{given.region}/polyMesh")
    candidates = [case / place / "blockMeshDict" for place in places]
    if given.dict:
        candidates = [Path(given.dict), case / given.dict, Path(given.dict, "blockMeshDict")]
    original = next((file for file in candidates if file.is_file()), None)
    if original is None:
        raise refuse(f"there is no {candidates[0]}")
    query = ["foamDictionary", "-precision", "17", "-entry", "blocks", "-value", str(original)]
    listed = subprocess.run(query, stdout=subprocess.PIPE, errors="replace")
    if listed.returncode:
        return listed.returncode
    blocks, cells = scale_blocks(listed.stdout[listed.stdout.find("(") :], factor)
    scaled = original.with_name(original.name + ".scaled")
    scaled.write_bytes(original.read_bytes() + f"\nblocks {' '.join(blocks.split())};\n".encode())
    for option, value in (("-case", given.case), ("-region", given.region)):
        rest += [option, value] if value else []
    command = [real, *rest, "-dict", os.path.relpath(scaled, case)]
    meshed = subprocess.run(command, stdout=subprocess.PIPE, errors="replace")
    print(meshed.stdout, end="")
    if not meshed.returncode and not re.search(rf"nCells: {cells}\b", meshed.stdout):
        raise refuse(f"blockMesh did not make the {cells} cells that were asked for")
    return meshed.returncode


if __name__ == "__main__":
    try:
        sys.exit(block_mesh(float(sys.argv[1]), sys.argv[2], sys.argv[3:]))
    except UserError as error:
        sys.exit(str(error))

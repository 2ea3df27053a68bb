"""Matrices and message counts from real runs of OpenFOAM, on more ranks than there are cores."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import msgpack
import numpy as np

from benchmarks.scaling.tiles import PARTS, Tile, closed
from pcgbandit_server.foam.editing import enable
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running import parallel
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.sparse.dumps import read_systems
from pcgbandit_server.store.runs import store_folder
from tests.support.yielding import preload

CASE = "windAroundBuildings"
TILE_RESOLUTION = 0.72  # for about 10,000 cells in each of eight parts
STEPS = 2  # of one pressure solve each


@dataclass(frozen=True)
class Counted:
    """One solve. Messages and bytes are sent, by each rank."""

    iterations: int
    reductions: int  # with any broadcasts
    messages: np.ndarray
    bytes: np.ndarray


def decomposed(foam: Installation, meshes: Path, resolution: float, ranks: int, to: Path) -> Path:
    meshed = meshes / f"{CASE}-{resolution:g}"
    if not meshed.exists():
        prepare(foam, CASE, meshed, resolution=resolution, enabled=False)
    shutil.copytree(meshed, to, symlinks=True)
    Case(to).set_controls({"writeFormat": "ascii", "stopAt": "endTime", "endTime": str(STEPS)})
    parallel.decompose(foam, to, ranks)
    return to


def count_messages(foam: Installation, case: Path) -> list[Counted]:
    """Runs the case, and returns its pressure solves."""
    counter = case / "count_messages.so"
    command = [foam.toolchain.compiler, *foam.toolchain.cxxflags, "-shared", "-fPIC", "-O2"]
    source = Path(__file__).with_name("count_messages.cpp")
    subprocess.run([*command, source, "-ldl", "-lmpi", "-o", counter], check=True)
    preloaded = f"LD_PRELOAD={counter}:{preload(foam)['LD_PRELOAD']}"
    log = solve(foam, case, command=["env", preloaded, Case(case).application]).log.read_text()
    scalars = re.findall(r"Solving for (?!U)(\w+),.* No Iterations (\d+)", log)
    files = [case / f"messages.{rank}" for rank in range(Case(case).ranks)]
    counts = np.array([np.loadtxt(file) for file in files]).transpose(1, 2, 0)
    for file in files:
        file.unlink()
    return [
        Counted(int(iterations), int(max(collectives)), *sent)
        for (name, iterations), (collectives, *sent) in zip(scalars, counts, strict=True)
        if name == "p"
    ]


def dumped_tiles(foam: Installation, case: Path) -> list[Tile]:
    """Runs the case, and returns its pressure systems with the reductions that they asked for."""
    enable(case, ["p"], {"arm": "amg", "dump": str(STEPS)})
    solve(foam, case, preload(foam))
    files = (store_folder(case) / "systems").glob("*.p.0.*.msgpack")
    firsts = sorted(msgpack.unpackb(file.read_bytes())["offset"] for file in files)
    return [
        Tile(s.matrix, np.r_[firsts, len(s.rhs)], s.rel_tol, rhs=s.rhs, guess=s.guess)
        for s in read_systems(case, "p")
    ]


def snappy_tile(foam: Installation, meshes: Path, folder: Path) -> Tile:
    """The couplings of the second step's pressure matrix, in the parts that Scotch gives."""
    case = decomposed(foam, meshes, TILE_RESOLUTION, PARTS, folder)
    tile = dumped_tiles(foam, case)[-1]
    centres, rows = [], []
    for rank, first in enumerate(tile.cuts[:-1]):
        points, faces, owner = (
            _items(case / f"processor{rank}/constant/polyMesh" / name)
            for name in ("points", "faces", "owner")
        )
        corners = np.array(points, float)
        centres += [corners[np.array(face, int)].mean(axis=0) for face in faces]
        rows += [first + int(row) for (row,) in owner]
    sides = [
        np.array(rows)[
            np.isclose(coordinate, end(coordinate), rtol=0, atol=1e-3 * np.ptp(coordinate))
        ]
        for coordinate in np.transpose(centres)
        for end in (np.min, np.max)
    ]
    return Tile(closed(tile.matrix), tile.cuts, sides=sides)


def _items(file: Path) -> list[list[str]]:
    """The numbers in each item of a long list, in ASCII."""
    body = file.read_text().split("\n(\n", 1)[1].rsplit("\n)", 1)[0]
    return [
        (inner or alone).split()
        for inner, alone in re.findall(r"\d*\((.*?)\)|(\d+)\n", body + "\n", re.S)
    ]

"""Reads the fields that a run wrote last, and measures how two runs differ.

foamlib cannot read collated files, which large cases use, so the reader is our own.
"""

import gzip
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcgbandit_server.foam.running.case import Case, time_folders

COMPONENTS = {b"scalar": 1, b"sphericalTensor": 1, b"vector": 3, b"symmTensor": 6, b"tensor": 9}
HEADER_BYTES = 4096
_CLASS = re.compile(rb"\bclass\s+(vol|area)\w+Field\s*;")
_VALUES = re.compile(
    rb"^internalField\s+(?:uniform|nonuniform\s+(?:List<(\w+)>\s*)?(\d+))\s*", re.M
)
_BLOCK = re.compile(rb"// Processor\d+\s+(\d+)\s*\(", re.IGNORECASE)


class Difference(NamedTuple):
    """Over the cells of one field. `largest` and `relative` are None if the meshes differ."""

    field: str
    largest: float | None
    relative: float | None
    """The 2-norm of the difference, over the larger 2-norm of the two."""
    variation: float
    """The 2-norm of the first field less its mean, on the same scale."""
    peaks: tuple[float, float]
    """The largest magnitude in each. Infinite if some value is not a number."""


def read_field(file: Path) -> np.ndarray | None:
    """A row for each cell, or a single row if the field is uniform. None for any other file."""
    parts = _read_parts(file)
    return np.concatenate([part for part in parts if len(part)] or parts) if parts else None


def _read_parts(file: Path) -> list[np.ndarray]:
    """One array for each rank whose cells the file holds."""
    with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as stream:
        header = stream.read(HEADER_BYTES)
        if not _CLASS.search(header):
            return []
        content = header + stream.read()
    collated = b"decomposedBlockData" in header
    # A collated file is binary itself, and its first block has the header of the data.
    form = re.findall(rb"\bformat\s+(\w+)", header)[-1:]
    kind = ("f4" if b"scalar=32" in header else "f8") if form == [b"binary"] else None
    parts = [_values(block, kind) for block in (_blocks(content) if collated else [content])]
    return [part for part in parts if part is not None]


def _blocks(content: bytes) -> Iterator[bytes]:
    end = 0
    while found := _BLOCK.search(content, end):
        end = found.end() + int(found[1])
        yield content[found.end() : end]


def _values(content: bytes, binary: str | None) -> np.ndarray | None:
    if not (found := _VALUES.search(content)):
        return None
    start, rows = found.end(), int(found[2] or 1)
    if not rows:
        return np.empty((0, COMPONENTS.get(found[1], 1)))
    if found[1] and binary:
        values = np.frombuffer(content, binary, rows * COMPONENTS[found[1]], start + 1)
    else:
        words = content[start : content.index(b";", start)].translate(None, b"()").split()
        values = np.array(words, dtype=float)
    return values.reshape(rows, -1).astype(float)


def differences(first: Path, second: Path) -> list[Difference]:
    """For each field in the last time of both cases, which must be decomposed alike."""
    one, other = _last_files(Case(first)), _last_files(Case(second))
    found = []
    for name in sorted(one.keys() & other.keys()):
        a, b = (
            [part for file in side[name] for part in _read_parts(file)] for side in (one, other)
        )
        if a and b:
            with np.errstate(all="ignore"):
                found.append(_difference(name, a, b))
    return found


def _difference(name: str, first: list[np.ndarray], second: list[np.ndarray]) -> Difference:
    peak, other = (
        max(
            float(np.nan_to_num(np.abs(part).max(initial=0), nan=np.inf, posinf=np.inf))
            for part in side
        )
        for side in (first, second)
    )
    try:
        pairs = [np.broadcast_arrays(*pair) for pair in zip(first, second, strict=True)]
        scale = max(peak, other) or 1  # Keeps the squares of a diverged field finite.
        a, b = (
            np.concatenate([p for p in side if len(p)]) / scale for side in zip(*pairs, strict=True)
        )
    except ValueError:
        return Difference(name, None, None, 0, (peak, other))
    size = max(np.linalg.norm(a), np.linalg.norm(b)) or 1
    relative, variation = (float(np.linalg.norm(a - each) / size) for each in (b, a.mean(axis=0)))
    return Difference(name, scale * float(np.abs(a - b).max()), relative, variation, (peak, other))


def _last_files(case: Case) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for part in case.parts:
        for folder in time_folders(part)[-1:]:
            for file in (*folder.glob("*"), *folder.glob("*/*")):
                if file.is_file():
                    name = str(file.relative_to(folder)).removesuffix(".gz")
                    files.setdefault(name, []).append(file)
    return files

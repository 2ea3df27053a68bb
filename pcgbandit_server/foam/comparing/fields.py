"""Reads the fields that a run wrote last, and measures how two runs differ."""

import gzip
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcgbandit_server.foam.running.case import Case, time_folders

COMPONENTS = {b"scalar": 1, b"sphericalTensor": 1, b"vector": 3, b"symmTensor": 6, b"tensor": 9}
_CLASS = re.compile(rb"\bclass\s+(vol|area)\w+Field\s*;")
_VALUES = re.compile(rb"^internalField\s+(?:uniform|nonuniform\s+List<(\w+)>\s*(\d+))\s*", re.M)


class Difference(NamedTuple):
    """Over the cells of one field. Both figures are None if the meshes differ."""

    field: str
    largest: float | None
    relative: float | None  # The 2-norm of the difference, over the larger 2-norm of the two.


def last_time(case: Path) -> str | None:
    folders = Case(case).times
    return folders[-1].name if folders else None


def read_field(file: Path) -> np.ndarray | None:
    """A row for each cell, or a single row if the field is uniform. None for any other file."""
    with (gzip.open if file.suffix == ".gz" else open)(file, "rb") as stream:
        header = stream.read(4096)
        if not _CLASS.search(header):
            return None
        content = header + stream.read()
    if not (found := _VALUES.search(content)):
        return None
    start, rows = found.end(), int(found[2] or 1)
    if not rows:
        return np.empty((0, COMPONENTS[found[1]]))
    if found[1] and re.search(rb"\bformat\s+binary", header):
        kind = "f4" if b"scalar=32" in header else "f8"
        values = np.frombuffer(content, kind, rows * COMPONENTS[found[1]], start + 1)
    else:
        words = content[start : content.index(b";", start)].translate(None, b"()").split()
        values = np.array(words, dtype=float)
    return values.reshape(rows, -1).astype(float)


def differences(first: Path, second: Path) -> list[Difference]:
    """For each field in the last time of both cases, which must be decomposed alike."""
    one, other = _last_files(first), _last_files(second)
    found = []
    for name in sorted(one.keys() & other.keys()):
        pairs = zip(map(read_field, one[name]), map(read_field, other[name]), strict=False)
        parts = [(a, b) for a, b in pairs if a is not None and b is not None]
        if not parts:
            continue
        try:
            flat = [[each.ravel() for each in np.broadcast_arrays(*part)] for part in parts]
        except ValueError:
            found.append(Difference(name, None, None))
            continue
        a, b = (np.concatenate(side) for side in zip(*flat, strict=True))
        size = max(np.linalg.norm(a), np.linalg.norm(b))
        relative = float(np.linalg.norm(a - b) / size) if size else 0.0
        found.append(Difference(name, float(np.abs(a - b).max(initial=0)), relative))
    return found


def _last_files(case: Path) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    for part in Case(case).processors or [case]:
        for folder in time_folders(part)[-1:]:
            for file in (*folder.glob("*"), *folder.glob("*/*")):
                if file.is_file():
                    name = str(file.relative_to(folder)).removesuffix(".gz")
                    files.setdefault(name, []).append(file)
    return files

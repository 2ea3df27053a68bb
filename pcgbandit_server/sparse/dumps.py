"""The linear systems that the plugin's `dump` keyword writes, as docs/formats.md specifies."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgpack
import numpy as np
import scipy.sparse as sp

from pcgbandit_server.errors import UserError
from pcgbandit_server.store.files import check_format
from pcgbandit_server.store.runs import store_folder


@dataclass(frozen=True)
class DumpedSystem:
    """`A, b, x0 = system` unpacks it. Rows are in the order of the ranks."""

    matrix: sp.csr_array
    rhs: np.ndarray
    guess: np.ndarray
    region: str
    field: str
    component: int
    number: int
    time: float
    tolerance: float
    rel_tol: float

    def __iter__(self) -> Iterator[Any]:
        return iter((self.matrix, self.rhs, self.guess))


def read_systems(
    case: str | os.PathLike[str], field: str | None = None, region: str | None = None
) -> Iterator[DumpedSystem]:
    """A case's dumped systems, one at a time: by region and field, in the order of solving."""
    folder = store_folder(case) / "systems"
    parts: dict[tuple[str, int], dict[int, Path]] = defaultdict(dict)
    for path in folder.glob("*.*.*.*.msgpack"):
        name, number, rank = path.stem.rsplit(".", 2)  # A field's name may hold dots
        if number.isdecimal() and rank.isdecimal():
            parts[name, int(number)][int(rank)] = path
    if not parts:
        raise UserError(f"{folder} holds no systems. Add `dump 10;` to a PCGBandit entry, and run.")
    chosen = [
        (name, number)
        for name, number in sorted(parts)
        if region in (None, name.partition(".")[0]) and field in (None, name.partition(".")[2])
    ]
    if not chosen:
        names = ", ".join(sorted({name for name, _ in parts}))
        raise UserError(f"{folder} has no such region and field. It has {names}.")
    return (_read_system(parts[key]) for key in chosen)


def _read_system(paths: dict[int, Path]) -> DumpedSystem:
    path = paths[min(paths)]
    try:
        # Rank 0 tells how many parts there are: an earlier run on more ranks may have left others.
        parts = [_read_part(path)]
        for rank in range(1, parts[0]["ranks"]):
            parts.append(_read_part(path := paths[rank]))
        offset = 0
        for rank, part in enumerate(parts):
            if (part["rank"], part["offset"], part["time"]) != (rank, offset, parts[0]["time"]):
                raise ValueError("its ranks' parts do not belong together")
            offset += len(part["diagonal"]) // 8
        matrix = sp.csr_array(sp.vstack([_rows(part, offset) for part in parts]))
        rhs, guess = (
            np.concatenate([np.frombuffer(part[key], "<f8") for part in parts])
            for key in ("source", "guess")
        )
        if not len(rhs) == len(guess) == offset:
            raise ValueError("its vectors differ in length")
        keys = ("region", "field", "component", "number", "time", "tolerance", "relTol")
        return DumpedSystem(matrix, rhs, guess, *(parts[0][key] for key in keys))
    except (OSError, ValueError, KeyError, TypeError, msgpack.UnpackException) as error:
        raise UserError(
            f"The system of {path} is damaged or lacks a rank's part ({error!r}). "
            "Remove its files, or dump it again."
        ) from error


def _read_part(path: Path) -> dict[str, Any]:
    part = msgpack.unpackb(path.read_bytes())
    check_format(part["format"], path)
    return part


def _rows(part: dict[str, Any], total: int) -> sp.coo_array:
    """One rank's rows, with global columns."""

    def array(key: str, kind: str) -> np.ndarray:
        return np.frombuffer(part[key], "<" + kind)

    diagonal, upper = array("diagonal", "f8"), array("upper", "f8")
    lower = array("lower", "f8") if part["lower"] else upper
    local, owner, neighbour = (
        np.arange(len(diagonal)),
        array("owner", "i4"),
        array("neighbour", "i4"),
    )
    rows = np.concatenate([local, owner, neighbour, array("couplingRow", "i4")])
    columns = np.concatenate([local, neighbour, owner]) + part["offset"]
    columns = np.concatenate([columns, array("couplingColumn", "i8")])
    values = np.concatenate([diagonal, upper, lower, array("couplingValue", "f8")])
    index = np.int32 if max(total, len(values)) < 2**31 else np.int64
    return sp.coo_array((values, (rows.astype(index), columns.astype(index))), (len(local), total))

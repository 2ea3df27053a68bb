"""The runs stored with a case, as docs/formats.md specifies them.

The plugin writes this format from C++. `RunWriter` writes the same from Python.
"""

import io
import itertools
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import msgpack
import numpy as np

from pcgbandit_server.errors import UserError
from pcgbandit_server.store.files import check_format, damaged, write_whole
from pcgbandit_server.store.records import DTYPE, HEADER, MAGIC, OFFSETS, Status
from pcgbandit_server.store.records import VERSION as FORMAT

MEASURES = ("solves", "unfinished", "iterations", "setup", "seconds", "overhead")
SOLVE = np.dtype(DTYPE)
SUMS = np.dtype([(name, "<f8") for name in ("stream", "arm", *MEASURES)])
SOLVES_FILE = "solves.bin"
EVENTS_FILE = "events.msgpack"
LATEST_FILE = "latest.msgpack"
_LARGEST_EVENT = 64 << 20
_CHUNK = 1 << 16  # records: 4 MB


@dataclass(frozen=True)
class Run:
    """All that one job stored. Its stream and arm ids mean nothing in another run."""

    folder: Path
    header: dict[str, Any]
    events: list[dict[str, Any]]
    solves: np.ndarray

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def ended(self) -> bool:
        """False for a job that is still running, and for one that was killed."""
        return bool(self.events and self.events[-1].get("end"))


def store_folder(case: str | os.PathLike[str]) -> Path:
    return Path(case) / "postProcessing" / "PCGBandit"


def run_folders(store: Path) -> dict[int, Path]:
    """The runs in a store by number, oldest first."""
    matches = ((re.fullmatch(r"run-([0-9]+)", path.name), path) for path in store.glob("run-*"))
    return dict(sorted((int(match[1]), path) for match, path in matches if match and path.is_dir()))


def read_runs(case: str | os.PathLike[str]) -> list[Run]:
    return [read_run(folder) for folder in run_folders(store_folder(case)).values()]


def read_run(folder: Path) -> Run:
    reader = RunReader(folder)
    header, *events = list(reader.events()) or [{}]
    chunks = [records for _, records in reader.chunks()]
    return Run(folder, header, events, np.concatenate([np.empty(0, SOLVE), *chunks]))


class RunReader:
    """Reads a run in pieces. A file that is missing or ends in part of an item is no error.

    It keeps to the records that were there at first: a running job has declared their ids.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.latest = next(self._maps(LATEST_FILE), {})
        self.left_out = self._checked_sums(self.latest.get("sums", b""))
        with self._open(SOLVES_FILE) as file:
            header = file.read(HEADER.size)
            self.stored = max(file.seek(0, os.SEEK_END) - HEADER.size, 0) // SOLVE.itemsize
        if len(header) == HEADER.size:
            magic, version, size = HEADER.unpack(header)
            if magic != MAGIC:
                raise self.damaged(f"{SOLVES_FILE} does not start with {MAGIC.decode()}")
            check_format(version, folder, FORMAT)
            if size != SOLVE.itemsize:
                raise self.damaged(f"its records have {size} bytes instead of {SOLVE.itemsize}")

    def damaged(self, cause: str) -> UserError:
        return damaged(self.folder, cause)

    def events(self) -> Iterator[dict[str, Any]]:
        """The first is the header."""
        return self._maps(EVENTS_FILE)

    def chunks(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The stored records with their numbers, a few MB at a time."""
        with self._open(SOLVES_FILE) as file:
            file.seek(HEADER.size)
            for start in range(0, self.stored, _CHUNK):
                data = file.read(min(_CHUNK, self.stored - start) * SOLVE.itemsize)
                records = np.frombuffer(data, SOLVE, len(data) // SOLVE.itemsize)
                if not _possible(records):
                    raise self.damaged("a solve's record holds impossible values")
                yield start + np.arange(len(records)), records

    @contextmanager
    def _open(self, name: str) -> Iterator[BinaryIO]:
        path = self.folder / name
        try:
            with path.open("rb") if path.exists() else io.BytesIO() as file:
                yield file
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from error

    def _maps(self, name: str) -> Iterator[dict[str, Any]]:
        number = 1
        with self._open(name) as file:
            try:
                for item in msgpack.Unpacker(
                    file, unicode_errors="replace", max_buffer_size=_LARGEST_EVENT
                ):
                    if not isinstance(item, dict):
                        raise ValueError("not a map")
                    if number == 1:
                        check_format(item.get("format"), self.folder, FORMAT)
                    yield item
                    number += 1
            except (ValueError, msgpack.UnpackException) as error:
                raise self.damaged(f"item {number} of {name} is no event") from error

    def _checked_sums(self, data: object) -> np.ndarray:
        if isinstance(data, bytes) and len(data) % SUMS.itemsize == 0:
            values = np.frombuffer(data, "<f8").reshape(-1, SUMS.itemsize // 8)
            if ((values >= 0) & (values < 2**63)).all() and (values[:, :2] < 2**16).all():
                return np.frombuffer(data, SUMS)
        raise self.damaged(f"{LATEST_FILE} holds impossible sums")


def _possible(records: np.ndarray) -> bool:
    # One pass over a block of adjacent floats costs what a pass over one field does.
    floats = records.view("<f4").reshape(-1, SOLVE.itemsize // 4)
    finite = np.isfinite(floats[:, OFFSETS["probability"] // 4 : OFFSETS["status"] // 4]).all()
    return bool(
        finite and np.isfinite(records["time"]).all() and (records["status"] <= max(Status)).all()
    )


class RunWriter:
    """Adds a run to a case's store. Every call reaches the files before it returns."""

    def __init__(
        self, case: str | os.PathLike[str], application: str, start_time: float = 0.0
    ) -> None:
        self.folder = _new_run_folder(store_folder(case))
        self._count = self._omitted = 0
        self._time = start_time
        self._append(SOLVES_FILE, HEADER.pack(MAGIC, FORMAT, SOLVE.itemsize))
        header = {"format": FORMAT, "job": uuid.uuid4().hex, "ranks": 1, "isa": "portable"}
        header |= {"application": application, "startTime": start_time}
        self._append(EVENTS_FILE, msgpack.packb(header))

    def add_solves(self, records: np.ndarray | bytes) -> None:
        solves = np.frombuffer(records, SOLVE) if isinstance(records, bytes) else records
        if len(solves):
            self._append(SOLVES_FILE, np.asarray(solves, SOLVE).tobytes())
            self._count += len(solves)
            self._time = float(solves["time"][-1])

    def add_event(self, time: float, **parts: Any) -> None:
        """`parts` are an event's other keys. `solves` defaults to the records written so far."""
        event = {"time": time, "solves": self._count, "omitted": self._omitted} | parts
        self._append(EVENTS_FILE, msgpack.packb(event, default=lambda array: array.tolist()))

    def set_left_out(self, time: float, sums: np.ndarray) -> None:
        """Store the sums over all the run's solves that have no record."""
        self._time, self._omitted = time, int(sums["solves"].sum())
        latest = {"format": FORMAT, "time": time, "solves": self._count, "omitted": self._omitted}
        write_whole(self.folder / LATEST_FILE, msgpack.packb(latest | {"sums": sums.tobytes()}))

    def close(self) -> None:
        """Mark the run as having ended normally."""
        self.add_event(self._time, end=True)

    def _append(self, name: str, data: bytes) -> None:
        with (self.folder / name).open("ab") as file:
            file.write(data)


def _new_run_folder(store: Path) -> Path:
    try:
        store.mkdir(parents=True, exist_ok=True)
        numbers = itertools.count(max(run_folders(store), default=0) + 1)
        while True:
            folder = store / f"run-{next(numbers):04d}"
            try:
                folder.mkdir()
            except FileExistsError:  # Another writer took this number first.
                continue
            return folder
    except OSError as error:
        raise UserError(
            f"Cannot write results under {store}: {error.strerror}. Choose another folder."
        ) from error

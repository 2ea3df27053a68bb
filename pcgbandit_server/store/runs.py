"""The runs stored with a case, as docs/formats.md specifies them.

The plugin writes this format from C++. `RunWriter` writes the same from Python.
"""

import itertools
import os
import re
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgpack
import numpy as np

from pcgbandit_server.errors import UserError
from pcgbandit_server.store.files import check_format, damaged
from pcgbandit_server.store.records import DTYPE, HEADER, MAGIC
from pcgbandit_server.store.records import VERSION as FORMAT

SOLVE = np.dtype(DTYPE)
SOLVES_FILE = "solves.bin"
EVENTS_FILE = "events.msgpack"
_LARGEST_EVENT = 64 << 20


@dataclass(frozen=True)
class Run:
    """What one job stored. Its stream and arm ids mean nothing in another run."""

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

    def damaged(self, cause: str) -> UserError:
        return damaged(self.folder, cause)


def store_folder(case: str | os.PathLike[str]) -> Path:
    return Path(case) / "postProcessing" / "PCGBandit"


def run_folders(store: Path) -> dict[int, Path]:
    """The runs in a store by number, oldest first."""
    matches = ((re.fullmatch(r"run-([0-9]+)", path.name), path) for path in store.glob("run-*"))
    return dict(sorted((int(match[1]), path) for match, path in matches if match and path.is_dir()))


def read_runs(case: str | os.PathLike[str]) -> list[Run]:
    return [read_run(folder) for folder in run_folders(store_folder(case)).values()]


def read_run(folder: Path) -> Run:
    """Read every whole item. A file that is missing or ends in part of an item is no error."""
    try:
        # Solves first: by the time the events are read, a running job has declared their ids.
        solves = _read_solves(folder)
        header, *events = _read_events(folder) or [{}]
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from error
    return Run(folder, header, events, solves)


def _read_solves(folder: Path) -> np.ndarray:
    path = folder / SOLVES_FILE
    data = path.read_bytes() if path.exists() else b""
    if len(data) < HEADER.size:
        return np.empty(0, SOLVE)
    magic, version, size = HEADER.unpack_from(data)
    if magic != MAGIC:
        raise damaged(folder, f"{SOLVES_FILE} does not start with {MAGIC.decode()}")
    check_format(version, folder, FORMAT)
    if size != SOLVE.itemsize:
        raise damaged(folder, f"its records have {size} bytes instead of {SOLVE.itemsize}")
    return np.frombuffer(data, SOLVE, (len(data) - HEADER.size) // size, HEADER.size)


def _read_events(folder: Path) -> list[dict[str, Any]]:
    path = folder / EVENTS_FILE
    if not path.exists():
        return []
    events: list[dict[str, Any]] = []
    with path.open("rb") as file:
        try:
            for event in msgpack.Unpacker(
                file, unicode_errors="replace", max_buffer_size=_LARGEST_EVENT
            ):
                if not isinstance(event, dict):
                    raise ValueError("not a map")
                if not events:
                    check_format(event.get("format"), folder, FORMAT)
                events.append(event)
        except (ValueError, msgpack.UnpackException) as error:
            raise damaged(folder, f"item {len(events) + 1} of {EVENTS_FILE} is no event") from error
    return events


class RunWriter:
    """Adds a run to a case's store. Every call reaches the files before it returns."""

    def __init__(
        self, case: str | os.PathLike[str], application: str, start_time: float = 0.0
    ) -> None:
        self.folder = _new_run_folder(store_folder(case))
        self._count = 0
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
        event = {"time": time, "solves": self._count} | parts
        self._append(EVENTS_FILE, msgpack.packb(event, default=lambda array: array.tolist()))

    def close(self) -> None:
        """Mark the run as having ended normally."""
        self.add_event(self._time, end=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure is None:
            self.close()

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

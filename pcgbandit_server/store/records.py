"""The solve record of docs/formats.md, as stored in solves.bin and sent in reports."""

import struct
from enum import IntEnum
from typing import NamedTuple

MAGIC = b"PCGBSOLV"
VERSION = 2  # of all the files of a run
HEADER = struct.Struct("<8sII")  # magic, version, record size


class Record(NamedTuple):
    """Stored as `RECORD.pack(*Record(step=1, solve=0.1))`."""

    time: float = 0
    step: int = 0
    stream: int = 0
    arm: int = 0
    ticket: int = 0
    probability: float = 0
    initial: float = 0
    target: float = 0
    reached: float = 0
    final: float = 0
    iterations: int = 0
    setup: float = 0
    solve: float = 0
    seconds: float = 0
    overhead: float = 0
    status: int = 0
    flags: int = 0
    component: int = 0


# Name and `struct` code. NumPy reads the same codes: `numpy.dtype(DTYPE)`.
FIELDS = tuple(zip(Record._fields, "diHHIfffffIffffBBH", strict=True))
DTYPE = [(name, "<" + code) for name, code in FIELDS]
RECORD = struct.Struct("<" + "".join(code for _, code in FIELDS))
OFFSETS = {
    name: struct.calcsize("<" + "".join(code for _, code in FIELDS[:index]))
    for index, (name, _) in enumerate(FIELDS)
}

FIRST_SETUP = 1  # flag: the set-up was a first one, not a rebuild
HISTORY_FILLING = 2  # flag: the first guess's history was still filling
COPIED_SETUP = 4  # flag: the set-up was copied from another field
REBUILT_SETUP = 8  # flag: it was rebuilt by the reuse rule, or after a stall
TOPOLOGY_SETUP = 16  # flag: it was built because the mesh's topology changed
SAME_MATRIX = 32  # flag: the matrix was that of the field's previous solve


class Status(IntEnum):
    """How an arm's attempt at a solve ended."""

    CONVERGED = 0
    EMPTY = 1
    CAPPED = 2
    STALLED = 3
    BREAKDOWN = 4
    MEMORY = 5
    REFUSED = 6

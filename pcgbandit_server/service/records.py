"""The solve record of docs/formats.md, as stored in solves.bin and sent in reports."""

import struct
from collections import namedtuple
from enum import IntEnum

MAGIC = b"PCGBSOLV"
VERSION = 1
HEADER = struct.Struct("<8sII")  # magic, version, record size

# Name and `struct` code. NumPy reads the same codes: `numpy.dtype(DTYPE)`.
FIELDS = (
    ("time", "d"),
    ("step", "i"),
    ("stream", "H"),
    ("arm", "H"),
    ("ticket", "I"),
    ("probability", "f"),
    ("initial", "f"),
    ("target", "f"),
    ("reached", "f"),
    ("final", "f"),
    ("iterations", "I"),
    ("setup", "f"),
    ("solve", "f"),
    ("seconds", "f"),
    ("overhead", "f"),
    ("status", "B"),
    ("flags", "B"),
    ("component", "H"),
)
DTYPE = [(name, "<" + code) for name, code in FIELDS]
RECORD = struct.Struct("<" + "".join(code for _, code in FIELDS))
OFFSETS = {
    name: struct.calcsize("<" + "".join(code for _, code in FIELDS[:index]))
    for index, (name, _) in enumerate(FIELDS)
}

# `RECORD.pack(*Record(step=1, solve=0.1))`; fields that are left out are 0.
Record = namedtuple("Record", [name for name, _ in FIELDS], defaults=[0] * len(FIELDS))  # type: ignore[misc]

FIRST_SETUP = 1  # flag: the set-up was a first one, not a rebuild
HISTORY_FILLING = 2  # flag: the first guess's history was still filling


class Status(IntEnum):
    """How an arm's attempt at a solve ended."""

    CONVERGED = 0
    EMPTY = 1
    CAPPED = 2
    STALLED = 3
    BREAKDOWN = 4
    MEMORY = 5
    REFUSED = 6

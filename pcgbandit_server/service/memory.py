"""What was learned, in the form that outlives a run: a case's `learner` bytes, or a group."""

from typing import Any
from zlib import crc32

import msgpack

from .messages import unpack

FORMAT = 1

# By a bandit's signature: {"setting": where it was measured, "learner": a learner's export}.
Memory = dict[str, dict[str, Any]]


def checked(memory: Any) -> Memory:
    """Raise ValueError unless the outline is right. A learner checks its own part."""
    if not isinstance(memory, dict) or not all(
        isinstance(item, dict) and item.keys() == {"setting", "learner"} for item in memory.values()
    ):
        raise ValueError("the stored state is damaged")
    return memory


def pack(content: Any) -> bytes:
    """With its format, and a checksum: a flipped bit in a cost would otherwise pass for a cost."""
    body = msgpack.packb(content)
    return msgpack.packb({"format": FORMAT, "checksum": crc32(body), "content": body})


def opened(stored: bytes, bounded: bool = True) -> dict[str, Any]:
    """The content of `pack`, or ValueError."""
    outer = unpack(stored, bounded)
    body = outer.get("content")
    if outer.get("format") != FORMAT:
        raise ValueError(f"the stored state is not in format {FORMAT}")
    if not isinstance(body, bytes) or outer.get("checksum") != crc32(body):
        raise ValueError("the stored state is damaged")
    return unpack(body, bounded)

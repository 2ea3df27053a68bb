"""The smallest edits of a dictionary's text, each with its exact inverse."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from pcgbandit_server.foam.editing.syntax import Block, Entry

_REST_OF_LINE = re.compile(r"(?:[ \t;]|/\*[^\n]*?\*/)*+(?://[^\r\n]*)?(?=\r?\n|\Z)")


class Splice(NamedTuple):
    start: int
    end: int
    text: str


def apply(text: str, splices: Iterable[Splice]) -> str:
    """Splices must not overlap. Those at one position come out in the order given."""
    parts, position = [], 0
    for splice in sorted(splices, key=lambda splice: splice.start):
        parts += [text[position : splice.start], splice.text]
        position = max(position, splice.end)
    return "".join([*parts, text[position:]])


def value_span(entry: Entry) -> tuple[int, int]:
    """Where the value is written. For the old `p GAMG { ... };` that is the word GAMG."""
    if entry.values:
        return entry.values[0].start, entry.values[-1].end
    if entry.block:
        return entry.block.start - 1, entry.end
    return entry.key.end, entry.key.end


def replace_value(entry: Entry, value: str) -> Splice:
    start, end = value_span(entry)
    if value.startswith("{"):
        return Splice(start, entry.end, value)
    if entry.block and not entry.values:
        return Splice(start, end, f" {value};")
    return Splice(start, end, value if entry.values else f" {value}")


def insert(text: str, block: Block, key: str, value: str, after: Entry | None = None) -> Splice:
    """Add an entry after another, by default the last, and lay it out like its neighbours."""
    after = after or (block.entries[-1] if block.entries else None)
    ending = "" if value.startswith("{") or key.startswith("#") else ";"
    rest = after and _REST_OF_LINE.match(text, after.end)
    if not after or not rest:
        position = after.end if after else block.start
        return Splice(position, position, f" {key} {value}{ending}")
    before = text[text.rfind("\n", 0, after.start) + 1 : after.start]
    indent = before[: len(before) - len(before.lstrip(" \t"))]
    newline = "\r\n" if text[: text.find("\n", after.end) + 1 or None].count("\r\n") else "\n"
    line = f"{key} ".ljust(_value_column(text, block)) + value + ending
    return Splice(rest.end(), rest.end(), newline + indent + line)


def _value_column(text: str, block: Block) -> int:
    for entry in reversed(block.entries):
        if entry.values and entry.key.kind == "word":
            gap = text[entry.key.end : entry.values[0].start]
            if len(gap) > 1 and not gap.strip(" "):
                return entry.values[0].start - entry.start
    return 0


def remove(text: str, entry: Entry) -> Splice:
    """Take an entry out, and its line too if nothing else is on it."""
    line = text.rfind("\n", 0, entry.start)
    alone = not text[line + 1 : entry.start].strip(" \t")
    if line >= 0 and alone and text[entry.end : entry.end + 1] in ("", "\r", "\n"):
        return Splice(line - text.endswith("\r", 0, line), entry.end, "")
    return Splice(entry.start - text.endswith(" ", 0, entry.start), entry.end, "")

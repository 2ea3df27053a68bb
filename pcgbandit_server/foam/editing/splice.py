"""The smallest edits of a dictionary's text, each with its exact inverse."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from pcgbandit_server.foam.editing.syntax import Block, Entry, Token

_REST_OF_LINE = re.compile(r"(?:[ \t;]|/\*[^\n]*?\*/)*+(?://[^\r\n]*)?(?=\r?\n|\Z)")
_NO_MORE_CODE = re.compile(r"[ \t]*(?://|\r?\n|\Z)")
_BLANK_TO_LINE_END = re.compile(r"[ \t]*(?=\r?\n|\Z)")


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
        return Splice(start, end, f"{value};" if start > entry.key.end else f" {value};")
    return Splice(start, end, value if entry.values else f" {value}")


def insert(text: str, block: Block, key: str, value: str, after: Entry | None = None) -> Splice:
    """Add an entry after another, by default the last, and lay it out like its neighbours."""
    after = after or (block.entries[-1] if block.entries else None)
    if after and (
        line := _line_after(text, after, written(key, value, _value_column(text, block)))
    ):
        return line
    position = after.end if after else block.start
    return Splice(position, position, " " + written(key, value))


def extend_list(text: str, items: list[Token], item: str) -> Splice:
    """Add an item after the last of a list, on a line of its own if that one has one."""
    last = items[-1]
    start = items[-2].start if items[-2].kind == "directive" else last.start
    alone = not text[text.rfind("\n", 0, start) + 1 : start].strip(" \t")
    return (alone and _line_after(text, last, item)) or Splice(last.end, last.end, f" {item}")


def _line_after(text: str, previous: Entry | Token, line: str) -> Splice | None:
    """A new line with the indent and line end of `previous`, if nothing follows that on its own."""
    if not (rest := _REST_OF_LINE.match(text, previous.end)):
        return None
    before = text[text.rfind("\n", 0, previous.start) + 1 : previous.start]
    indent = before[: len(before) - len(before.lstrip(" \t"))]
    line_end = text.rfind("\n", 0, rest.end() + 2)
    newline = "\r\n" if line_end > 0 and text[line_end - 1] == "\r" else "\n"
    return Splice(rest.end(), rest.end(), newline + indent + line)


def written(key: str, value: str, column: int = 0) -> str:
    ending = "" if value.startswith("{") or key.startswith("#") else ";"
    return f"{key} ".ljust(column) + value + ending


def add_comment(text: str, entry: Entry, comment: str) -> Splice:
    """A comment right after an entry, of the kind that leaves the rest of its line in force."""
    to_line_end = _NO_MORE_CODE.match(text, entry.end)
    return Splice(entry.end, entry.end, f" // {comment}" if to_line_end else f" /* {comment} */")


def remove_comment(text: str, entry: Entry, comment: str) -> Splice | None:
    """None if the comment has left the entry's line, or has been written on."""
    words = re.escape(comment)
    ours = re.compile(rf" // {words}(?={_NO_MORE_CODE.pattern})| /\* {words} \*/")
    line_end = text.find("\n", entry.end) + 1 or len(text)
    found = ours.search(text, entry.end, line_end)
    return found and Splice(*found.span(), "")


def _value_column(text: str, block: Block) -> int:
    for entry in reversed(block.entries):
        if entry.values and entry.key.kind == "word":
            gap = text[entry.key.end : entry.values[0].start]
            if len(gap) > 1 and not gap.strip(" "):
                return entry.values[0].start - entry.start
    return 0


def remove(text: str, entry: Entry | Token) -> Splice:
    """Take an entry out, and its line too if nothing else is on it."""
    line = text.rfind("\n", 0, entry.start)
    alone = not text[line + 1 : entry.start].strip(" \t")
    if line >= 0 and alone and (blank := _BLANK_TO_LINE_END.match(text, entry.end)):
        return Splice(line - text.endswith("\r", 0, line), blank.end(), "")
    if text.endswith("(", 0, entry.start) and text.startswith(" ", entry.end):
        return Splice(entry.start, entry.end + 1, "")
    return Splice(entry.start - text.endswith(" ", 0, entry.start), entry.end, "")

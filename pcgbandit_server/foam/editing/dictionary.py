"""A resolved dictionary: its values, and where each of them is written."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.files import Source
from pcgbandit_server.foam.editing.syntax import Entry, line_of

_POSIX_CLASSES = {
    "alpha": "A-Za-z",
    "digit": "0-9",
    "alnum": "A-Za-z0-9",
    "lower": "a-z",
    "upper": "A-Z",
}


class Place(NamedTuple):
    """Where something is written: the entry, and the keys that lead to it in its own file."""

    source: Source
    path: tuple[str, ...]
    entry: Entry

    def __str__(self) -> str:
        return f"{self.source.path}, line {line_of(self.source.text, self.entry.start)}"


class Value(NamedTuple):
    """`copied`: it came by a macro or an included fragment, so others may share its place."""

    tokens: tuple[str, ...]
    place: Place
    copied: bool = False
    doubt: str = ""

    @property
    def text(self) -> str:
        return " ".join(self.tokens)


@dataclass(eq=False)
class Dictionary:
    """`places` are the blocks written for this very dictionary; `bases` those it copies from.

    At the top of a file, `sources` are all the texts that it was read from.
    """

    parent: "Dictionary | None" = None
    entries: "dict[str, Value | Dictionary]" = field(default_factory=dict)
    patterns: list[str] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    bases: "list[Dictionary]" = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    doubt: str = ""

    def key_for(self, name: str) -> str | None:
        """The key that answers to `name`: itself, or else the last pattern that matches it."""
        if name in self.entries:
            return name
        return next((key for key in reversed(self.patterns) if matches(key, name)), None)

    def get(self, path: str, patterns: bool = True) -> "Value | Dictionary | None":
        """What lies at a path such as `solvers/p/tolerance`."""
        node: Value | Dictionary | None = self
        for name in path.split("/"):
            if not isinstance(node, Dictionary):
                return None
            if name == "..":
                node = node.parent
            elif name not in ("", "."):
                node = node.entries.get((patterns and node.key_for(name)) or name)
        return node

    def text(self, path: str, default: str = "") -> str:
        """The value at `path`, with its tokens joined by spaces and a lone string unquoted."""
        node = self.get(path)
        if not isinstance(node, Value):
            return default
        return node.text.strip('"') if len(node.tokens) == 1 else node.text

    @property
    def old_form(self) -> bool:
        """Written as `p GAMG { ... };`, which OpenFOAM replaces and never merges."""
        return bool(self.places and self.places[-1].entry.values)

    def plain(self) -> dict[str, Any]:
        """The same as nested dicts of text."""
        return {
            key: node.text if isinstance(node, Value) else node.plain()
            for key, node in self.entries.items()
        }

    def dictionaries(self) -> "Iterator[tuple[str, Dictionary]]":
        return ((key, node) for key, node in self.entries.items() if isinstance(node, Dictionary))

    def remove(self, key: str) -> None:
        del self.entries[key]
        if key in self.patterns:
            self.patterns.remove(key)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    translated = re.sub(r"\[:(\w+):\]", lambda m: _POSIX_CLASSES.get(m[1], m[0]), pattern)
    try:
        return re.compile(translated)
    except re.error as error:
        raise UserError(f'The key "{pattern}" is no valid pattern: {error}. Mend it.') from error


def matches(pattern: str, name: str) -> bool:
    return _compiled(pattern).fullmatch(name) is not None

"""A resolved dictionary: its values, and where each of them is written."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import re2

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.files import Source
from pcgbandit_server.foam.editing.syntax import Entry, line_of


class Place(NamedTuple):
    """Where something is written: the entry, and the keys that lead to it in its own file."""

    source: Source
    path: tuple[str, ...]
    entry: Entry

    def __str__(self) -> str:
        return f"{self.source.path}, line {line_of(self.source.text, self.entry.start)}"


class Value(NamedTuple):
    """`copied`: it came by a macro or an included fragment, so others may share its place.

    `unknown` says why its tokens cannot be known, and `conditional` that the entry may not count.
    """

    tokens: tuple[str, ...]
    place: Place
    copied: bool = False
    unknown: str = ""
    conditional: bool = False

    @property
    def text(self) -> str:
        return " ".join(self.tokens)


@dataclass(eq=False)
class Dictionary:
    """`places` are the blocks written for this very dictionary; `bases` those it copies from.

    At the top of a file, `sources` are all the texts that it was read from. The `old_form` is
    `p GAMG { ... };`, which OpenFOAM replaces and never merges.
    """

    parent: "Dictionary | None" = None
    entries: "dict[str, Value | Dictionary]" = field(default_factory=dict)
    patterns: list[str] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    bases: "list[Dictionary]" = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    unknown: str = ""
    old_form: bool = False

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

    def plain(self) -> dict[str, Any]:
        """The same as nested dicts of text."""
        return {
            key: node.text if isinstance(node, Value) else node.plain()
            for key, node in self.entries.items()
        }

    def dictionaries(self) -> "Iterator[tuple[str, Dictionary]]":
        return ((key, node) for key, node in self.entries.items() if isinstance(node, Dictionary))

    def descend(self, names: list[str]) -> "Dictionary":
        """The dictionary at a path such as `../a/b`, made if need be."""
        target = self
        for name in names:
            if name == "..":
                target = target.parent or target
            elif name not in ("", "."):
                child = target.entries.get(name)
                if not isinstance(child, Dictionary):
                    child = target.entries[name] = Dictionary(target)
                target = child
        return target

    def add(self, key: str, pattern: bool, node: "Value | Dictionary") -> None:
        """Two dictionaries of one name merge. Anything else replaces what was there."""
        old = self.entries.get(key)
        if (
            isinstance(old, Dictionary)
            and isinstance(node, Dictionary)
            and not (old.old_form or node.old_form)
        ):
            for name, child in node.entries.items():
                old.add(name, name in node.patterns, child)
            old.places += node.places
            old.bases += node.bases
            old.unknown = old.unknown or node.unknown
            return
        if isinstance(node, Dictionary):
            node.parent = self
        self.entries[key] = node
        if key in self.patterns:
            self.patterns.remove(key)
        if pattern:
            self.patterns.append(key)

    def remove(self, key: str) -> None:
        del self.entries[key]
        if key in self.patterns:
            self.patterns.remove(key)


@cache
def _compiled(pattern: bytes) -> Any:
    """RE2 has the POSIX classes of OpenFOAM's patterns, and takes linear time on any of them."""
    options = re2.Options()
    options.log_errors, options.encoding = False, re2.Options.Encoding.LATIN1
    return re2.compile(pattern, options)


def matches(pattern: str, name: str) -> bool:
    """A pattern that starts with `(?!)` matches the names that the rest of it does not."""
    plain = pattern.removeprefix("(?!)")
    try:
        found = _compiled(os.fsencode(plain)).fullmatch(os.fsencode(name)) is not None
    except re2.error as error:
        cause = os.fsdecode(error.args[0])
        raise UserError(f'The key "{pattern}" is no valid pattern: {cause}. Mend it.') from error
    return found == (plain == pattern)

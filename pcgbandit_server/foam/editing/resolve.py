"""What a dictionary means: includes read, macros copied and repeats merged, as OpenFOAM does it.

No code is run. A value that depends on `#calc`, `#eval`, `#codeStream` or a condition carries a
`doubt`, which says why it is unknown, and so does a dictionary that such code may add to.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.files import CaseFiles, Source
from pcgbandit_server.foam.editing.syntax import MAX_DEPTH, Block, Entry, Token, line_of

MAX_ITEMS = 1_000_000

_MODES = {"#merge", "#overwrite", "#default", "#warn", "#error"}
_KEEPING_MODES = {"default", "protect", "warn"}
_INCLUDES = {"#include", "#sinclude", "#includeIfPresent", "#includeEtc", "#sincludeEtc"}
_VARIABLE = re.compile(r"\$\{([^${}]*)\}|\$(\w[\w.:]*\w|\w)")


class Place(NamedTuple):
    """Where something is written: the entry, and the keys that lead to it in its own file."""

    source: Source
    path: tuple[str, ...]
    entry: Entry

    def __str__(self) -> str:
        return f"{self.source.path}, line {line_of(self.source.text, self.entry.start)}"


@dataclass(frozen=True)
class Value:
    tokens: tuple[str, ...]
    place: Place
    copied: bool = False
    doubt: str = ""

    @property
    def text(self) -> str:
        return " ".join(self.tokens)


@dataclass(eq=False)
class Dictionary:
    """`places` are the blocks written for this very dictionary; `bases` those it copies from."""

    parent: "Dictionary | None" = None
    entries: "dict[str, Value | Dictionary]" = field(default_factory=dict)
    patterns: list[str] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    bases: "list[Dictionary]" = field(default_factory=list)
    doubt: str = ""

    def key_for(self, name: str) -> str | None:
        """The key that answers to `name`: itself, or else the last pattern that matches it."""
        if name in self.entries:
            return name
        return next((key for key in reversed(self.patterns) if matches(key, name)), None)

    def get(self, path: str) -> "Value | Dictionary | None":
        """What lies at a path such as `solvers/p/tolerance`."""
        node: Value | Dictionary | None = self
        for name in path.split("/"):
            if not isinstance(node, Dictionary):
                return None
            if name == "..":
                node = node.parent
            elif name not in ("", "."):
                node = node.entries.get(node.key_for(name) or "")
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

    def remove(self, key: str) -> None:
        del self.entries[key]
        if key in self.patterns:
            self.patterns.remove(key)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UserError(f'The key "{pattern}" is no valid pattern: {error}. Mend it.') from error


def matches(pattern: str, name: str) -> bool:
    return _compiled(pattern).fullmatch(name) is not None


def case_of(file: Path) -> Path:
    """The case that a dictionary belongs to: the parent of its system or constant folder."""
    file = file.absolute()
    folders = [folder for folder in file.parents[:3] if folder.name in ("system", "constant", "0")]
    return folders[0].parent if folders else file.parent


def read_dictionary(file: Path) -> Dictionary:
    """The resolved content of a file, for example `read_dictionary(file).text("application")`."""
    return resolve(CaseFiles(case_of(file)), file.absolute())


def resolve(files: CaseFiles, file: Path) -> Dictionary:
    top = Dictionary()
    source = files.read(file)
    _Resolver(files, top).fill(top, source.root, _Scope(source, (), file.parent, 0))
    return top


class _Scope(NamedTuple):
    source: Source
    path: tuple[str, ...]
    folder: Path
    depth: int


class _Resolver:
    def __init__(self, files: CaseFiles, top: Dictionary) -> None:
        self.files, self.top = files, top
        self.mode = "merge"
        self.conditions: list[str] = []
        self.items = 0

    @property
    def doubt(self) -> str:
        return self.conditions[0] if self.conditions else ""

    def spend(self, items: int, place: Place, depth: int = 0) -> None:
        self.items += items
        if self.items > MAX_ITEMS or depth > MAX_DEPTH:
            raise UserError(
                f"{place}: includes or macros expand past {MAX_ITEMS:,} items or {MAX_DEPTH} "
                "levels. Look for one that refers to itself."
            )

    def fill(self, target: Dictionary, block: Block, scope: _Scope) -> None:
        once = ""
        for entry in block.entries:
            place = Place(scope.source, (*scope.path, entry.name), entry)
            self.spend(1, place, scope.depth)
            if entry.key.kind == "directive":
                self.directive(target, place, scope)
            elif entry.key.kind == "macro" and not entry.block:
                self.substitute(target, place)
            else:
                self.define(target, place, scope, once or self.mode)
            once = ""

    def define(self, target: Dictionary, place: Place, scope: _Scope, mode: str) -> None:
        entry = place.entry
        key = entry.name
        if entry.key.kind == "macro":
            key = self.expand_text(key, target) or key
        elif "/" in key:
            *folders, key = key.split("/")
            target = self.descend(self.top if folders[0] == "" else target, folders)
        node: Value | Dictionary
        if entry.block:
            node = Dictionary(target, places=[place])
            if entry.values:
                # The old form, which names its type before the block, replaces and never merges.
                kind = key if key in ("preconditioner", "smoother") else "solver"
                node.entries[kind] = self.value(target, place)
                mode = "overwrite" if mode == "merge" else mode
            inner = scope._replace(path=place.path, depth=scope.depth + 1)
            self.fill(node, entry.block, inner)
        else:
            node = self.value(target, place)
        if key in target.entries and mode in _KEEPING_MODES:
            return
        self.add(target, key, entry.key.kind == "string", node, mode != "overwrite")

    def descend(self, target: Dictionary, names: list[str]) -> Dictionary:
        for name in names:
            if name == "..":
                target = target.parent or target
            elif name not in ("", "."):
                child = target.entries.get(name)
                if not isinstance(child, Dictionary):
                    child = target.entries[name] = Dictionary(target)
                target = child
        return target

    def add(
        self, target: Dictionary, key: str, pattern: bool, node: Value | Dictionary, merge: bool
    ) -> None:
        old = target.entries.get(key)
        if merge and isinstance(old, Dictionary) and isinstance(node, Dictionary):
            for name, child in node.entries.items():
                self.add(old, name, name in node.patterns, child, merge)
            old.places += node.places
            old.bases += node.bases
            old.doubt = old.doubt or node.doubt
            return
        if isinstance(node, Dictionary):
            node.parent = target
        target.entries[key] = node
        if key in target.patterns:
            target.patterns.remove(key)
        if pattern:
            target.patterns.append(key)

    def value(self, target: Dictionary, place: Place) -> Value:
        tokens: list[str] = []
        doubt = self.doubt
        for token in place.entry.values:
            found = self.look_up(token.text, target) if token.kind == "macro" else None
            if isinstance(found, Value):
                tokens += found.tokens
                doubt = doubt or found.doubt
            else:
                tokens.append(token.text)
                if token.kind in ("macro", "directive"):
                    doubt = doubt or f"{place} depends on {token.text}"
            self.spend(len(found.tokens) if isinstance(found, Value) else 1, place)
        return Value(tuple(tokens), place, doubt=doubt)

    def substitute(self, target: Dictionary, place: Place) -> None:
        found = self.look_up(place.entry.name, target)
        if isinstance(found, Dictionary):
            copy = self.copy(found, place, 0)
            for key, node in copy.entries.items():
                if key not in target.entries or self.mode not in _KEEPING_MODES:
                    self.add(target, key, key in copy.patterns, node, True)
            target.bases.append(found)
            target.doubt = target.doubt or found.doubt
        elif self.macro_name(place.entry.name, target) is None:
            target.doubt = f"{place} depends on {place.entry.name}"

    def copy(self, original: Dictionary, place: Place, depth: int) -> Dictionary:
        self.spend(len(original.entries), place, depth)
        copy = Dictionary(patterns=list(original.patterns), doubt=original.doubt)
        for key, node in original.entries.items():
            if isinstance(node, Value):
                copy.entries[key] = replace(node, copied=True, doubt=node.doubt or self.doubt)
            else:
                child = copy.entries[key] = self.copy(node, place, depth + 1)
                child.parent = copy
        return copy

    def macro_name(self, macro: str, scope: Dictionary) -> str | None:
        return self.expand_text(macro[2:-1], scope) if macro.startswith("${") else macro[1:]

    def look_up(self, macro: str, scope: Dictionary) -> Value | Dictionary | None:
        name = self.macro_name(macro, scope)
        return self.search(name, scope) if name else None

    def search(self, name: str, scope: Dictionary | None) -> Value | Dictionary | None:
        if scope and "/" in name:
            return (self.top if name[0] == "/" else scope).get(name)
        if name[:1] in (":", "^"):
            return self.dotted(name[1:], self.top)
        if name.startswith("."):
            for _ in range(len(name) - len(name.lstrip(".")) - 1):
                scope = scope and scope.parent
            return scope and self.dotted(name.lstrip("."), scope)
        while scope:
            if found := self.dotted(name, scope):
                return found
            scope = scope.parent
        return None

    def dotted(self, name: str, scope: Dictionary) -> Value | Dictionary | None:
        """Dots part scopes, but they also occur in keys such as alpha.water."""
        for dot in re.finditer(r"\.", name):
            inner = scope.get(name[: dot.start()])
            if isinstance(inner, Dictionary) and (found := self.dotted(name[dot.end() :], inner)):
                return found
        return scope.get(name) if name else None

    def expand_text(self, text: str, scope: Dictionary) -> str | None:
        """`text` with its variables filled in, or None if one of them is unknown."""
        for _ in range(MAX_DEPTH):
            if not (match := _VARIABLE.search(text)):
                return text
            name = match[1] or match[2] or ""
            found = self.search(name, scope)
            if isinstance(found, Value):
                value = None if found.doubt else found.text.strip('"')
            else:
                value = self.variable(name)
            if value is None:
                return None
            text = text[: match.start()] + value + text[match.end() :]
        return None

    def variable(self, name: str) -> str | None:
        if name == "FOAM_CASE":
            return str(self.files.case)
        return os.environ.get(name)

    def directive(self, target: Dictionary, place: Place, scope: _Scope) -> None:
        name, arguments = place.entry.name, place.entry.values
        if name in _INCLUDES:
            self.include(target, place, scope)
        elif name == "#remove":
            self.remove(target, arguments)
        elif name == "#inputMode":
            self.mode = arguments[0].text
        elif name in ("#if", "#ifeq"):
            self.conditions.append(f"{place} depends on {name}")
        elif name == "#endif":
            self.conditions = self.conditions[:-1]
        elif name not in ("#else", "#elif", "#message"):
            target.doubt = f"{place} depends on {name}"

    def remove(self, target: Dictionary, arguments: list[Token]) -> None:
        for token in arguments:
            for key in list(target.entries):
                if key == token.text or (token.kind == "string" and matches(token.unquoted, key)):
                    target.remove(key)

    def include(self, target: Dictionary, place: Place, scope: _Scope) -> None:
        directive, written = place.entry.name, place.entry.values[0].unquoted
        name = self.expand_text(written, target)
        if name is None or directive.endswith("Etc"):
            target.doubt = f"{place} includes {written}, which cannot be found"
            return
        for tag, folder in (("case", ""), ("system", "system"), ("constant", "constant")):
            name = name.replace(f"<{tag}>", str(self.files.case / folder))
        file = scope.folder / os.path.expanduser(name)
        if os.path.isfile(file):
            source = self.files.read(file)
            self.fill(target, source.root, _Scope(source, (), file.parent, scope.depth + 1))
        elif directive == "#include":
            target.doubt = f"{place} includes {written}, which cannot be found"

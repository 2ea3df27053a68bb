"""What a dictionary means: includes read, macros copied and repeats merged, as OpenFOAM does it.

No code is run. A value that depends on `#calc`, `#eval`, `#codeStream` or a condition carries a
`doubt`, which says why it is unknown, and so does a dictionary that such code may add to.
"""

import os
import re
import subprocess
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.dictionary import Dictionary, Place, Value, matches
from pcgbandit_server.foam.editing.files import CaseFiles, Source
from pcgbandit_server.foam.editing.syntax import MAX_DEPTH, MODES, Block, Token

MAX_ITEMS = 1_000_000

_KEEPING_MODES = {"default", "protect", "warn"}
_INCLUDES = {"#include", "#sinclude", "#includeIfPresent", "#includeEtc", "#sincludeEtc"}
_VARIABLE = re.compile(r"\$\{([^${}]*)\}|\$(\w[\w.:]*\w|\w)")


def case_of(file: Path) -> Path:
    """The case that a dictionary belongs to: the parent of its system or constant folder."""
    file = file.absolute()
    folders = [folder for folder in file.parents[:3] if folder.name in ("system", "constant", "0")]
    return folders[0].parent if folders else file.parent


def read_dictionary(file: Path) -> Dictionary:
    """The resolved content of a file, for example `read_dictionary(file).text("application")`."""
    return resolve(CaseFiles(case_of(file)), file.absolute())


def resolve(files: CaseFiles, file: Path, skip: Collection[str] = ()) -> Dictionary:
    """The meaning of `file`, with the top-level dictionaries named in `skip` left empty."""
    source = files.read(file)
    top = Dictionary(sources=[source])
    _Resolver(files, top, skip).fill(top, source.root, _Scope(source, (), file.parent, 0))
    return top


@cache
def _etc_file(name: str) -> str | None:
    from pcgbandit_server.foam.install.openfoam import find_openfoam

    foam = find_openfoam()
    command = [str(foam.root / "bin/foamEtcFile"), "--", name]
    found = subprocess.run(command, env=os.environ | foam.variables, capture_output=True, text=True)
    return found.stdout.strip() or None


class _Scope(NamedTuple):
    """The text being read. `shared`: it is a fragment, included within a sub-dictionary."""

    source: Source
    path: tuple[str, ...]
    folder: Path
    depth: int
    shared: bool = False


class _Resolver:
    def __init__(self, files: CaseFiles, top: Dictionary, skip: Collection[str]) -> None:
        self.files, self.top, self.skip = files, top, skip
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
            once = entry.name[1:] if entry.name in MODES else ""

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
                kind = key if key in ("preconditioner", "smoother") else "solver"
                node.entries[kind] = self.value(target, place)
            if target is not self.top or key not in self.skip:
                inner = _Scope(scope.source, place.path, scope.folder, scope.depth + 1)
                self.fill(node, entry.block, inner)
        else:
            node = self.value(target, place, scope.shared)
        if self.doubt and isinstance(node, Dictionary) and (node.old_form or mode == "overwrite"):
            node.doubt = self.doubt
        if key in target.entries and mode in _KEEPING_MODES:
            return
        self.add(
            target,
            key,
            entry.key.kind == "string" and "/" not in entry.name,
            node,
            mode != "overwrite",
        )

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
        if (
            merge
            and isinstance(old, Dictionary)
            and isinstance(node, Dictionary)
            and not (old.old_form or node.old_form)
        ):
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

    def value(self, target: Dictionary, place: Place, copied: bool = False) -> Value:
        tokens: list[str] = []
        doubt = self.doubt
        for token in place.entry.values:
            found = self.look_up(token.text, target, False) if token.kind == "macro" else None
            if isinstance(found, Value):
                tokens += found.tokens
                doubt = doubt or found.doubt
            else:
                tokens.append(token.text)
                if token.kind in ("macro", "directive"):
                    doubt = doubt or f"{place} depends on {token.text}"
            self.spend(len(found.tokens) if isinstance(found, Value) else 1, place)
        return Value(tuple(tokens), place, copied, doubt)

    def substitute(self, target: Dictionary, place: Place) -> None:
        macro = place.entry.name
        if self.macro_name(macro, target) is not None:
            self.inherit(target, self.look_up(macro, target, True), place)
            return
        # As in ${_${FOAM_EXECUTABLE}}: any dictionary whose name fits may be the one copied.
        fits = ".*".join(map(re.escape, _VARIABLE.split(macro[2:-1])[::3]))
        self.conditions.append(f"{place} depends on {macro}")
        scope: Dictionary | None = target
        while scope:
            for key, candidate in list(scope.dictionaries()):
                if matches(fits, key):
                    self.inherit(target, candidate, place)
            scope = scope.parent
        self.conditions.pop()

    def inherit(self, target: Dictionary, base: Value | Dictionary | None, place: Place) -> None:
        if isinstance(base, Dictionary):
            copy = self.copy(base, place, 0)
            for key, node in copy.entries.items():
                if key not in target.entries or self.mode not in _KEEPING_MODES:
                    self.add(target, key, key in copy.patterns, node, True)
            target.bases.append(base)
            target.doubt = target.doubt or base.doubt

    def copy(self, original: Dictionary, place: Place, depth: int) -> Dictionary:
        self.spend(len(original.entries), place, depth)
        copy = Dictionary(patterns=list(original.patterns), doubt=original.doubt)
        for key, node in original.entries.items():
            if isinstance(node, Value):
                copy.entries[key] = Value(node.tokens, node.place, True, node.doubt or self.doubt)
            else:
                child = copy.entries[key] = self.copy(node, place, depth + 1)
                child.parent = copy
        return copy

    def macro_name(self, macro: str, scope: Dictionary) -> str | None:
        return self.expand_text(macro[2:-1], scope) if macro.startswith("${") else macro[1:]

    def look_up(self, macro: str, scope: Dictionary, patterns: bool) -> Value | Dictionary | None:
        name = self.macro_name(macro, scope)
        return self.search(name, scope, patterns) if name else None

    def search(
        self, name: str, scope: Dictionary | None, patterns: bool
    ) -> Value | Dictionary | None:
        if scope and "/" in name:
            return (self.top if name[0] == "/" else scope).get(name, patterns)
        if name[:1] in (":", "^"):
            return _dotted(name[1:], self.top, patterns)
        if name.startswith("."):
            for _ in range(len(name) - len(name.lstrip(".")) - 1):
                scope = scope and scope.parent
            return scope and _dotted(name.lstrip("."), scope, patterns)
        while scope:
            if found := _dotted(name, scope, patterns):
                return found
            scope = scope.parent
        return None

    def expand_text(self, text: str, scope: Dictionary) -> str | None:
        """`text` with its variables filled in, or None if one of them is unknown."""
        for _ in range(MAX_DEPTH):
            if not (match := _VARIABLE.search(text)):
                return text
            name = match[1] or match[2] or ""
            found = self.search(name, scope, False)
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
            target.doubt = target.doubt or self.doubt
        elif name == "#inputMode":
            self.mode = arguments[0].text
        elif name in ("#if", "#ifeq"):
            self.conditions.append(f"{place} depends on {name}")
        elif name == "#endif":
            self.conditions = self.conditions[:-1]
        elif name not in ("#else", "#elif", "#message", *MODES):
            target.doubt = f"{place} depends on {name}"

    def remove(self, target: Dictionary, arguments: list[Token]) -> None:
        for token in arguments:
            for key in list(target.entries):
                if key == token.text or (token.kind == "string" and matches(token.unquoted, key)):
                    target.remove(key)

    def include(self, target: Dictionary, place: Place, scope: _Scope) -> None:
        directive, written = place.entry.name, place.entry.values[0].unquoted
        name = self.expand_text(written, target)
        if name and directive.endswith("Etc"):
            name = _etc_file(name) or ""
        for tag, folder in (("case", ""), ("system", "system"), ("constant", "constant")):
            name = name and name.replace(f"<{tag}>", str(self.files.case / folder))
        file = scope.folder / os.path.expanduser(name or "")
        if os.path.isfile(file):
            source = self.files.read(file)
            self.top.sources.append(source)
            inner = _Scope(source, (), file.parent, scope.depth + 1, target is not self.top)
            self.fill(target, source.root, inner)
        elif name is None or directive in ("#include", "#includeEtc"):
            target.doubt = f"{place} includes {written}, which cannot be found"


def _dotted(name: str, scope: Dictionary, patterns: bool) -> Value | Dictionary | None:
    """A dot parts scopes after the name of a dictionary; otherwise it is part of a key."""
    for dot in re.finditer(r"(?<=.)\.", name):
        inner = scope.get(name[: dot.start()], patterns)
        if isinstance(inner, Dictionary):
            return _dotted(name[dot.end() :], inner, patterns) if dot.end() < len(name) else None
    return scope.get(name, patterns) if name else None

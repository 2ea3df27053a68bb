"""What a dictionary means: includes read, macros copied and repeats merged, as OpenFOAM does it.

No code is run. A value that depends on `#calc`, `#eval`, `#codeStream` or a condition is marked
`unknown`, with the reason, and so is a dictionary that such code may add to.
"""

import itertools
import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import includes, macros
from pcgbandit_server.foam.editing.dictionary import Dictionary, Place, Value, matches
from pcgbandit_server.foam.editing.files import CaseFiles, Source, stored
from pcgbandit_server.foam.editing.syntax import MAX_DEPTH, MODES, Block, Token, parse_value
from pcgbandit_server.foam.install.fork import is_org

MAX_ITEMS = 1_000_000
ITEMS_PER_INCLUDE = 50  # Finding a file takes about as long as reading that many entries.

_HEADER = "FoamFile"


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


def _swallows_a_brace(ignored: Block, text: str) -> bool:
    """In a block that it ignores, OpenFOAM lets a directive take the rest of its line."""
    for entry in ignored.entries:
        if entry.key.kind == "directive":
            line = text[entry.key.end :].partition("\n")[0]
            depths = [0, *itertools.accumulate((c == "{") - (c == "}") for c in line)]
            if min(depths) or depths[-1]:
                return True
        elif entry.block and _swallows_a_brace(entry.block, text):
            return True
    return False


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
        self.others: dict[Source, Dictionary] = {}

    @property
    def condition(self) -> str:
        """Why the text being read may not count, if there is a reason."""
        return self.conditions[0] if self.conditions else ""

    def count(self, items: int, place: Place, depth: int = 0) -> None:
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
            self.count(1, place, scope.depth)
            if entry.key.kind == "directive":
                self.directive(target, place, scope)
            elif entry.key.kind == "macro" and not entry.block:
                self.substitute(target, place, once or self.mode)
            elif entry.name != _HEADER or not (scope.depth or _HEADER in target.entries):
                self.define(target, place, scope, once or self.mode)
            once = entry.name[1:].replace("default", "protect") if entry.name in MODES else ""

    def define(self, target: Dictionary, place: Place, scope: _Scope, mode: str) -> None:
        entry = place.entry
        key, pattern, depth = entry.name, entry.key.kind == "string", scope.depth + 1
        if entry.key.kind == "macro":
            found = self.look_up(key, target, True)
            if not isinstance(found, Value) or found.unknown:
                target.unknown = f"{place} depends on {key}"
                return
            key, pattern, mode = found.text.strip('"'), found.text.startswith('"'), "warn"
        elif "/" in key:
            *folders, key = key.split("/")
            self.count(len(folders), place, depth := depth + len(folders))
            target = (self.top if folders[0] == "" else target).descend(folders)
            pattern = False
        old = target.entries.get(key)
        if old and mode == "warn":
            self.top.unknown = f"{place} repeats {key}, at which OpenFOAM leaves the dictionary"
        if old and mode in ("protect", "warn"):
            if entry.block and _swallows_a_brace(entry.block, scope.source.text):
                self.top.unknown = f"{place} is ignored, and a directive in it takes a brace"
            return
        if isinstance(old, Dictionary) and mode == "overwrite":
            old = target.entries[key] = Dictionary(target)
        node: Value | Dictionary
        if entry.block:
            node = Dictionary(target, places=[place], old_form=bool(entry.values))
            if entry.values:
                kind = key if key in ("preconditioner", "smoother") else "solver"
                node.entries[kind] = self.value(target, place, scope)
            if target is not self.top or key not in self.skip:
                self.fill(node, entry.block, _Scope(scope.source, place.path, scope.folder, depth))
            if node.old_form or mode == "overwrite":
                node.unknown = node.unknown or self.condition
        else:
            node = self.value(target, place, scope)
        target.add(key, key in target.patterns if old else pattern, node)

    def value(self, target: Dictionary, place: Place, scope: _Scope) -> Value:
        tokens: list[str] = []
        unknown = self.append_tokens(tokens, place.entry.values, target, place, scope)
        copied = scope.shared and not place.entry.block
        return Value(tuple(tokens), place, copied, self.condition or unknown, bool(self.condition))

    def append_tokens(
        self,
        tokens: list[str],
        written: list[Token],
        target: Dictionary,
        place: Place,
        scope: _Scope,
    ) -> str:
        """Expand `written` onto `tokens`, and return the reason if a part of it is unknown."""
        unknown, rest = "", iter(written)
        for token in rest:
            self.count(1, place, scope.depth)
            found = self.look_up(token.text, target, False) if token.kind == "macro" else None
            if isinstance(found, Value):
                self.count(len(found.tokens), place)
                tokens += found.tokens
                unknown = unknown or found.unknown
            elif token.text in includes.DIRECTIVES and (name := next(rest, None)):
                inner, missing = self.open(token.text, name, target, place, scope)
                if inner:
                    included = parse_value(inner.source.text, str(inner.source.path))
                    self.count(len(inner.source.text), place)
                    missing = self.append_tokens(tokens, included, target, place, inner)
                elif missing:
                    tokens += [token.text, name.text]
                unknown = unknown or missing
            else:
                tokens.append(token.text)
                if token.kind in ("macro", "directive"):
                    unknown = unknown or f"{place} depends on {token.text}"
        return unknown

    def substitute(self, target: Dictionary, place: Place, mode: str) -> None:
        macro = place.entry.name
        if self.macro_name(macro, target) is not None:
            self.inherit(target, self.look_up(macro, target, True), place, mode)
            return
        # As in ${_${FOAM_EXECUTABLE}}: any dictionary whose name fits may be the one copied.
        fits = ".*".join(map(re.escape, macros.VARIABLE.split(macro[2:-1])[::3]))
        self.conditions.append(f"{place} depends on {macro}")
        scope: Dictionary | None = target
        while scope:
            for key, candidate in list(scope.dictionaries()):
                self.count(1, place)
                if matches(fits, key):
                    self.inherit(target, candidate, place, mode)
            scope = scope.parent
        self.conditions.pop()

    def inherit(
        self, target: Dictionary, base: Value | Dictionary | None, place: Place, mode: str
    ) -> None:
        if not isinstance(base, Dictionary):
            return
        mode = "protect" if is_org() else mode  # There a macro replaces no key.
        copied = 0
        # `base` grows meanwhile if it lies in `target` and holds a dictionary of its own name.
        while keys := list(base.entries)[copied:]:
            copied += len(keys)
            for key in keys:
                node = self.copy(base.entries[key], place, 1)
                if key not in target.entries or mode in ("merge", "overwrite"):
                    target.add(key, key in base.patterns, node)
        target.bases.append(base)
        target.unknown = target.unknown or base.unknown

    def copy(self, original: Value | Dictionary, place: Place, depth: int) -> Value | Dictionary:
        self.count(1, place, depth)
        if isinstance(original, Value):
            unknown = original.unknown or self.condition
            conditional = original.conditional or bool(self.condition)
            return Value(original.tokens, original.place, True, unknown, conditional)
        copy = Dictionary(unknown=original.unknown, old_form=original.old_form)
        for key, node in original.entries.items():
            copy.add(key, False, self.copy(node, place, depth + 1))
        copy.patterns = list(original.patterns)
        return copy

    def macro_name(self, macro: str, scope: Dictionary) -> str | None:
        if macro.startswith("${"):
            return macros.expand(macro[2:-1], scope, self.files.case)
        return macro[1:]

    def look_up(self, macro: str, scope: Dictionary, patterns: bool) -> Value | Dictionary | None:
        name = self.macro_name(macro, scope)
        if name and "!" in name[1:] and is_org():
            file, _, name = name.partition("!")
            scope = self.other_file(self.top.sources[0].path.parent / file)
        return macros.search(name, scope, patterns) if name else None

    def other_file(self, file: Path) -> Dictionary:
        """For openfoam.org's $file!key. What it copies is never edited in that file."""
        if not stored(file):
            self.top.unknown = self.top.unknown or f"A macro names {file}, which cannot be found"
            return Dictionary()
        source = self.files.read(file)
        if source not in self.others:
            self.others[source] = other = Dictionary(sources=[source])
            inner = _Resolver(self.files, other, ())
            inner.others, inner.items = self.others, self.items + ITEMS_PER_INCLUDE
            inner.fill(other, source.root, _Scope(source, (), file.parent, len(self.others)))
            self.items = inner.items
            self.top.sources += other.sources
        return self.others[source]

    def directive(self, target: Dictionary, place: Place, scope: _Scope) -> None:
        name, arguments = place.entry.name, place.entry.values
        if name in includes.DIRECTIVES:
            inner, missing = self.open(name, arguments[0], target, place, scope)
            if inner:
                self.fill(target, inner.source.root, inner)
            target.unknown = target.unknown or missing
        elif name == "#remove":
            self.remove(target, place)
        elif name == "#inputMode":
            self.mode = arguments[0].text.replace("default", "merge")
        elif name in ("#if", "#ifeq"):
            self.conditions.append(f"{place} depends on {name}")
        elif name == "#endif":
            self.conditions = self.conditions[:-1]
        elif name not in ("#else", "#elif", "#message", *MODES):
            target.unknown = f"{place} depends on {name}"

    def remove(self, target: Dictionary, place: Place) -> None:
        for token in place.entry.values:
            self.count(len(target.entries), place)
            for key in list(target.entries):
                if key == token.text or (token.kind == "string" and matches(token.unquoted, key)):
                    target.remove(key)
        target.unknown = target.unknown or self.condition

    def open(
        self, directive: str, written: Token, target: Dictionary, place: Place, scope: _Scope
    ) -> tuple[_Scope | None, str]:
        """The included text. Without one, why what it would have given is unknown, if it is."""
        self.count(ITEMS_PER_INCLUDE, place, scope.depth)
        name = macros.expand(written.unquoted, target, self.files.case)
        if name and (file := includes.locate(directive, name, scope.folder, self.files.case)):
            self.top.sources.append(source := self.files.read(file))
            return _Scope(source, (), file.parent, scope.depth + 1, target is not self.top), ""
        if name is None or directive in includes.REQUIRED:
            return None, f"{place} includes {written.unquoted}, which cannot be found"
        return None, ""

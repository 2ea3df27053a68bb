"""Give resolved entries new values by the least text, and note each change so it can be undone."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import splice
from pcgbandit_server.foam.editing.dictionary import Dictionary, Place, Value
from pcgbandit_server.foam.editing.files import (
    CaseFiles,
    Source,
    cannot_tell,
    outside_error,
    stored,
)
from pcgbandit_server.foam.editing.resolve import case_of, resolve
from pcgbandit_server.foam.editing.syntax import Block, Entry, tokenize

Keys = tuple[str, ...]


class Change(NamedTuple):
    """The entry written at `path` in `file` went from `old` (None: it was added) to `new`."""

    file: str
    path: Keys
    old: str | None
    new: str


class Comment(NamedTuple):
    """`text` was added as a comment after the entry written at `path` in `file`."""

    file: str
    path: Keys
    text: str


class Editor:
    """Edits gather until `flush`, so that they all refer to one version of each text."""

    def __init__(self, files: CaseFiles) -> None:
        self.files = files
        self.changes: list[Change] = []
        self.comments: list[Comment] = []
        self._splices: dict[Source, list[splice.Splice]] = defaultdict(list)

    def flush(self) -> None:
        for source, splices in self._splices.items():
            self.files.write(source.path, splice.apply(source.text, splices))
        self._splices.clear()

    def edit(self, source: Source, edit: splice.Splice) -> None:
        if not self.files.holds(source.path):
            raise outside_error(source.path)
        self._splices[source].append(edit)

    def replace(self, place: Place, value: str) -> None:
        source, path, entry = place
        self.edit(source, splice.replace_value(entry, value))
        old = source.text[slice(*splice.value_span(entry))]
        self.changes.append(Change(self.files.name(source.path), path, old, value))

    def insert(
        self,
        source: Source,
        block: Block,
        path: Keys,
        key: str,
        value: str,
        after: Entry | None = None,
    ) -> None:
        self.edit(source, splice.insert(source.text, block, key, value, after))
        change = Change(self.files.name(source.path), (*path, key.strip('"')), None, value)
        self.changes.append(change)

    def comment(self, place: Place, text: str) -> None:
        source, path, entry = place
        self.edit(source, splice.add_comment(source.text, entry, text))
        self.comments.append(Comment(self.files.name(source.path), path, text))

    def append(self, file: Path, top: Dictionary, path: Keys, key: str, value: str) -> None:
        """Add an entry at the end of the dictionary at `path`, where it has the last word.

        If that dictionary is written outside the case or not at all, repeat it in its parent:
        OpenFOAM merges the two.
        """
        if not path:
            source = self.files.read(file)
            self.insert(source, source.root, (), key, value)
        elif (place := self.own_place(at(top, path))) and place.entry.block:
            if place.entry.values and key == "#remove":  # The old form takes no directive.
                raise cannot_tell(f"{place} copies {value} from an entry that is to change")
            self.insert(place.source, place.entry.block, place.path, key, value)
        else:
            parent = at(top, path[:-1])
            quoted = isinstance(parent, Dictionary) and path[-1] in parent.patterns
            name = f'"{path[-1]}"' if quoted else path[-1]
            self.append(file, top, path[:-1], name, f"{{ {splice.written(key, value)} }}")

    def set(self, file: Path, top: Dictionary, path: Keys, value: str | None) -> None:
        """Move the entry at `path` towards `value`. A sub-dictionary is replaced, not merged."""
        node = at(top, path)
        place = self.own_place(node)
        if value is None and place:
            self.edit(place.source, splice.remove(place.source.text, place.entry))
        elif value is not None and place and not self._merged(node):
            self.replace(place, value)
        else:
            if node and (value is None or isinstance(node, Dictionary)):
                if isinstance(node, Value) and node.copied:
                    self._remove_from_earlier_blocks(at(top, path[:-1]), path[-1])
                self.append(file, top, path[:-1], "#remove", path[-1])
            if value is not None:
                self.append(file, top, path[:-1], path[-1], value)

    def _remove_from_earlier_blocks(self, parent: Value | Dictionary | None, key: str) -> None:
        """A #remove acts within its block, before that is merged with others of the same name."""
        for source, path, entry in parent.places[:-1] if isinstance(parent, Dictionary) else ():
            if self.files.holds(source.path) and entry.block and not entry.values:
                self.insert(source, entry.block, path, "#remove", key)

    @staticmethod
    def _merged(node: Value | Dictionary | None) -> bool:
        """Whether a dictionary holds more than its last block gives it."""
        if not isinstance(node, Dictionary):
            return False
        bases = node.parent.bases if node.parent else []
        key = node.places[-1].entry.name
        return len(node.places) > 1 or any(
            isinstance(base.entries.get(key), Dictionary) for base in bases
        )

    def own_place(self, node: Value | Dictionary | None) -> Place | None:
        """Where `node` is written, if that is in the case and written for it alone."""
        if isinstance(node, Value):
            place = None if node.copied else node.place
        else:
            place = node.places[-1] if node and node.places else None
        return place if place and self.files.holds(place.source.path) else None

    def recorded(self, name: str) -> Source | None:
        """A file that was edited, even if it has since been gzipped or unpacked."""
        file = stored(self.files.case / name.removesuffix(".gz"))
        return self.files.read(file) if file else None

    def uncomment(self, comments: list[Comment]) -> None:
        for file, path, text in comments:
            if source := self.recorded(file):
                for entry in source.root.find(path):
                    if edit := splice.remove_comment(source.text, entry, text):
                        self.edit(source, edit)
        self.flush()

    def undo(self, changes: list[Change]) -> None:
        """Take back each change that still stands, wherever other edits have moved it."""
        # A flush has the file parsed again, so only changes whose blocks overlap wait for one.
        edited: set[Keys] = set()
        enclosing: set[Keys] = set()
        for change in reversed(changes):
            block = (change.file, *change.path[:-1])
            lineage = {block[:depth] for depth in range(1, len(block) + 1)}
            if block in enclosing or lineage & edited:
                self.flush()
                edited, enclosing = set(), set()
            edited.add(block)
            enclosing |= lineage
            if not (source := self.recorded(change.file)):
                continue
            standing = [
                entry
                for entry in source.root.find(change.path)
                if same(source.text[slice(*splice.value_span(entry))], change.new)
            ]
            if standing and change.old is None:
                self.edit(source, splice.remove(source.text, standing[-1]))
            elif standing and change.old is not None:
                self.edit(source, splice.replace_value(standing[-1], change.old))
        self.flush()


def at(top: Dictionary, path: Keys) -> Value | Dictionary | None:
    """What lies under exactly these keys, with no pattern matching."""
    node: Value | Dictionary | None = top
    for key in path:
        node = node.entries.get(key) if isinstance(node, Dictionary) else None
    return node


def text_of(node: Value | Dictionary | None) -> str | None:
    """A resolved value or dictionary as text that would give it again."""
    if not isinstance(node, Dictionary):
        return node.text if node else None
    entries = [splice.written(key, text_of(child) or "") for key, child in node.entries.items()]
    return " ".join(["{", *entries, "}"])


def same(one: str | None, other: str | None) -> bool:
    """Whether two texts differ only in white space and comments."""
    if one is None or other is None or one == other:
        return one == other
    return [token.text for token in tokenize(one)] == [token.text for token in tokenize(other)]


def set_entries(file: Path, entries: Mapping[str, str | None]) -> None:
    """Set entries such as `{"solvers/p/tolerance": "1e-9"}` in a case that we own; None removes.

    Keys are as written, without quotes. Missing dictionaries are made, and a value may be a
    `{ ... }` block. Whatever inherits from an entry follows it.
    """
    file = file.absolute()
    editor = Editor(CaseFiles(case_of(file)))
    for path, value in entries.items():
        keys = tuple(key.strip('"') for key in path.split("/"))
        skip = {"functions"} - {keys[0]}
        top = resolve(editor.files, file, skip)
        # Removing an entry can uncover an earlier one of the same name.
        for _ in range(20):
            node = at(top, keys)
            repeated = isinstance(node, Dictionary) and len(node.places) > 1
            if not repeated and (value is not None or not node):
                break
            editor.set(file, top, keys, None)
            editor.flush()
            top = resolve(editor.files, file, skip)
        else:
            raise UserError(f"Cannot remove {path} from {file}. Remove it by hand.")
        editor.set(file, top, keys, value)
        editor.flush()
    editor.files.save()

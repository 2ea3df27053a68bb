"""Make resolved dictionaries hold given values, by the least text, and note each change."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import splice
from pcgbandit_server.foam.editing.files import CaseFiles, Source
from pcgbandit_server.foam.editing.resolve import Dictionary, Place, Value, case_of, resolve
from pcgbandit_server.foam.editing.syntax import Block, Entry

Keys = tuple[str, ...]


@dataclass(frozen=True)
class Change:
    """The entry written at `path` in `file` went from `old` (None: it was added) to `new`."""

    file: str
    path: Keys
    old: str | None
    new: str


class Editor:
    """Edits gather until `flush`, so that they all refer to one version of each text."""

    def __init__(self, files: CaseFiles) -> None:
        self.files = files
        self.changes: list[Change] = []
        self._splices: dict[Source, list[splice.Splice]] = defaultdict(list)

    def flush(self) -> None:
        for source, splices in self._splices.items():
            self.files.write(source.path, splice.apply(source.text, splices))
        self._splices.clear()

    def _edit(
        self, source: Source, edit: splice.Splice, path: Keys, old: str | None, new: str
    ) -> None:
        if not self.files.holds(source.path):
            raise UserError(
                f"{source.path} would have to change, but it lies outside the case "
                f"{self.files.case}. Replace the link to it with a copy, and try again."
            )
        self._splices[source].append(edit)
        self.changes.append(Change(self.files.name(source.path), path, old, new))

    def replace(self, place: Place, value: str) -> None:
        old = place.source.text[slice(*splice.value_span(place.entry))]
        self._edit(place.source, splice.replace_value(place.entry, value), place.path, old, value)

    def insert(
        self,
        source: Source,
        path: Keys,
        block: Block,
        key: str,
        value: str,
        after: Entry | None = None,
    ) -> None:
        edit = splice.insert(source.text, block, key, value, after)
        self._edit(source, edit, (*path, key.strip('"')), None, value)

    def append(self, file: Path, top: Dictionary, path: Keys, key: str, value: str) -> None:
        """Add an entry at the end of the dictionary at `path`, where it has the last word.

        If that dictionary is written outside the case or not at all, write it in its parent:
        OpenFOAM merges the two.
        """
        if not path:
            source = self.files.read(file)
            return self.insert(source, (), source.root, key, value)
        parent, node = at(top, path[:-1]), at(top, path)
        place = node.places[-1] if isinstance(node, Dictionary) and node.places else None
        if place and place.entry.block and self.files.holds(place.source.path):
            return self.insert(place.source, place.path, place.entry.block, key, value)
        quoted = isinstance(parent, Dictionary) and path[-1] in parent.patterns
        ending = "" if value.startswith("{") or key.startswith("#") else ";"
        name = f'"{path[-1]}"' if quoted else path[-1]
        return self.append(file, top, path[:-1], name, f"{{ {key} {value}{ending} }}")

    def set(self, file: Path, top: Dictionary, path: Keys, value: str | None) -> None:
        """Move the entry at `path` towards `value`. A sub-dictionary is replaced, not merged."""
        node = at(top, path)
        place = self._own_place(node)
        if value is None:
            if place:
                self._edit(
                    place.source,
                    splice.remove(place.source.text, place.entry),
                    place.path,
                    None,
                    "",
                )
            elif node:
                self.append(file, top, path[:-1], "#remove", path[-1])
        elif place:
            self.replace(place, value)
        else:
            if isinstance(node, Dictionary) and value.startswith("{"):
                self.append(file, top, path[:-1], "#remove", path[-1])
            self.append(file, top, path[:-1], path[-1], value)

    def _own_place(self, node: Value | Dictionary | None) -> Place | None:
        if isinstance(node, Value):
            place = None if node.copied else node.place
        else:
            place = node.places[-1] if node and node.places else None
        return place if place and self.files.holds(place.source.path) else None


def at(top: Dictionary, path: Keys) -> Value | Dictionary | None:
    """What lies under exactly these keys, with no pattern matching."""
    node: Value | Dictionary | None = top
    for key in path:
        node = node.entries.get(key) if isinstance(node, Dictionary) else None
    return node


def set_entries(file: Path, entries: Mapping[str, str | None]) -> None:
    """Set entries such as `{"solvers/p/tolerance": "1e-9"}` in a case that we own; None removes.

    Keys are as written, without quotes. Missing dictionaries are made, and a value may be a
    `{ ... }` block. Whatever inherits from an entry follows it.
    """
    file = file.absolute()
    editor = Editor(CaseFiles(case_of(file)))
    for path, value in entries.items():
        keys = tuple(key.strip('"') for key in path.split("/"))
        editor.set(file, resolve(editor.files, file), keys, value)
        editor.flush()
        while value is None and at(top := resolve(editor.files, file), keys):
            editor.set(file, top, keys, None)
            editor.flush()
    editor.files.save()

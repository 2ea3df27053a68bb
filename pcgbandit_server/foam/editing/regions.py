"""A case's fvSolution and faSolution files: the fields that each entry serves, and its edits."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.dictionary import Dictionary
from pcgbandit_server.foam.editing.editor import Editor, at, same, text_of
from pcgbandit_server.foam.editing.files import CaseFiles, unsure
from pcgbandit_server.foam.editing.library import CONTROL_DICT
from pcgbandit_server.foam.editing.resolve import resolve

DEFAULT_REGION = "region0"
FINITE_AREA = "finite-area"

# For each solver entry, the text that some of its keys should have. None: the key is absent.
Settings = dict[str, dict[str, str | None]]


@dataclass
class Region:
    files: CaseFiles
    file: Path
    name: str
    _top: Dictionary | None = None

    def read(self) -> tuple[Dictionary, Dictionary]:
        """The whole file as it now stands, and its `solvers`."""
        top = self._top
        if not top or not all(map(self.files.is_current, top.sources)):
            top = self._top = resolve(self.files, self.file)
        solvers = top.entries.get("solvers")
        return top, solvers if isinstance(solvers, Dictionary) else Dictionary()

    @cached_property
    def stored_fields(self) -> list[str]:
        """The fields that have initial conditions."""
        below = "" if self.name == DEFAULT_REGION else self.name
        folders = [self.files.case / start / below for start in ("0", "0.orig", "processor0/0")]
        names = [file.name for folder in folders for file in folder.glob("[!.]*") if file.is_file()]
        return sorted({name.removesuffix(".gz").removesuffix(".orig") for name in names})

    def fields_by_entry(
        self, solvers: Dictionary, named: tuple[str, ...] = ()
    ) -> dict[str, list[str]]:
        """The fields that each entry serves, of those stored, spelt out in a key or `named`."""
        names = [name for name in named if name not in solvers.patterns] + self.stored_fields
        for key in solvers.entries:
            names += (
                re.findall(r"[A-Za-z]\w*(?:\.\w+)*", key.replace("\\.", "."))
                if key in solvers.patterns
                else [key]
            )
        served: dict[str, list[str]] = {key: [] for key in solvers.entries}
        for field in dict.fromkeys(filter(None, (name.removesuffix("Final") for name in names))):
            for found in {solvers.key_for(field), solvers.key_for(field + "Final")}:
                if found is not None:
                    served[found].append(field)
        return served

    def reshape(self, editor: Editor, wanted: Settings) -> None:
        """Edit until every entry has its `wanted` settings.

        An entry waits for those that it copies from, so that it needs no text of its own where
        inheritance already does the job.
        """
        attempts: Counter[tuple[str, str]] = Counter()
        while True:
            top, solvers = self.read()
            wrong = {
                entry: (name, key)
                for name, entry in solvers.dictionaries()
                for key, text in reversed(wanted.get(name, {}).items())
                if not same(text_of(entry.entries.get(key)), text)
            }
            if not wrong:
                return
            # A repeated block can make two entries copy from each other.
            ready = [entry for entry in wrong if wrong.keys().isdisjoint(entry.bases)]
            for name, key in map(wrong.__getitem__, ready or list(wrong)[:1]):
                attempts[name, key] += 1
                if attempts[name, key] > 3:
                    raise unsure(f"{self.file} overrides or protects {key} in {name}")
                editor.set(self.file, top, ("solvers", name, key), wanted[name][key])
            editor.flush()

    def verify(self, before: Dictionary, wanted: Settings) -> None:
        """Fail unless the edits made the `wanted` settings and changed nothing else."""
        after = self.read()[0]
        old, new = before.plain(), after.plain()
        for name, settings in wanted.items():
            for key, text in settings.items():
                node = at(after, ("solvers", name, key))
                if not same(text_of(node), text):
                    raise unsure(f"{self.file} shares {key} in {name} with an entry that differs")
                for plain in (old, new):
                    plain["solvers"][name].pop(key, None)
        if old != new:
            raise unsure(
                f"In {self.file}, a change of solver would also alter {_difference(old, new)}"
            )


def _difference(old: Mapping, new: Mapping) -> str:
    key = next(key for key in (*old, *new) if old.get(key) != new.get(key))
    if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
        return f"{key}/{_difference(old[key], new[key])}"
    return key


def find_regions(files: CaseFiles) -> list[Region]:
    system = files.case / "system"
    if not os.path.lexists(files.case / CONTROL_DICT):
        raise UserError(
            f"{files.case} is not an OpenFOAM case: it has no {CONTROL_DICT}. "
            "Give the folder that holds system/."
        )
    folders = [system, *sorted(system.glob("*/")), *sorted(system.glob("*/*/"))]
    return [
        Region(files, file, _region_name(file.relative_to(system)))
        for folder in folders
        for file in (folder / "fvSolution", folder / "faSolution")
        if os.path.lexists(file)
    ]


def _region_name(file: Path) -> str:
    """Apart from the default region's, it is also where the fields lie in a time folder."""
    if file.name == "fvSolution":
        return file.parent.name or DEFAULT_REGION
    return (file.parent if FINITE_AREA in file.parts else file.parent / FINITE_AREA).as_posix()

"""A case's fvSolution and faSolution files: the fields that each entry serves, and its edits."""

import glob
import os
import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import getitem
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.dictionary import Dictionary
from pcgbandit_server.foam.editing.editor import Editor, Keys, at, same, text_of
from pcgbandit_server.foam.editing.files import CaseFiles, cannot_tell, stored
from pcgbandit_server.foam.editing.library import CONTROL_DICT, NAME
from pcgbandit_server.foam.editing.resolve import resolve
from pcgbandit_server.foam.install.fork import is_org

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
        solvers = at(top, solvers_path(top))
        return top, solvers if isinstance(solvers, Dictionary) else Dictionary()

    def switched(self) -> list[str]:
        """The keys of the entries that name PCGBandit."""
        return [key for key, entry in self.read()[1].dictionaries() if entry.text("solver") == NAME]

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
                    raise cannot_tell(f"{self.file} overrides or protects {key} in {name}")
                editor.set(self.file, top, (*solvers_path(top), name, key), wanted[name][key])
            editor.flush()

    def verify(self, before: Dictionary, wanted: Settings) -> None:
        """Fail unless the edits made the `wanted` settings and changed nothing else."""
        after, path = self.read()[0], solvers_path(before)
        old, new = before.plain(), after.plain()
        for name, settings in wanted.items():
            for key, text in settings.items():
                node = at(after, (*path, name, key))
                if not same(text_of(node), text):
                    raise cannot_tell(
                        f"{self.file} shares {key} in {name} with an entry that differs"
                    )
                for plain in (old, new):
                    reduce(getitem, path, plain)[name].pop(key, None)
        if old != new:
            raise cannot_tell(
                f"In {self.file}, a change of solver would also alter {_difference(old, new)}"
            )


def solvers_path(top: Dictionary) -> Keys:
    """`select NAME;` at the top of the file puts the dictionary NAME in the file's place."""
    selected = top.key_for(top.text("select")) if "select" in top.entries else None
    return (selected, "solvers") if selected else ("solvers",)


def _difference(old: Mapping, new: Mapping) -> str:
    key = next(key for key in (*old, *new) if old.get(key) != new.get(key))
    if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
        return f"{key}/{_difference(old[key], new[key])}"
    return key


def find_regions(files: CaseFiles, known: Collection[str] = ()) -> tuple[list[Region], list[str]]:
    """The regions, including those whose files are `known`, and the files that belong to none."""
    system = files.case / "system"
    if not _present(files.case / CONTROL_DICT):
        raise UserError(
            f"{files.case} is not an OpenFOAM case: it has no {CONTROL_DICT}. "
            "Give the folder that holds system/."
        )
    regions, drafts = [], []
    for folder in (system, *sorted(system.glob("*/")), *sorted(system.glob("*/*/"))):
        for file in filter(_present, (folder / "fvSolution", folder / "faSolution")):
            if files.name(file) in known or _is_region(files.case, folder.relative_to(system)):
                regions.append(Region(files, file, _region_name(file.relative_to(system))))
            else:
                drafts.append(files.name(file))
    return regions, drafts


def _present(file: Path) -> bool:
    return os.path.lexists(file) or stored(file) is not None


def _is_region(case: Path, folder: Path) -> bool:
    """OpenFOAM reads system/NAME only for a mesh of that name. Before the meshing, that shows in
    the region's fields or properties, in a list of regions, or in the script that makes it."""
    name = (folder.parent if folder.name == FINITE_AREA else folder).as_posix()
    parents = ("constant", "[0-9]*", "processor*/constant")
    if name == "." or any(any(case.glob(f"{each}/{glob.escape(name)}/")) for each in parents):
        return True
    if is_org() and resolve(CaseFiles(case), case / CONTROL_DICT, {"functions"}).get(
        f"regionSolvers/{name}", patterns=False
    ):
        return True
    listing = case / "constant/regionProperties"
    if stored(listing):
        regions = resolve(CaseFiles(case), listing).text("regions")
        if name in re.findall(r'[^\s()"]+', regions):
            return True
    mention = rf"""(-region\s+|system/)["']?{re.escape(name)}(?![\w./-])"""
    return re.search(mention, run_scripts(case)) is not None


def run_scripts(case: Path) -> str:
    """The text of the case's Allrun and its parts."""
    scripts = [script for script in case.glob("Allrun*") if script.is_file()]
    return "\n".join(script.read_text(errors="surrogateescape") for script in scripts)


def _region_name(file: Path) -> str:
    """Apart from the default region's, it is also where the fields lie in a time folder."""
    if file.name == "fvSolution":
        return file.parent.name or DEFAULT_REGION
    return (file.parent if FINITE_AREA in file.parts else file.parent / FINITE_AREA).as_posix()

"""Copies a case without its results, so that nothing done to the copy reaches the original."""

import os
import re
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import read_dictionary
from pcgbandit_server.foam.running.case import Case, time_folders

RESULTS = re.compile(
    r"log(\..*)?|.*\.log|processors?\d+(_.*)?|postProcessing|dynamicCode|VTK|\.git"
)


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(
            f"{folder} already exists, and nothing in it will be overwritten. "
            "Choose another folder with --output, or remove that one."
        )


def require_outside(folder: Path, source: Path) -> None:
    if folder.resolve().is_relative_to(source.resolve()):
        raise UserError(f"{folder} lies inside the case {source}. Choose an --output outside it.")


def copy_case(source: Path, target: Path, end_time: float | None = None) -> None:
    """Copy `source` into `target`, over any files of the same name."""
    source = source.resolve()
    require_outside(target, source)
    skipped: set[Path] = set()
    for case in {source, *[each.path for each in Case.all_in(source)]}:
        skipped.update(path for path in case.iterdir() if RESULTS.fullmatch(path.name))
        if Case(case).exists:
            skipped.update(_later_times(case, (source / "Allrun").exists(), end_time))
    _copy(source, target, source, skipped, ())


def _later_times(case: Path, afresh: bool, end_time: float | None) -> list[Path]:
    """All but the first time and the one to start from. A finished run starts again."""
    start = Case(case).start_time
    resumes = read_dictionary(case / "system/controlDict").text("startFrom") == "latestTime"
    end = end_time or Case(case).number("endTime")
    folders = time_folders(case)
    if resumes and folders:
        start = float(folders[-1].name)
        if afresh or (end is not None and start >= end * (1 - 1e-9)):
            return folders[1:]
    return [folder for folder in folders[1:] if float(folder.name) != start]


def _copy(
    source: Path, target: Path, root: Path, skipped: Collection[Path], above: tuple[Path, ...]
) -> None:
    real = source.resolve() if source.exists() else source
    if real in above or target.resolve().is_relative_to(real):
        raise UserError(f"The link {source} leads to a folder that holds the case. Remove it.")
    target.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        copy = target / path.name
        if path in skipped:
            continue
        leads_to = Path(os.path.realpath(path))
        inside = leads_to.is_relative_to(root) and not {leads_to, *leads_to.parents} & {*skipped}
        if path.is_symlink() and inside and path.is_relative_to(root) and real == source:
            copy.symlink_to(os.path.relpath(leads_to, source))
        elif path.is_dir():
            _copy(path, copy, root, skipped, (*above, real))
        elif path.is_file():  # A link out of the case becomes a copy of what it leads to.
            shutil.copyfile(path, copy)
            copy.chmod(path.stat().st_mode & 0o777 | stat.S_IWUSR)

"""Copies a case, so that nothing done to the copy reaches the original."""

import os
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

from pcgbandit_server.errors import UserError


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(
            f"{folder} already exists, and nothing in it will be overwritten. "
            "Choose another folder with --output, or remove that one."
        )


def require_outside(folder: Path, source: Path) -> None:
    if folder.resolve().is_relative_to(source.resolve()):
        raise UserError(f"{folder} lies inside the case {source}. Choose an --output outside it.")


def copy_case(source: Path, target: Path, left_out: Collection[Path] = ()) -> None:
    """Copy a folder or a file to `target`, over any files of the same name."""
    if source.is_file():
        target.parent.mkdir(parents=True, exist_ok=True)
        _copy_file(source, target)
        return
    source = source.resolve()
    require_outside(target, source)
    _copy(source, target, source, frozenset(left_out), ())


def _copy_file(file: Path, copy: Path) -> None:
    shutil.copyfile(file, copy)
    original = file.stat()
    copy.chmod(original.st_mode & 0o777 | stat.S_IWUSR)
    os.utime(copy, ns=(original.st_atime_ns, original.st_mtime_ns))


def _copy(
    source: Path, target: Path, root: Path, skipped: frozenset[Path], above: tuple[Path, ...]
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
        inside = leads_to.is_relative_to(root) and skipped.isdisjoint([leads_to, *leads_to.parents])
        if path.is_symlink() and inside and path.is_relative_to(root) and real == source:
            copy.symlink_to(os.path.relpath(leads_to, source))
        elif path.is_dir():
            _copy(path, copy, root, skipped, (*above, real))
        elif path.is_file():  # A link out of the case becomes a copy of what it leads to.
            _copy_file(path, copy)

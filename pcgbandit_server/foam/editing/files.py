"""The text files of one case, edited in memory and then saved together or not at all."""

import difflib
import os
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.syntax import Block, parse

MAX_BYTES = 16 << 20


@dataclass(eq=False)
class Source:
    """One version of a file. `path` has its symlinks resolved."""

    path: Path
    text: str

    @cached_property
    def root(self) -> Block:
        return parse(self.text, str(self.path))


class CaseFiles:
    def __init__(self, case: Path) -> None:
        self.case = case.resolve()
        self._saved: dict[Path, str] = {}
        self._sources: dict[Path, Source] = {}
        self._edited: dict[Path, None] = {}

    def read(self, path: Path) -> Source:
        path = Path(os.path.realpath(path))
        if path not in self._sources:
            self._saved[path] = _read(path)
            self._sources[path] = Source(path, self._saved[path])
        return self._sources[path]

    def is_current(self, source: Source) -> bool:
        return self._sources[source.path] is source

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self.case)

    def name(self, path: Path) -> str:
        return path.relative_to(self.case).as_posix()

    def write(self, path: Path, text: str) -> None:
        """Stage a file's new text. Empty text stands for no file."""
        real = Path(os.path.realpath(path))
        if not self.holds(real):
            raise outside_error(real)
        if real not in self._saved:
            self._saved[real] = _read(real) if real.exists() else ""
        self._sources[real] = Source(real, text)
        self._edited[real] = None

    def changed(self) -> list[Path]:
        """The files that differ from the disk, in the order of their first edit."""
        return [path for path in self._edited if self._sources[path].text != self._saved[path]]

    def diff(self) -> str:
        lines: list[str] = []
        for path in self.changed():
            old, new = (
                re.findall(r".*\n|.+", text)
                for text in (self._saved[path], self._sources[path].text)
            )
            lines += difflib.unified_diff(old, new, f"a/{self.name(path)}", f"b/{self.name(path)}")
        unended = "\n\\ No newline at end of file\n"
        return "".join(line if line.endswith("\n") else line + unended for line in lines)

    def save(self, first: Path | None = None) -> None:
        """Write all new texts beside their files, then rename them into place in order."""
        paths = sorted(self.changed(), key=lambda path: path != first)
        staged: dict[Path, Path] = {}
        done = []
        try:
            for path in paths:
                if (_read(path) if path.exists() else "") != self._saved[path]:
                    raise UserError(f"{path} changed while it was being edited. Try again.")
                staged[path] = _stage(path, self._sources[path].text)
            for path in paths:
                _install(staged[path], path)
                done.append(path)
        except BaseException as error:
            for finished in reversed(done):
                _install(_stage(finished, self._saved[finished]), finished)
            if isinstance(error, OSError):
                raise UserError(
                    f"Cannot write {path}: {error.strerror}. Nothing was changed. "
                    "Check its folder's permissions and free space."
                ) from error
            raise
        finally:
            for temporary in staged.values():
                temporary.unlink(missing_ok=True)
        self._saved.update({path: self._sources[path].text for path in paths})


def unsure(reason: str) -> UserError:
    return UserError(
        f"{reason}, so the effect of an edit cannot be known without running the case. "
        "Nothing was written. Mend that, or edit by hand as docs/your-case.md shows."
    )


def outside_error(path: Path) -> UserError:
    return UserError(
        f"{path} would have to change, but it lies outside the case, and others may use it. "
        "Replace the link to it with a copy and try again. Nothing was written."
    )


def _read(path: Path) -> str:
    if not os.path.isfile(path):
        raise UserError(f"{path} is missing or is not a file. Check the case's path and links.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is larger than {MAX_BYTES >> 20} MB. Edit the case by hand.")
        return path.read_bytes().decode(errors="surrogateescape")
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error


def _stage(path: Path, text: str) -> Path:
    descriptor, name = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode(errors="surrogateescape"))
            file.flush()
            os.fsync(descriptor)
        like = (path if path.exists() else path.parent).stat()
        os.chmod(name, like.st_mode & (0o777 if path.exists() else 0o666))
        # Root, as in a container, may keep the owner; anyone may keep a group that they are in.
        with suppress(OSError):
            os.chown(name, like.st_uid if os.geteuid() == 0 else -1, like.st_gid)
    except BaseException:
        os.unlink(name)
        raise
    return Path(name)


def _install(staged: Path, path: Path) -> None:
    empty = staged.stat().st_size == 0
    os.replace(staged, path)
    if empty:
        path.unlink()

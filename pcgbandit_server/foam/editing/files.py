"""The text files of one case, edited in memory and then saved together or not at all."""

import difflib
import gzip
import io
import os
import re
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.syntax import Block, parse
from pcgbandit_server.foam.install.fork import is_org
from pcgbandit_server.store.files import stage

MAX_BYTES = 16 << 20


@dataclass(eq=False)
class Source:
    """One version of a file. `path` has its symlinks resolved."""

    path: Path
    text: str

    @cached_property
    def root(self) -> Block:
        return parse(self.text, str(self.path))


def stored(path: Path) -> Path | None:
    """The file that OpenFOAM opens for `path`: itself, or else gzipped or, in .org, its .orig."""
    names = [f"{path}{end}" for end in ("", ".gz", *[".orig"] * is_org())]
    return next((Path(name) for name in names if os.path.isfile(name)), None)


class CaseFiles:
    """`archives` has the bytes of gzipped files, to be written again if their text comes back."""

    def __init__(self, case: Path) -> None:
        self.case = case.resolve()
        self.archives: dict[str, bytes] = {}
        self._bytes: dict[Path, bytes] = {}
        self._saved: dict[Path, str] = {}
        self._sources: dict[Path, Source] = {}
        self._edited: dict[Path, None] = {}

    def read(self, path: Path) -> Source:
        path = Path(os.path.realpath(stored(path) or path))
        if path not in self._sources:
            self._load(path)
            self._sources[path] = Source(path, self._saved[path])
        return self._sources[path]

    def _load(self, path: Path) -> None:
        self._bytes[path] = _read(path)
        self._saved[path] = _decode(path, self._bytes[path])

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
        if real not in self._saved and real.exists():
            self._load(real)
        self._saved.setdefault(real, "")
        if real.suffix == ".gz":
            self.archives.setdefault(self.name(real), self._bytes[real])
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
                if (_read(path) if path.exists() else b"") != self._bytes.get(path, b""):
                    raise UserError(f"{path} changed while it was being edited. Try again.")
                staged[path] = stage(path, self._encode(path))
            for path in paths:
                _install(staged[path], path)
                done.append(path)
        except BaseException as error:
            for finished in reversed(done):
                _install(stage(finished, self._bytes.get(finished, b"")), finished)
            if isinstance(error, OSError):
                raise UserError(
                    f"Cannot write {path}: {error.strerror}. Nothing was changed. "
                    "Check its folder's permissions and free space."
                ) from error
            raise
        finally:
            for temporary in staged.values():
                temporary.unlink(missing_ok=True)

    def _encode(self, path: Path) -> bytes:
        text = self._sources[path].text
        content = text.encode(errors="surrogateescape")
        if path.suffix != ".gz":
            return content
        original = self.archives[self.name(path)]
        return original if _decode(path, original) == text else gzip.compress(content, mtime=0)


def cannot_tell(reason: str) -> UserError:
    return UserError(
        f"{reason}, so the case cannot be edited safely. Nothing was written. "
        "Mend that, or edit by hand as docs/your-case.md shows."
    )


def outside_error(path: Path) -> UserError:
    return UserError(
        f"{path} would have to change, but it lies outside the case, and others may use it. "
        "Replace the link to it with a copy and try again. Nothing was written."
    )


def _read(path: Path) -> bytes:
    if not os.path.isfile(path):
        raise UserError(f"{path} is missing or is not a file. Check the case's path and links.")
    try:
        with path.open("rb") as file:
            return _within_limit(path, file.read(MAX_BYTES + 1))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error


def _decode(path: Path, content: bytes) -> str:
    if path.suffix == ".gz":
        try:
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise UserError(f"Cannot unpack {path}: {error}. Restore it.") from error
    return _within_limit(path, content).decode(errors="surrogateescape")


def _within_limit(path: Path, content: bytes) -> bytes:
    if len(content) > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES >> 20} MB. Edit the case by hand.")
    return content


def _install(staged: Path, path: Path) -> None:
    empty = staged.stat().st_size == 0
    os.replace(staged, path)
    if empty:
        path.unlink()

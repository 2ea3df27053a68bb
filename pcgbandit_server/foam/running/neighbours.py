"""Finds the files and folders beside a case that its script or its dictionaries refer to."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pcgbandit_server.foam.running import scripts
from pcgbandit_server.foam.running.case import Case

LARGEST_DICTIONARY = 1 << 20  # A larger file is a mesh, a surface or a field's values.
_UPWARDS = re.compile(r"(?<![\w.])\.\.(?![\w.])(?:/[\w.+@*?-]+)*")
_PARENT = re.compile(r"\bdirname\b.*(PWD|pwd)|\$\{PWD%")
_ELSEWHERE = re.compile(r"""\$\{?(WM|FOAM)_\S*|(?<![^\s=<>'])"?/\S*""")  # Absolute paths
_INCLUDE = re.compile(r'#s?include\w*\s+"[^"\n]*"|\b(?!warmStart)\w+\s+"[^"\n]*\.\.[^"\n]*"')


def neighbours(folder: Path, script: Path | None, avoid: Path) -> list[Path]:
    """They lie outside `folder`, and none holds it or `avoid`. Their own scripts count too."""
    found: list[Path] = []
    pending = [(folder, list(scripts.reached_from(script)) if script else [])]
    while pending:
        top, called = pending.pop()
        for path in _referred_to(top, called):
            entry = _entry_towards(path, (folder, avoid))
            if entry and not any(entry.is_relative_to(each) for each in (folder, *found)):
                found.append(entry)
                if entry.is_dir():
                    pending.append((entry, scripts.scripts_in(entry) if script else []))
    return sorted(found)


def _referred_to(top: Path, called: list[Path]) -> Iterator[Path]:
    for file in called:
        code = scripts.code_of(file)
        yield from _paths(code, file.parent)
        # `cd ..` and `../$name` leave the rest open: take the folders there that it names.
        steps = {up for up in _UPWARDS.findall(code) if not up.strip("./")}
        steps |= {".."} if _PARENT.search(code) else set()
        words = _ELSEWHERE.sub("", code)
        for above in {Path(os.path.normpath(file.parent / up)) for up in steps}:
            for each in () if above.is_relative_to(top) else above.iterdir():
                if scripts.names(words, each.name) and not (file.parent / each.name).exists():
                    yield each
    for case in Case.all_in(top) or [Case(top)]:
        folders = ("system", "constant", "0", "0.orig") if case.exists else (".",)
        for file in (file for name in folders for file in (case.path / name).rglob("*")):
            if file.is_file() and file.stat().st_size < LARGEST_DICTIONARY:
                text = file.read_text(errors="replace")
                for entry in _INCLUDE.findall(re.sub(r"//.*", "", text)) if ".." in text else ():
                    base = case.path / next((n for n in folders[:2] if f"<{n}>" in entry), "")
                    relative = entry[0] == "#" and not re.search(r'"(\./|[$<])', entry)
                    yield from _paths(entry, file.parent if relative else base)


def _paths(text: str, base: Path) -> Iterator[Path]:
    """Those that lead upwards, as far as they exist: the rest may be made by a script."""
    for word in set(_UPWARDS.findall(text)):
        parts = word.split("/")
        ups = next((i for i, part in enumerate(parts) if part != ".."), len(parts))
        start = Path(os.path.normpath(base.joinpath(*parts[:ups])))
        for length in range(len(parts), ups, -1):
            if matches := glob.glob("/".join(parts[ups:length]), root_dir=start):
                yield from (Path(os.path.normpath(start / match)) for match in matches)
                break


def _entry_towards(path: Path, kept_out: tuple[Path, Path]) -> Path | None:
    """The outermost folder on the way to `path` that holds neither of `kept_out`."""
    for each in [*reversed(path.parents), path]:
        if not any(other.is_relative_to(each) for other in kept_out):
            return each
    return None

"""The part of a log that explains a failure."""

import os
from pathlib import Path

TAIL_BYTES = 65_536


def end_of(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - TAIL_BYTES))
        return file.read().decode(errors="replace")


def crashed_on_exit(log: Path) -> bool:
    """Some builds of some stock solvers free memory twice after `End`, and can hang on it."""
    return log.exists() and "[stack trace]" in end_of(log).partition("\nEnd\n")[2]


def tail(log: Path, lines: int = 20) -> str:
    """Return the end of `log` for an error message, without the frames of a stack trace."""
    kept = [line for line in end_of(log).splitlines() if line.strip() and not _is_frame(line)]
    return f"The end of {log}:\n" + "\n".join(f"    {line}" for line in kept[-lines:])


def _is_frame(line: str) -> bool:
    return line.partition("] ")[2].startswith("#") if line[0] == "[" else line[0] == "#"

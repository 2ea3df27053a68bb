"""Finds a case's script, and reads what must be known of it before it runs."""

import os
import re
from codecs import BOM_UTF8
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.running.case import Case

USUAL = "Allrun"
AS_IT_IS = "Or prepare the case yourself and give --from, which needs no script."
_MESHER = re.compile(r"\b((block|PDRblock|cartesian\w*|foamy\w+)Mesh|(?!chemkin)\w+ToFoam)\b")
_CLEARS_PRELOAD = re.compile(
    r"\bLD_PRELOAD=(?!.*\$\{?LD_PRELOAD)|\bunset\b.*\bLD_PRELOAD\b|\benv +-i\b"
)


def scripts_in(folder: Path) -> list[Path]:
    """The files directly in `folder` that are scripts, by their name or by their first bytes."""
    found = []
    for file in sorted(filter(Path.is_file, folder.iterdir())):
        with file.open("rb") as stream:
            if file.name.startswith("All") or file.suffix == ".sh" or stream.read(2) == b"#!":
                found.append(file)
    return found


def code_of(file: Path) -> str:
    """Its text, without comments."""
    return re.sub(r"(?m)(^|[ \t])#.*", "", file.read_text(errors="replace"))


def names(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text))


def reached_from(script: Path) -> dict[Path, str]:
    """The code of the script, and of each script beside or below it that it leads to by name."""
    folders = {script.parent, *(file.parent for file in script.parent.rglob("All*"))}
    others = {file for folder in folders for file in scripts_in(folder)}
    found, called = dict[Path, str](), {script}
    while called:
        found |= {file: code_of(file) for file in sorted(called)}
        text = "\n".join(found.values())
        called = {file for file in others - found.keys() if names(text, file.name)}
    return found


def text_of(script: Path) -> str:
    return "\n".join(reached_from(script).values())


def makes_mesh(script: Path) -> bool:
    return bool(_MESHER.search(text_of(script)))


def starts_application(script: Path, case: Case) -> bool:
    text = text_of(script)
    return (
        names(text, case.named_application)
        or "application" in text.replace("runApplication", "").lower()
    )


def other_scripts(case: Case) -> list[Path]:
    """Those that would mesh or run a case that has no Allrun, less any that another one calls."""
    useful = [
        file
        for file in scripts_in(case.path)
        if "clean" not in file.name.lower() and (makes_mesh(file) or starts_application(file, case))
    ]
    called = {file for script in useful for file in reached_from(script) if file != script}
    return [file for file in useful if file not in called]


def require_runnable(script: Path, original: Path) -> None:
    """Refuse a script that could not start, that we could not stop, or that leaves its copy."""
    home = re.compile(r"\$HOME\b|\$\{HOME\}|(?<![\w/])~(?=/)")
    for file, code in reached_from(script).items():
        name = original / file.relative_to(script.parent)
        with file.open("rb") as stream:
            first = stream.readline()
        if first.startswith(BOM_UTF8) or first.endswith(b"\r\n"):
            raise UserError(
                f"{name} was saved for Windows, and no shell can run it. Convert it with dos2unix."
            )
        if found := _CLEARS_PRELOAD.search(code):
            raise UserError(
                f"{name} has `{found[0]}`, which would hide its solver from us. Make it keep the "
                f"LD_PRELOAD that it is given. {AS_IT_IS}"
            )
        if names(home.sub(lambda _: os.path.expanduser("~"), code).replace('"', ""), str(original)):
            raise UserError(
                f"{name} names the case by its full path, so it would change the original instead "
                f'of the copy. Write `cd "${{0%/*}}"` and relative paths. {AS_IT_IS}'
            )

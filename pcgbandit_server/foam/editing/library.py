"""The plugin's place in a case's `libs`."""

from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.editor import Editor
from pcgbandit_server.foam.editing.files import CaseFiles
from pcgbandit_server.foam.editing.resolve import Value, resolve

NAME = "PCGBandit"


def names_plugin(token: str) -> bool:
    return Path(token.strip('"')).stem.removeprefix("lib") == NAME


def list_library(editor: Editor) -> None:
    file = editor.files.case / "system/controlDict"
    top = resolve(editor.files, file)
    libs = top.entries.get("libs")
    if not isinstance(libs, Value):
        editor.append(file, top, (), "libs", f"({NAME})")
    elif not any(map(names_plugin, libs.tokens)):
        if libs.tokens[-1:] != (")",):
            raise UserError(f"{libs.place}: libs is not a list. Write it as libs (...);")
        editor.set(file, top, ("libs",), f"({' '.join([*libs.tokens[1:-1], NAME])})")
    editor.flush()


def add_library(case: Path) -> None:
    """Load the plugin in a case that we own, keeping its other libraries."""
    editor = Editor(CaseFiles(case))
    list_library(editor)
    editor.files.save()

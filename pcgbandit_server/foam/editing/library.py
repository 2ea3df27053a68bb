"""The plugin's place in a case's `libs`."""

from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import splice
from pcgbandit_server.foam.editing.dictionary import Dictionary, Place, Value
from pcgbandit_server.foam.editing.editor import Editor
from pcgbandit_server.foam.editing.files import CaseFiles, unsure
from pcgbandit_server.foam.editing.resolve import resolve
from pcgbandit_server.foam.editing.syntax import Token

NAME = "PCGBandit"
CONTROL_DICT = "system/controlDict"


def _names_plugin(token: str) -> bool:
    return Path(token.strip('"')).stem.removeprefix("lib") == NAME


def _read_libs(editor: Editor) -> tuple[Dictionary, Value | None]:
    top = resolve(editor.files, editor.files.case / CONTROL_DICT, skip={"functions"})
    libs = top.entries.get("libs")
    if isinstance(libs, Dictionary):
        raise UserError(f"libs in {CONTROL_DICT} is not a list. Write it as libs (...);")
    return top, libs


def list_library(editor: Editor) -> bool:
    """Add the plugin to the `libs` that counts, which is the last. False if it was there."""
    file = editor.files.case / CONTROL_DICT
    top, libs = _read_libs(editor)
    if libs and any(map(_names_plugin, libs.tokens)) and not libs.doubt:
        return False
    if doubt := top.doubt or (libs.doubt if libs else ""):
        raise unsure(doubt)
    if not libs:
        source = editor.files.read(file)
        application = top.entries.get("application")
        certain = isinstance(application, Value) and not application.doubt
        after = next(source.root.find(["application"]), None) if certain else None
        editor.insert(source, source.root, (), "libs", f"({NAME})", after)
    elif "(" not in libs.tokens[:2] or libs.tokens[-1] != ")":
        raise UserError(f"{libs.place}: libs is not a list. Write it as libs (...);")
    elif (place := editor.own_place(libs)) and place.entry.values[-1].text == ")":
        editor.replace(place, _with_plugin(place))
    else:
        names = libs.tokens[libs.tokens.index("(") + 1 : -1]
        editor.set(file, top, ("libs",), f"({' '.join([*names, NAME])})")
    editor.flush()
    libs = _read_libs(editor)[1]
    if not libs or libs.doubt or NAME not in libs.tokens:
        raise unsure(f"{file} overrides or removes its own libs")
    return True


def _with_plugin(place: Place) -> str:
    text, values = place.source.text, place.entry.values
    last = values[-2]
    if last.text == "(":
        addition = splice.Splice(last.end, last.end, NAME)
    else:
        addition = splice.extend_list(text, last, NAME)
    edited = splice.apply(text, [*_recount(values, +1), addition])
    return edited[values[0].start : values[-1].end + len(edited) - len(text)]


def _recount(values: list[Token], change: int) -> list[splice.Splice]:
    """A list may start with its length."""
    size = values[0]
    return (
        [splice.Splice(size.start, size.end, str(int(size.text) + change))]
        if size.text.isdigit()
        else []
    )


def unlist_library(editor: Editor) -> None:
    """Take the plugin out of a list that has changed since it was put in."""
    place = editor.own_place(_read_libs(editor)[1])
    if place and (ours := [token for token in place.entry.values if token.text == NAME]):
        values = place.entry.values
        for edit in [*_recount(values, -1), splice.remove(place.source.text, ours[-1])]:
            editor.edit(place.source, edit)
        editor.flush()


def add_library(case: Path) -> None:
    """Load the plugin in a case that we own, keeping its other libraries."""
    editor = Editor(CaseFiles(case))
    list_library(editor)
    editor.files.save()

"""The plugin's place in a case's `libs`."""

from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import splice
from pcgbandit_server.foam.editing.dictionary import Dictionary, Place, Value
from pcgbandit_server.foam.editing.editor import Editor
from pcgbandit_server.foam.editing.files import CaseFiles, cannot_tell
from pcgbandit_server.foam.editing.resolve import resolve
from pcgbandit_server.foam.editing.syntax import Token
from pcgbandit_server.foam.install.fork import is_org

NAME = "PCGBandit"
CONTROL_DICT = "system/controlDict"
FILE_NAME = f'"lib{NAME}.so"'


def _item() -> str:
    """openfoam.org takes a name in `libs` as it is."""
    return FILE_NAME if is_org() else NAME


def _names_plugin(token: str) -> bool:
    if is_org():
        return Path(token.strip('"')).name == FILE_NAME.strip('"')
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
    if libs and any(map(_names_plugin, libs.tokens)) and _keeps_its_items(libs):
        return False
    if top.unknown or (libs and not _keeps_its_items(libs)):
        raise cannot_tell(top.unknown or (libs.unknown if libs else ""))
    if not libs:
        source = editor.files.read(file)
        application = top.entries.get("application")
        certain = isinstance(application, Value) and not application.unknown
        after = next(source.root.find(["application"]), None) if certain else None
        editor.insert(source, source.root, (), "libs", f"({_item()})", after)
    elif "(" not in libs.tokens[:2] or libs.tokens[-1] != ")":
        raise UserError(f"{libs.place}: libs is not a list. Write it as libs (...);")
    elif (place := editor.own_place(libs)) and _is_list(place.entry.values):
        editor.replace(place, _with_plugin(place))
    elif libs.unknown:
        raise cannot_tell(libs.unknown)
    else:
        names = libs.tokens[libs.tokens.index("(") + 1 : -1]
        editor.set(file, top, ("libs",), f"({' '.join([*names, _item()])})")
    editor.flush()
    libs = _read_libs(editor)[1]
    if not libs or not _keeps_its_items(libs) or _item() not in libs.tokens:
        raise cannot_tell(f"{file} overrides or removes its own libs")
    return True


def _keeps_its_items(libs: Value) -> bool:
    """A name in the list counts even if others come from a variable or from a file not yet made."""
    return not libs.unknown or (not libs.conditional and _is_list(libs.place.entry.values))


def _is_list(values: list[Token]) -> bool:
    texts = [token.text for token in values]
    return "(" in texts[:2] and texts[-1] == ")"


def _with_plugin(place: Place) -> str:
    text, values = place.source.text, place.entry.values
    last = values[-2]
    if last.text == "(":
        addition = splice.Splice(last.end, last.end, _item())
    else:
        addition = splice.extend_list(text, values[:-1], _item())
    edited = splice.apply(text, [*_recount(values, +1), addition])
    return edited[values[0].start : values[-1].end + len(edited) - len(text)]


def _recount(values: list[Token], change: int) -> list[splice.Splice]:
    """A list may start with its length."""
    size = values[0]
    return (
        [splice.Splice(size.start, size.end, str(int(size.text) + change))]
        if size.kind == "number" and size.text.isdigit()
        else []
    )


def unlist_library(editor: Editor) -> None:
    """Take the plugin out of a list that has changed since it was put in."""
    place = editor.own_place(_read_libs(editor)[1])
    if place and (ours := [token for token in place.entry.values if token.text == _item()]):
        values = place.entry.values
        for edit in [*_recount(values, -1), splice.remove(place.source.text, ours[-1])]:
            editor.edit(place.source, edit)
        editor.flush()


def add_library(case: Path) -> None:
    """Load the plugin in a case that we own, keeping its other libraries."""
    editor = Editor(CaseFiles(case))
    list_library(editor)
    editor.files.save()

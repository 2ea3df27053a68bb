"""Switch a case to PCGBandit."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pcgbandit_server.foam.editing.editor import Editor
from pcgbandit_server.foam.editing.files import CaseFiles
from pcgbandit_server.foam.editing.library import list_library
from pcgbandit_server.foam.editing.resolve import Dictionary, resolve


def enable(
    case: Path,
    fields: Sequence[str] | None = None,
    keys: Mapping[str, str] | None = None,
    dry_run: bool = False,
) -> None:
    editor = Editor(CaseFiles(case))
    list_library(editor)
    system = editor.files.case / "system"
    for file in [*system.glob("fvSolution"), *system.glob("*/fvSolution")]:
        solvers = resolve(editor.files, file).get("solvers")
        if not isinstance(solvers, Dictionary):
            continue
        named = {solvers.key_for(name + end) for name in fields or () for end in ("", "Final")}
        for name, entry in solvers.dictionaries():
            if name in named if fields else entry.text("solver") in ("PCG", "GAMG"):
                for key, value in {"solver": "PCGBandit", **(keys or {})}.items():
                    editor.set(file, resolve(editor.files, file), ("solvers", name, key), value)
                    editor.flush()
    if not dry_run:
        editor.files.save()

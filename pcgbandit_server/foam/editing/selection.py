"""Which solver entries `enable` takes."""

import re
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.dictionary import Dictionary
from pcgbandit_server.foam.editing.editor import Editor, at, text_of
from pcgbandit_server.foam.editing.files import cannot_tell
from pcgbandit_server.foam.editing.library import NAME
from pcgbandit_server.foam.editing.plan import Plan
from pcgbandit_server.foam.editing.regions import Region, solvers_path

# OpenFOAM's own. Another library's solver may keep a state or run on a GPU, so it must be named.
ITERATIVE_SOLVERS = ("PCG", "FPCG", "PPCG", "PPCR", "PBiCG", "PBiCGStab", "GAMG", "smoothSolver")


def choose(solvers: Dictionary, named: tuple[str, ...]) -> set[str]:
    """The keys of the entries that serve the `named` fields, or else of the default ones."""
    entries = {key: entry for key, entry in solvers.dictionaries() if _switchable(entry)}
    if not named:
        return {key for key, entry in entries.items() if _iterative(entry)}
    return {key for key in map(solvers.key_for, _with_finals(named)) if key in entries}


def _iterative(entry: Dictionary) -> bool:
    """With a negative `nSweeps`, smoothSolver sweeps that many times and has no tolerance."""
    solver, kind = entry.text("solver"), entry.get("type")
    fixed_sweeps = solver == "smoothSolver" and entry.text("nSweeps").startswith("-")
    may_be_coupled = kind is not None and bool(kind.unknown)
    return solver == NAME or (solver in ITERATIVE_SOLVERS and not (fixed_sweeps or may_be_coupled))


def _switchable(entry: Dictionary) -> bool:
    """Coupled equations have their own table of solvers, and diagonal ones need none."""
    solver = entry.text("solver")
    one_word = re.fullmatch(r"[A-Za-z][\w.:-]*", solver) is not None
    return one_word and solver != "diagonal" and entry.text("type") != "coupled"


def _with_finals(named: tuple[str, ...]) -> list[str]:
    """A field's last solve of a step has an entry of its own. A pattern has no such twin."""
    finals = [name + "Final" for name in named if re.fullmatch(r"[\w.:-]+(?<!Final)", name)]
    return list(dict.fromkeys([*named, *finals]))


def refuse_unknown(region: Region, named: tuple[str, ...]) -> None:
    """Fail if running the case could change which entries there are, or what solvers they name."""
    top, solvers = region.read()
    keys, path = set(map(solvers.key_for, _with_finals(named))), solvers_path(top)
    nodes = [top, top.entries.get("select"), at(top, path[:-1]), at(top, path)]
    for key, entry in solvers.entries.items():
        if key in keys or not named:
            nodes += [entry, entry.entries.get("solver") if isinstance(entry, Dictionary) else None]
    if reason := next((node.unknown for node in nodes if node and node.unknown), ""):
        raise cannot_tell(reason)


def split_patterns(editor: Editor, region: Region, named: tuple[str, ...]) -> None:
    """Give a named field its own entry if it shares a pattern with fields that were not named."""
    solvers = region.read()[1]
    served, chosen = region.fields_by_entry(solvers, named), choose(solvers, named)
    for name in _with_finals(named):
        key = solvers.key_for(name) or ""
        shared = key in chosen and key not in (name, *named) and not set(served[key]) <= set(named)
        entry = solvers.entries.get(key)
        if shared and isinstance(entry, Dictionary) and entry.text("solver") != NAME:
            split(editor, region, name, entry)
    editor.flush()


def split(editor: Editor, region: Region, name: str, pattern: Dictionary) -> None:
    """Add an entry `name` that copies the entry of the pattern that it matches."""
    top = region.read()[0]
    # A macro cannot copy the old form, and in $U.air it would read the dot as a scope.
    macro = f"${{../{name}}}" if "." in name else f"${name}"
    copy = text_of(pattern) if pattern.old_form else None
    editor.append(region.file, top, solvers_path(top), name, copy or f"{{ {macro}; }}")


def refuse_unmatched(plan: Plan, named: tuple[str, ...], case: Path) -> None:
    missing = [
        name for name in named if not any(plan.selects(region, name) for region in plan.solvers)
    ]
    if plan.entries and not missing:
        return
    present = {
        f"{key} ({entry.text('solver')})": None
        for solvers in plan.solvers.values()
        for key, entry in solvers.dictionaries()
        if _switchable(entry)
    }
    problem = (
        f"no solver to switch for {', '.join(missing)}"
        if named
        else "no entry to switch by default"
    )
    advice = (
        f"Choose with --fields among: {', '.join(present)}."
        if present
        else "No fvSolution or faSolution under system/ names an iterative solver."
    )
    raise UserError(" ".join([f"{case} has {problem}. Nothing was written.", advice, *plan.notes]))

"""Switch a case's solver entries to PCGBandit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.dictionary import Dictionary, Value
from pcgbandit_server.foam.editing.editor import Editor, text_of
from pcgbandit_server.foam.editing.files import CaseFiles, unsure
from pcgbandit_server.foam.editing.library import NAME, list_library
from pcgbandit_server.foam.editing.loadable import check_library
from pcgbandit_server.foam.editing.record import RECORD, Record, read_record
from pcgbandit_server.foam.editing.regions import (
    DEFAULT_REGION,
    FINITE_AREA,
    Region,
    Settings,
    find_regions,
)

DEFAULT_SOLVERS = ("PCG", "GAMG", NAME)
STOCK_PRECONDITIONERS = ("DIC", "FDIC", "DILU", "GAMG", "diagonal", "none")


@dataclass(frozen=True)
class Switched:
    """A solver entry, the solver that it had, and the fields that it is known to serve."""

    region: str
    key: str
    former: str
    fields: tuple[str, ...]


@dataclass
class Plan:
    """What `enable` or `disable` did, or would do in a dry run."""

    entries: list[Switched] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    diff: str = ""
    solvers: dict[str, Dictionary] = field(default_factory=dict, repr=False)

    def selects(self, region: str, field: str) -> bool:
        """Whether a switched entry serves the solves of `field`, or its final ones."""
        regions = [region or DEFAULT_REGION]
        if regions == [DEFAULT_REGION]:  # A finite-area mesh also goes by that name in a solve.
            regions += [name for name in self.solvers if FINITE_AREA in name]
        keys = {
            (name, self.solvers.get(name, Dictionary()).key_for(field + ending))
            for name in regions
            for ending in ("", "Final")
        }
        return any((entry.region, entry.key) in keys for entry in self.entries)

    def describe_files(self, files: CaseFiles, dry_run: bool) -> None:
        self.files = [files.name(path) for path in files.changed()]
        self.diff = files.diff() if dry_run else ""


def enable(
    case: Path,
    fields: Sequence[str] | None = None,
    keys: Mapping[str, str] | None = None,
    dry_run: bool = False,
    check: bool = False,
) -> Plan:
    """Switch the PCG and GAMG entries of every region, or the entries of `fields`.

    `keys` are also set in each switched entry; with a `solver` among them, the entries go to that
    solver instead. With `check`, first install the library if need be and see that it loads.
    """
    files = CaseFiles(case)
    editor = Editor(files)
    regions = find_regions(files)
    record = read_record(files) or Record()
    named, settings = tuple(fields or ()), {"solver": NAME, **(keys or {})}
    plan = Plan()

    if list_library(editor) and not record.changes:
        record.by_hand = {files.name(region.file): _switched(region) for region in regions}
    for region in regions:
        _refuse_doubt(region, named)
        _split_patterns(editor, region, named)
    # Regions may share files, so settle what each should become before any of them changes.
    goals = [_goal(region, named, settings, plan, record) for region in regions]
    _refuse_unmatched(plan, named, files.case)
    for region, (_, wanted) in zip(regions, goals, strict=True):
        region.reshape(editor, wanted)
    for region, (before, wanted) in zip(regions, goals, strict=True):
        region.verify(before, wanted)

    plan.describe_files(files, dry_run)
    plan.notes += _template_notes(files.case)
    if dry_run:
        return plan
    if check:
        plan.notes += check_library()
    if editor.changes:
        record.changes += editor.changes
        record.write(files)
        # The record, then the library, then the solvers: a crash leaves a case that runs.
        files.save(first=files.case / RECORD)
    return plan


def _switched(region: Region) -> list[str]:
    return [key for key, entry in region.read()[1].dictionaries() if entry.text("solver") == NAME]


def _with_finals(named: tuple[str, ...]) -> list[str]:
    """A field's last solve of a step has an entry of its own. A pattern has no such twin."""
    finals = [name + "Final" for name in named if re.fullmatch(r"[\w.:-]+(?<!Final)", name)]
    return list(dict.fromkeys([*named, *finals]))


def _choose(solvers: Dictionary, named: tuple[str, ...]) -> set[str]:
    entries = dict(solvers.dictionaries())
    if not named:
        return {key for key, entry in entries.items() if entry.text("solver") in DEFAULT_SOLVERS}
    keys = set(map(solvers.key_for, _with_finals(named)))
    return {key for key, entry in entries.items() if key in keys and _switchable(entry)}


def _switchable(entry: Dictionary) -> bool:
    """Coupled equations have their own table of solvers, and diagonal ones need none."""
    return entry.text("solver") not in ("", "diagonal") and entry.text("type") != "coupled"


def _refuse_doubt(region: Region, named: tuple[str, ...]) -> None:
    top, solvers = region.read()
    keys = set(map(solvers.key_for, _with_finals(named)))
    nodes = [top, top.entries.get("solvers")]
    for key, entry in solvers.entries.items():
        if key in keys or not named:
            nodes += [entry, entry.entries.get("solver") if isinstance(entry, Dictionary) else None]
    if doubt := next((node.doubt for node in nodes if node and node.doubt), ""):
        raise unsure(doubt)


def _split_patterns(editor: Editor, region: Region, named: tuple[str, ...]) -> None:
    """Give a named field its own entry if it shares a pattern with fields that were not named."""
    top, solvers = region.read()
    served = region.fields_by_entry(solvers, named)
    chosen = _choose(solvers, named)
    for name in _with_finals(named):
        key = solvers.key_for(name) or ""
        entry = solvers.entries.get(key)
        if not isinstance(entry, Dictionary) or key not in chosen or key in (name, *named):
            continue
        if entry.text("solver") == NAME or set(served[key]) <= set(named):
            continue
        # A macro cannot copy the old form, and in $U.air it would read the dot as a scope.
        macro = f"${{../{name}}}" if "." in name else f"${name}"
        copy = text_of(entry) if entry.old_form else None
        editor.append(region.file, top, ("solvers",), name, copy or f"{{ {macro}; }}")
    editor.flush()


def _goal(
    region: Region, named: tuple[str, ...], settings: dict[str, str], plan: Plan, record: Record
) -> tuple[Dictionary, Settings]:
    """The region as it is, and the settings that each entry should end with."""
    top, solvers = region.read()
    plan.solvers[region.name] = solvers
    chosen, served = _choose(solvers, named), region.fields_by_entry(solvers, named)
    file = region.files.name(region.file)
    former = record.former.setdefault(file, {})
    wanted: Settings = {}
    owners: dict[Dictionary, str | None] = {}
    switched = {entry for key, entry in solvers.dictionaries() if key in chosen}
    for key, entry in solvers.dictionaries():
        now = {name: text_of(entry.entries.get(name)) for name in (*settings, "ownSolver")}
        solver = entry.text("solver")
        if key not in chosen:
            wanted[key] = now
            if _inherits(entry, switched):
                plan.notes.append(
                    f"{file}: {key} copies from a switched entry, and keeps {solver}."
                )
            continue
        plan.entries.append(Switched(region.name, key, solver, tuple(served[key])))
        wanted[key] = now | settings
        if solver != NAME:
            former[key] = now
            inherited = any(owners.get(base) for base in entry.bases)
            if settings["solver"] == NAME and (
                inherited or now["ownSolver"] or not _inferable(entry)
            ):
                wanted[key]["ownSolver"] = owners[entry] = solver
    return top, wanted


def _inherits(entry: Dictionary, chosen: set[Dictionary]) -> bool:
    solver = entry.entries.get("solver")
    return isinstance(solver, Value) and solver.copied and not chosen.isdisjoint(entry.bases)


def _inferable(entry: Dictionary) -> bool:
    """Whether the plugin will tell this entry's solver from its other keys, for any matrix."""
    telling = [entry.get(key) for key in ("preconditioner", "smoother", "nSweeps")]
    if any(node and node.doubt for node in telling):
        return False
    preconditioner, smoother = (
        entry.text(key) or entry.text(f"{key}/{key}") for key in ("preconditioner", "smoother")
    )
    solver = entry.text("solver")
    if entry.get("preconditioner"):
        return solver == "PCG" and preconditioner in STOCK_PRECONDITIONERS
    if entry.get("nSweeps"):
        return solver == "smoothSolver" and bool(smoother)
    return solver == "GAMG" and smoother not in ("", "symGaussSeidel")


def _refuse_unmatched(plan: Plan, named: tuple[str, ...], case: Path) -> None:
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
    problem = f"no solver to switch for {', '.join(missing)}" if named else "no PCG or GAMG entry"
    advice = (
        f"Choose with --fields among: {', '.join(present)}."
        if present
        else "No fvSolution or faSolution under system/ names an iterative solver."
    )
    raise UserError(f"{case} has {problem}. Nothing was written. {advice}")


def _template_notes(case: Path) -> list[str]:
    """Some scripts copy a template over the very files that were edited."""
    scripts = b"".join(script.read_bytes() for script in case.glob("Allrun*") if script.is_file())
    return [
        f"Allrun mentions {template.name}. If it copies that over {name}, switch it by hand too."
        for name in ("controlDict", "fvSolution")
        for template in sorted((case / "system").glob(f"{name}?*"))
        if template.name.encode(errors="surrogateescape") in scripts
    ]

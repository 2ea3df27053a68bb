"""Switch a case's solver entries to PCGBandit."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pcgbandit_server.foam.editing import selection
from pcgbandit_server.foam.editing.dictionary import Dictionary, Place, Value
from pcgbandit_server.foam.editing.editor import Editor, text_of
from pcgbandit_server.foam.editing.files import CaseFiles
from pcgbandit_server.foam.editing.library import NAME, list_library
from pcgbandit_server.foam.editing.loadable import check_library
from pcgbandit_server.foam.editing.plan import Plan, Switched
from pcgbandit_server.foam.editing.record import RECORD, Record, read_record
from pcgbandit_server.foam.editing.regions import Region, Settings, find_regions, run_scripts


def enable(
    case: Path,
    fields: Sequence[str] | None = None,
    keys: Mapping[str, str] | None = None,
    dry_run: bool = False,
    check: bool = False,
) -> Plan:
    """Switch the iterative entries of every region, or only the entries of `fields`.

    `keys` are also set in each switched entry; with a `solver` among them, the entries go to that
    solver instead. With `check`, first install the library if need be and see that it loads.
    """
    files = CaseFiles(case)
    editor = Editor(files)
    record = read_record(files) or Record()
    regions, drafts = find_regions(files, record.former)
    named = tuple(fields or ())
    plan = Plan(notes=[f"{file} is left alone: the case has no such region." for file in drafts])

    if list_library(editor) and not record.changes:
        record.by_hand = {files.name(region.file): region.switched() for region in regions}
    for region in regions:
        selection.refuse_unknown(region, named)
        selection.split_patterns(editor, region, named)
    settings = [_settings(region, named, keys or {}, plan) for region in regions]
    selection.refuse_unmatched(plan, named, files.case)
    set_keys(editor, record, regions, settings)
    _name_former_solvers(editor, regions, plan)

    plan.describe_files(files, dry_run)
    plan.notes += _template_notes(files.case)
    if not dry_run:
        plan.notes += check_library() if check else []
        save(editor, record)
    return plan


def _settings(
    region: Region, named: tuple[str, ...], keys: Mapping[str, str], plan: Plan
) -> Settings:
    """The keys to set in each chosen entry, which `plan` then lists."""
    solvers = plan.solvers[region.name] = region.read()[1]
    chosen, served = selection.choose(solvers, named), region.fields_by_entry(solvers, named)
    switched = {entry for key, entry in solvers.dictionaries() if key in chosen}
    settings: Settings = {}
    for key, entry in solvers.dictionaries():
        solver = entry.text("solver")
        if key in chosen:
            plan.entries.append(Switched(region.name, key, solver, tuple(served[key])))
            fresh = solver != NAME and keys.get("solver", NAME) == NAME
            settings[key] = {"solver": NAME, **({"ownSolver": solver} if fresh else {}), **keys}
        elif _inherits_solver(entry, switched):
            file = region.files.name(region.file)
            plan.notes.append(f"{file}: {key} copies from a switched entry, and keeps {solver}.")
    return settings


def _inherits_solver(entry: Dictionary, bases: set[Dictionary]) -> bool:
    solver = entry.entries.get("solver")
    return isinstance(solver, Value) and solver.copied and not bases.isdisjoint(entry.bases)


def set_keys(
    editor: Editor, record: Record, regions: list[Region], settings: list[Settings]
) -> None:
    """Give each region its `settings`, with every other entry and key left as it resolves now."""
    # Regions may share files, so settle what each should become before any of them changes.
    goals = [_goal(region, new, record) for region, new in zip(regions, settings, strict=True)]
    for region, (_, wanted) in zip(regions, goals, strict=True):
        region.reshape(editor, wanted)
    for region, (before, wanted) in zip(regions, goals, strict=True):
        region.verify(before, wanted)


def _goal(region: Region, settings: Settings, record: Record) -> tuple[Dictionary, Settings]:
    """The region as it is, and what every entry should end with. `record` takes what gives way."""
    top, solvers = region.read()
    names = dict.fromkeys(name for keys in settings.values() for name in keys)
    former = record.former.setdefault(region.files.name(region.file), {})
    wanted: Settings = {}
    for key, entry in solvers.dictionaries():
        now = {name: text_of(entry.entries.get(name)) for name in names}
        wanted[key] = now | settings.get(key, {})
        if displaced := {name: now[name] for name in names if now[name] != wanted[key][name]}:
            former[key] = displaced | (former.get(key, {}) if entry.text("solver") == NAME else {})
    return top, wanted


def _name_former_solvers(editor: Editor, regions: list[Region], plan: Plan) -> None:
    """Comment on each line that we switched, for whoever gets the case without our library."""
    solvers = {region.name: region.read()[1] for region in regions}
    lines: dict[Place, str] = {}
    for switched in plan.entries:
        entry = solvers[switched.region].entries[switched.key]
        line = entry.entries.get("solver") if isinstance(entry, Dictionary) else None
        if text_of(line) == NAME != switched.former and (place := editor.own_place(line)):
            lines[place] = switched.former
    for place, former in lines.items():
        editor.comment(place, f"was {former}")
    editor.flush()


def save(editor: Editor, record: Record) -> None:
    """The record, then the library, then the solvers: a crash leaves a case that runs."""
    if editor.changes:
        record.changes += editor.changes
        record.comments += editor.comments
        record.write(editor.files)
        editor.files.save(first=editor.files.case / RECORD)


def _template_notes(case: Path) -> list[str]:
    """Some scripts copy a template over the very files that were edited."""
    scripts = run_scripts(case)
    return [
        f"Allrun mentions {template.name}. If it copies that over {name}, switch it by hand too."
        for name in ("controlDict", "fvSolution")
        for template in sorted((case / "system").glob(f"{name}?*"))
        if template.name in scripts
    ]

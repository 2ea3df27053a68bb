"""Take back what `enable` did, and only that."""

from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing.dictionary import Dictionary
from pcgbandit_server.foam.editing.editor import Editor, at, same, text_of
from pcgbandit_server.foam.editing.files import CaseFiles
from pcgbandit_server.foam.editing.learning import stop_keeping
from pcgbandit_server.foam.editing.library import NAME, unlist_library
from pcgbandit_server.foam.editing.plan import Plan, Switched
from pcgbandit_server.foam.editing.record import RECORD, Record, read_record
from pcgbandit_server.foam.editing.regions import Region, Settings, find_regions

_NEEDED_KEYS = {
    "PCG": "preconditioner",
    "PBiCG": "preconditioner",
    "PBiCGStab": "preconditioner",
    "GAMG": "smoother",
    "smoothSolver": "smoother",
}


def disable(case: Path, dry_run: bool = False, check: bool = False) -> Plan:
    """Restore the bytes that `enable` and `pin` changed, keeping every edit made since.

    With `check`, fail if the case is switched and has no record to go back by.
    """
    files = CaseFiles(case)
    editor = Editor(files)
    record = read_record(files) or Record()
    regions = find_regions(files, record.former)[0]
    if check and not (files.case / RECORD).exists():
        _refuse_switched(files, regions)
    plan = Plan()
    before = [region.read()[1] for region in regions]

    library = [change for change in record.changes if change.path == ("libs",)]
    editor.uncomment(record.comments)
    editor.undo([change for change in record.changes if change.path != ("libs",)])
    for region, was in zip(regions, before, strict=True):
        _restore_rewritten(editor, region, was, record)

    still_needed = False
    for region, was in zip(regions, before, strict=True):
        file, solvers = files.name(region.file), region.read()[1]
        plan.solvers[region.name] = was
        served = region.fields_by_entry(was)
        for key, entry in was.dictionaries():
            now = solvers.entries.get(solvers.key_for(key) or "")
            if entry.text("solver") != NAME or not isinstance(now, Dictionary):
                continue
            solver = now.text("solver")
            if solver == NAME:
                still_needed |= key not in record.by_hand.get(file, [])
                plan.notes.append(f"{file}: {key} was not switched by enable, and keeps {NAME}.")
                continue
            plan.entries.append(Switched(region.name, key, solver, tuple(served[key])))
            if (needed := _NEEDED_KEYS.get(solver)) and not now.get(needed):
                plan.notes.append(f"{file}: {key} has no {needed}, which {solver} needs. Add one.")
    if library and not still_needed:
        editor.undo(library)
        unlist_library(editor)

    plan.describe_files(files, dry_run)
    if not dry_run and (files.case / RECORD).exists():
        if library and still_needed:
            Record(changes=library, by_hand=record.by_hand).write(files)
        else:
            files.write(files.case / RECORD, "")
        files.save()
    if not any(region.switched() for region in regions):
        stop_keeping(files.case, plan, dry_run)
    return plan


def _refuse_switched(files: CaseFiles, regions: list[Region]) -> None:
    lines = [
        f"  {files.name(region.file)}: {key} had {entry.text('ownSolver', 'a solver not recorded')}"
        for region in regions
        for key, entry in region.read()[1].dictionaries()
        if entry.text("solver") == NAME
    ]
    if lines:
        raise UserError(
            f"{files.case} is still switched to {NAME}: it has no {RECORD} to go back by. "
            "Restore that file, or set `solver` back by hand in these entries and take "
            f"{NAME} out of libs in system/controlDict.\n" + "\n".join(lines)
        )


def _restore_rewritten(editor: Editor, region: Region, was: Dictionary, record: Record) -> None:
    """Restore entries that taking back our text has left switched, or with no solver.

    `foamDictionary -set` expands macros, and `cp -L` turns a link into a file. An edit of ours then
    stands in several places, or the value that it overrode is gone.
    """
    former = record.former.get(region.files.name(region.file), {})
    ours = {(change.path[-1], change.new) for change in record.changes}
    wanted: Settings = {}
    for key, entry in region.read()[1].dictionaries():
        solver, latest = entry.text("solver"), text_of(at(was, (key, "solver")))
        now = {name: text_of(entry.entries.get(name)) for name in former.get(key, ())}
        wanted[key] = {
            name: former[key][name]
            for name, text in now.items()
            if any(name == written and same(text, new) for written, new in ours)
        }
        if latest and not solver:
            displaced = former.get(key, {}).get("solver") if latest == NAME else None
            wanted[key]["solver"] = displaced or latest
    region.reshape(editor, wanted)

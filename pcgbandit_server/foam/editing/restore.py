"""Take back what `enable` did, and only that."""

from pathlib import Path

from pcgbandit_server.foam.editing.dictionary import Dictionary
from pcgbandit_server.foam.editing.editor import Editor, at, text_of
from pcgbandit_server.foam.editing.files import CaseFiles
from pcgbandit_server.foam.editing.library import NAME, unlist_library
from pcgbandit_server.foam.editing.record import RECORD, Record, read_record
from pcgbandit_server.foam.editing.regions import Region, Settings, find_regions
from pcgbandit_server.foam.editing.switch import Plan, Switched

_NEEDED_KEYS = {
    "PCG": "preconditioner",
    "PBiCG": "preconditioner",
    "PBiCGStab": "preconditioner",
    "GAMG": "smoother",
    "smoothSolver": "smoother",
}


def disable(case: Path, dry_run: bool = False) -> Plan:
    """Restore the bytes that `enable` changed, keeping every edit made since."""
    files = CaseFiles(case)
    editor = Editor(files)
    regions = find_regions(files)
    record = read_record(files) or Record()
    plan = Plan()
    before = [region.read()[1] for region in regions]

    library = [change for change in record.changes if change.path == ("libs",)]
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
    return plan


def _restore_rewritten(editor: Editor, region: Region, was: Dictionary, record: Record) -> None:
    """Restore entries that taking back our text has left switched, or with no solver.

    `foamDictionary -set` expands macros, and `cp -L` turns a link into a file. An edit of ours then
    stands in several places, or the value that it overrode is gone.
    """
    former = record.former.get(region.files.name(region.file), {})
    wanted: Settings = {}
    for key, entry in region.read()[1].dictionaries():
        solver, latest = entry.text("solver"), text_of(at(was, (key, "solver")))
        if latest == NAME and solver in (NAME, "") and key in former:
            wanted[key] = former[key]
        elif latest and not solver:
            wanted[key] = {"solver": latest}
    region.reshape(editor, wanted)

"""Write the arms that won a run into the entries that they served."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pcgbandit_server import report
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import selection
from pcgbandit_server.foam.editing.dictionary import Dictionary
from pcgbandit_server.foam.editing.editor import Editor
from pcgbandit_server.foam.editing.files import CaseFiles
from pcgbandit_server.foam.editing.library import NAME
from pcgbandit_server.foam.editing.plan import Plan, Switched
from pcgbandit_server.foam.editing.record import Record, read_record
from pcgbandit_server.foam.editing.regions import Region, Settings, find_regions
from pcgbandit_server.foam.editing.switch import save, set_keys

# A run names each component of a vector or tensor as a field: Ux, U.airy, Rxy.
_COMPONENT = re.compile(r"(.+)[xyz]"), re.compile(r"(.+)(?:[xyz]{2}|ii)")


class Winner(NamedTuple):
    """`arm` is the value of the keyword that pins it, and `entry` the key that the run reported."""

    region: str
    field: str
    entry: str
    arm: str


def pin(case: Path, results: Path | None = None, dry_run: bool = False) -> Plan:
    """Pin the leaders of the runs in `results`, by default the case's own. `disable` undoes it."""
    winners = [
        Winner(stream.region, stream.field, stream.entry.strip('"'), _arm(bandit.pin))
        for bandit in report.load(results or case).bandits
        for stream in bandit.streams
        if bandit.learning and bandit.pin
    ]
    if not winners:
        raise UserError(
            f"The last run in {results or case} learned nothing: its arms were pinned, or no "
            "server answered. To learn again, run `pcgbandit disable`, then `enable` and the case."
        )
    return pin_winners(case, winners, dry_run)


def _arm(lines: str) -> str:
    return lines.splitlines()[-1].removeprefix("arm ").removesuffix(";")


def pin_winners(case: Path, winners: list[Winner], dry_run: bool = False) -> Plan:
    """Where several winners claim one field of one entry, the first has it."""
    files = CaseFiles(case)
    editor = Editor(files)
    record = read_record(files) or Record()
    regions = {region.name: region for region in find_regions(files, record.former)[0]}
    plan = Plan(solvers={name: region.read()[1] for name, region in regions.items()})

    # By real file, which regions may share, and then by the name that OpenFOAM looks up.
    arms: dict[Path, dict[str, str]] = defaultdict(dict)
    for winner in winners:
        claims = list(_claims(winner, plan, regions))
        for region, name in claims:
            arms[files.read(regions[region].file).path].setdefault(name, winner.arm)
        if not claims:
            plan.notes.append(f"{winner.field} is not pinned: no switched entry serves it.")
    if not arms:
        raise UserError(
            f"No switched entry of {files.case} serves {winners[0].field}, or any other field that "
            "was learned. Run `pcgbandit enable` first. Nothing was written."
        )
    settings = [
        _settings(editor, region, arms[files.read(region.file).path], plan)
        for region in regions.values()
    ]
    set_keys(editor, record, list(regions.values()), settings)
    plan.describe_files(files, dry_run)
    if not dry_run:
        save(editor, record)
    return plan


def _claims(winner: Winner, plan: Plan, regions: dict[str, Region]) -> Iterator[tuple[str, str]]:
    """The regions and names, such as `pFinal`, under which the winner's solves were looked up."""
    for region in plan.regions_named(winner.region):
        solvers = plan.solvers[region]
        known = {
            name for names in regions[region].fields_by_entry(solvers).values() for name in names
        }
        wholes = [match[1] for form in _COMPONENT if (match := form.fullmatch(winner.field))]
        field = next((name for name in (winner.field, *wholes) if name in known), winner.field)
        keys = {name: solvers.key_for(name) for name in (field, field + "Final")}
        # An entry may have been renamed or split since the run, and then its field decides.
        for name in [name for name in keys if keys[name] == winner.entry] or keys:
            entry = solvers.entries.get(keys[name] or "")
            if isinstance(entry, Dictionary) and entry.text("solver") == NAME:
                yield region, name


def _settings(editor: Editor, region: Region, arms: dict[str, str], plan: Plan) -> Settings:
    """A pattern takes the arm of its first field. One that differs gets an entry of its own."""
    solvers = region.read()[1]
    entries = dict(solvers.dictionaries())
    settings: Settings = {}
    served: dict[str, list[str]] = defaultdict(list)
    for name, arm in arms.items():
        key = solvers.key_for(name) or name
        if key in settings and settings[key]["arm"] != arm:
            selection.split(editor, region, name, entries[key])
            key = name
        settings[key] = {"arm": arm}
        served[key].append(name.removesuffix("Final"))
    editor.flush()
    plan.entries += [
        Switched(region.name, key, NAME, tuple(dict.fromkeys(fields)), settings[key]["arm"] or "")
        for key, fields in served.items()
    ]
    return settings

"""Decides how a copy of a case gets to its first time step, and which files that takes."""

import re
from dataclasses import dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.running import scripts
from pcgbandit_server.foam.running.case import NUMBER, PROCESSOR, Case, time_folders
from pcgbandit_server.foam.running.options import Options

START_FIELDS = ("0.orig", "0.org")
_OUTPUT = re.compile(r"postProcessing|dynamicCode|VTK|\.git")
_LOG = re.compile(r"log(\..*)?|.*\.log")


@dataclass(frozen=True)
class Start:
    """By a `script`, or from the stored `time`. With neither, the usual meshing steps run."""

    left_out: frozenset[Path]
    script: str | None = None
    time: float | None = None
    note: str = ""


def choose_start(folder: Path, options: Options, whole: bool = False) -> Start:
    """`whole`: the steps after the solver are wanted too, so a script runs if it safely can."""
    case, remesh = Case(folder), options.resolution not in (None, 1)
    if options.start is not None:
        if remesh or options.script:
            raise UserError("--from takes the case as it is. Leave out --resolution and --script.")
        return _stored(case, _named_time(case, options.start))
    if options.script:
        if Path(options.script).name != options.script or not (folder / options.script).is_file():
            raise UserError(f"{folder} has no {options.script}. Give --script a file's name in it.")
        return _scripted(folder, options.script, remesh)

    if (folder / scripts.USUAL).is_file():
        # A second pass could change the stored mesh again, or skip steps by their logs.
        if case.exists and not remesh and _has_been_solved(case):
            afresh = whole and scripts.makes_mesh(folder / scripts.USUAL)
            if not afresh and (time := _usual_time(case, None, resume=False)) is not None:
                why = f"It has been solved before, so {scripts.USUAL} was left out"
                return _stored(case, time, f"{why}: give --script {scripts.USUAL} to run it.")
        return _scripted(folder, scripts.USUAL, remesh)

    others = scripts.other_scripts(case)
    listed = " and ".join(file.name for file in others)
    hint = f"{listed} did not run: name one with --script." if others else ""
    if not remesh and (time := _usual_time(case, options.end_time, resume=True)) is not None:
        return _stored(case, time, hint)
    if remesh or not case.has_mesh:
        others = [file for file in others if scripts.makes_mesh(file)]
    solving = [file for file in others if scripts.starts_application(file, case)] or others
    if len(solving) > 1:
        raise UserError(f"{folder} is not ready to run. Name one of {listed} with --script.")
    if solving:
        return _scripted(folder, solving[0].name, remesh)
    return Start(frozenset(_results(case, keep_logs=False)), note=hint)


def _scripted(folder: Path, script: str, remesh: bool) -> Start:
    """The logs of a case that is only partly prepared stay, so that its finished steps do too."""
    left_out: set[Path] = set()
    for case in {Case(folder), *Case.all_in(folder)}:
        unsolved = case.exists and case.has_mesh and not _has_been_solved(case)
        left_out |= _results(case, keep_logs=unsolved and not remesh)
    remade = Case(folder).has_mesh and not remesh and scripts.makes_mesh(folder / script)
    note = f"{script} may make the mesh again. --from firstTime takes the one that you have."
    return Start(frozenset(left_out), script=script, note=note if remade else "")


def _results(case: Case, keep_logs: bool) -> set[Path]:
    found = {path for path in case.path.iterdir() if _OUTPUT.fullmatch(path.name)}
    if keep_logs:
        return found
    for path in case.path.iterdir():
        if _LOG.fullmatch(path.name) or PROCESSOR.fullmatch(path.name):
            found.add(path)
    if case.exists:
        named = case.number("startTime") if case.control("startFrom") == "startTime" else None
        found |= {time for time in time_folders(case.path)[1:] if float(time.name) != named}
    return found


def _is_result(time: Path) -> bool:
    return any(time.glob("uniform/time*"))


def _has_been_solved(case: Case) -> bool:
    later = [time for part in {case.path, case.parts[0]} for time in time_folders(part)[1:]]
    name = case.named_application
    logs = [path for path in case.path.iterdir() if _LOG.fullmatch(path.name)]
    return any(map(_is_result, later)) or any(name in log.name.split(".") for log in logs)


def _ready_times(case: Case) -> dict[float, bool]:
    """Each time that has fields and a mesh, and whether it has them in the processor folders."""
    ready = {}
    for part in dict.fromkeys([case.path, case.parts[0]]):
        if any(part.glob("*/polyMesh/faces*")) or any(part.glob("constant/*/polyMesh/faces*")):
            for time in time_folders(part):
                if any(path.name not in ("polyMesh", "uniform") for path in time.iterdir()):
                    ready[float(time.name)] = part != case.path
    return ready


def _usual_time(case: Case, end: float | None, resume: bool) -> float | None:
    """Where controlDict starts, if the case is ready there. A finished run starts again."""
    ready, rule = sorted(_ready_times(case)), case.control("startFrom", "latestTime")
    if not ready or rule == "startTime":
        return case.start_time if case.start_time in ready else None
    end = end or case.number("endTime")
    if rule == "latestTime" and resume and (end is None or ready[-1] < end - 1e-9 * abs(end)):
        return ready[-1]
    return ready[0]


def _named_time(case: Case, name: str) -> float:
    if not case.exists:
        raise UserError(
            f"--from needs a case, and {case.path} has none of its own. Name one in it."
        )
    ready = sorted(_ready_times(case))
    if not ready:
        raise UserError(
            f"--from needs a mesh and a time folder with fields, and {case.path} lacks them. "
            "Run the case first, or leave the option out."
        )
    time = {"latestTime": ready[-1], "firstTime": ready[0]}.get(name)
    if time is None and NUMBER.fullmatch(name.lower()):
        time = float(name)
    if time is None or time not in ready:
        shown = ", ".join(f"{time:.12g}" for time in ready[:1] + ready[1:][-8:])
        raise UserError(
            f"{case.path} has no time {name}. Give --from latestTime, or one of {shown}."
        )
    return time


def _stored(case: Case, time: float, remark: str = "") -> Start:
    parts = case.processors if _ready_times(case)[time] else []
    left_out = {
        path
        for path in case.path.iterdir()
        if any(kind.fullmatch(path.name) for kind in (_OUTPUT, _LOG, PROCESSOR))
    }.difference(parts)
    for part in (case.path, *parts):
        left_out.update(_unneeded_times(part, time))
    note = f"The case was taken as it is, at time {time:.12g}. {remark}".strip()
    return Start(frozenset(left_out), time=time, note=note)


def _unneeded_times(part: Path, start: float) -> list[Path]:
    """All but the first, the start, and those with the latest copy of some file of the mesh."""
    unneeded, seen, times = [], set[Path](), time_folders(part)
    for time in reversed(times):
        if float(time.name) > start:
            unneeded.append(time)
            continue
        mesh = (*time.glob("polyMesh/*"), *time.glob("*/polyMesh/*"))
        files = {file.relative_to(time) for file in mesh}
        if files <= seen and float(time.name) != start and time != times[0]:
            unneeded.append(time)
        seen |= files
    return unneeded

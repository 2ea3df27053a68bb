"""Reads and changes how long a case runs."""

import math
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam import layout
from pcgbandit_server.foam.editing import read_dictionary, set_entries

TRUE = ("yes", "on", "true", "y", "t", "1")
BY_TIME = ("runTime", "adjustable", "adjustableRunTime")


def number(case: Path, key: str) -> float | None:
    """A number in controlDict, or None if it is missing or only OpenFOAM can work it out."""
    text = _control(case, key).lower()
    return float(text) if layout.NUMBER.fullmatch(text) else None


def _control(case: Path, key: str) -> str:
    return read_dictionary(case / "system/controlDict").text(key)


def start_time(case: Path) -> float:
    present = [float(path.name) for path in layout.times((layout.processors(case) or [case])[0])]
    chosen = {"latestTime": present[-1:], "firstTime": present[:1]}.get(_control(case, "startFrom"))
    return (number(case, "startTime") or 0.0) if chosen is None else (chosen or [0.0])[0]


def set_end(case: Path, end: float | None, steps: int | None) -> None:
    if steps is not None:
        end_after(case, steps)
    elif end is not None:
        end_at(case, end)


def span_until(case: Path, end: float) -> float:
    span = end - start_time(case)
    if not 0 < span < math.inf:
        raise UserError(
            f"The case starts at time {start_time(case):g}, so it cannot end at {end:g}. "
            "Give a later --end-time."
        )
    return span


def end_at(case: Path, end: float) -> None:
    """Stop at `end`, and write the fields there."""
    span = span_until(case, end)
    entries = {"stopAt": "endTime", "endTime": f"{end:.15g}"}
    control, adaptive = _control(case, "writeControl"), _control(case, "adjustTimeStep") in TRUE
    interval = number(case, "writeInterval") or span
    if control == "timeStep" and not adaptive:
        interval *= number(case, "deltaT") or span
    elif control not in BY_TIME:
        interval = span
    writes = max(1, math.ceil(span / interval - 1e-9))
    if not math.isclose(writes * interval, span) or (adaptive and "adjustable" not in control):
        control = "adjustableRunTime" if adaptive else "runTime"
        entries |= {"writeControl": control, "writeInterval": f"{span / writes:.15g}"}
    elif control not in (*BY_TIME, "timeStep"):
        entries |= {"writeControl": "runTime", "writeInterval": f"{span:.15g}"}
    set_entries(case / "system/controlDict", entries)


def end_after(case: Path, steps: int) -> None:
    """Stop after `steps` time steps, however the solver sizes them, and write the fields there."""
    start = start_time(case)
    clocks = [path / "uniform/time" for path in layout.times(case) if float(path.name) == start]
    done = sum(int(read_dictionary(file).text("index", "0")) for file in clocks if file.exists())
    set_entries(
        case / "system/controlDict",
        {"stopAt": "nextWrite", "writeControl": "timeStep", "writeInterval": str(done + steps)},
    )


def shrink_time_step(case: Path, factor: float) -> float | None:
    """Keep the Courant number of a mesh `factor` times finer. Returns the new step, if any."""
    step, schemes = number(case, "deltaT"), case / "system/fvSchemes"
    scheme = read_dictionary(schemes).text("ddtSchemes/default") if schemes.exists() else ""
    marches = scheme and "steadyState" not in scheme and "localEuler" not in scheme
    if factor <= 1 or not step or not marches or _control(case, "adjustTimeStep") in TRUE:
        return None
    divisor = math.ceil(factor)  # A whole number, so that the run still lands on its write times.
    entries = {"deltaT": f"{step / divisor:.15g}"}
    if _control(case, "writeControl") == "timeStep" and (every := number(case, "writeInterval")):
        entries["writeInterval"] = str(min(int(every) * divisor, 2**31 - 1))
    set_entries(case / "system/controlDict", entries)
    return step / divisor


def stops_at_end_time(case: Path) -> bool:
    return _control(case, "stopAt") in ("endTime", "")

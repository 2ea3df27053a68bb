"""An OpenFOAM case: where things lie in it, and how long it runs."""

import math
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import read_dictionary, set_entries
from pcgbandit_server.foam.editing.dictionary import Dictionary
from pcgbandit_server.foam.editing.files import stored
from pcgbandit_server.foam.install.fork import is_org

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
# One rank's folder, or a collated one for all ranks or for a range of them
PROCESSOR = re.compile(r"processor(?P<rank>\d+)|processors(?P<ranks>\d+)(_(?P<first>\d+)-\d+)?")
TRUE = ("yes", "on", "true", "y", "t", "1")
# openfoam.org's programs that run solver modules, and the key of controlDict that each reads
MODULAR = {"foamRun": "solver", "foamMultiRun": "regionSolvers"}
BY_TIME = ("runTime", "adjustable", "adjustableRunTime")


def time_folders(folder: Path) -> list[Path]:
    """Those of a case or of one of its processor folders, earliest first."""
    found = [path for path in folder.iterdir() if NUMBER.fullmatch(path.name) and path.is_dir()]
    return sorted(found, key=lambda path: float(path.name))


@dataclass(frozen=True)
class Case:
    """Every property reads the folder again, since scripts and solvers change it."""

    path: Path

    @classmethod
    def all_in(cls, folder: Path) -> list["Case"]:
        """The folder itself if it is a case, or else the cases that its script may visit."""
        if cls(folder).exists:
            return [cls(folder)]
        below = (cls(system.parent) for system in sorted(folder.rglob("system")))
        return [case for case in below if case.exists]

    @property
    def exists(self) -> bool:
        return stored(self.path / "system/controlDict") is not None

    def clone(self, folder: Path) -> "Case":
        return Case(Path(shutil.copytree(self.path, folder, symlinks=True)))

    def control(self, key: str, default: str = "") -> str:
        """An entry of controlDict."""
        return read_dictionary(self.path / "system/controlDict").text(key, default)

    def number(self, key: str) -> float | None:
        """A number in controlDict, or None if it is missing or only OpenFOAM can work it out."""
        text = self.control(key).lower()
        return float(text) if NUMBER.fullmatch(text) else None

    def set_controls(self, entries: Mapping[str, str | None]) -> None:
        set_entries(self.path / "system/controlDict", entries)

    @property
    def named_application(self) -> str:
        """What controlDict names, if anything. openfoam.org's names only the modules to run."""
        controls = read_dictionary(self.path / "system/controlDict")
        modular = (name for name, key in MODULAR.items() if is_org() and key in controls.entries)
        return controls.text("application") or next(modular, "")

    @property
    def application(self) -> str:
        if not re.fullmatch(r"\w[\w.+-]*", name := self.named_application):
            raise UserError(
                f"{self.path / 'system/controlDict'} names no solver. "
                f"Add a line such as `application {'foamRun' if is_org() else 'pimpleFoam'};`."
            )
        return name

    @property
    def function_types(self) -> set[str]:
        """Those of its function objects."""
        functions = read_dictionary(self.path / "system/controlDict").get("functions")
        found = functions.dictionaries() if isinstance(functions, Dictionary) else ()
        return {entry.text("type") for _, entry in found}

    @property
    def processors(self) -> list[Path]:
        """The folders of the decomposition, in the order of their ranks.

        Of several decompositions, it is the one that reaches the latest time.
        """
        groups: dict[str | None, dict[int, Path]] = {}
        for path in sorted(self.path.iterdir()):
            if (found := PROCESSOR.fullmatch(path.name)) and path.is_dir():
                first = int(found["rank"] or found["first"] or 0)
                groups.setdefault(found["ranks"], {})[first] = path
        ordered = [[group[rank] for rank in sorted(group)] for group in groups.values()]
        return max(
            ordered,
            key=lambda parts: [float(time.name) for time in time_folders(parts[0])[-1:]],
            default=[],
        )

    @property
    def collated(self) -> bool:
        return any(path.name.startswith("processors") for path in self.processors)

    @property
    def ranks(self) -> int:
        parts = self.processors
        found = PROCESSOR.fullmatch(parts[0].name) if parts else None
        return int(found["ranks"] or len(parts)) if found else 1

    @property
    def parts(self) -> list[Path]:
        """The folders that the solver reads its mesh and its fields from."""
        return self.processors or [self.path]

    @property
    def times(self) -> list[Path]:
        return time_folders(self.parts[0])

    @property
    def has_mesh(self) -> bool:
        patterns = ("*/polyMesh/faces*", "constant/*/polyMesh/faces*")
        return any(any(self.parts[0].glob(pattern)) for pattern in patterns)

    @property
    def start_time(self) -> float:
        present = [float(path.name) for path in self.times]
        rules = {"latestTime": present[-1:], "firstTime": present[:1]}
        chosen = rules.get(self.control("startFrom", "latestTime"))
        return (self.number("startTime") or 0.0) if chosen is None else (chosen or [0.0])[0]

    @property
    def start_step(self) -> int:
        """OpenFOAM's time index at the start. It counts on from that of the run which wrote it."""
        start = self.start_time
        clocks = [path / "uniform/time" for path in self.times if float(path.name) == start]
        found = [file for file in clocks if file.exists()]
        return int(read_dictionary(found[0]).text("index", "0")) if found else 0

    @property
    def end_time(self) -> float | None:
        """None if something other than a known time ends the run."""
        return self.number("endTime") if self.control("stopAt", "endTime") == "endTime" else None

    def span_until(self, end: float) -> float:
        span = end - self.start_time
        if not 0 < span < math.inf:
            raise UserError(
                f"The case starts at time {self.start_time:g}, so it cannot end at {end:g}. "
                "Give a later --end-time, or --steps."
            )
        return span

    def set_end(self, end: float | None, steps: int | None) -> None:
        if steps is not None:
            self.end_after(steps)
        elif end is not None:
            self.end_at(end)

    def end_at(self, end: float) -> None:
        """Stop at `end`, and write the fields there."""
        span = self.span_until(end)
        entries = {"stopAt": "endTime", "endTime": f"{end:.15g}"}
        control, adaptive = self.control("writeControl"), self.control("adjustTimeStep") in TRUE
        interval, offset = self.number("writeInterval") or span, 0
        if control == "timeStep" and not adaptive:
            offset = self.start_step % max(int(interval), 1)
            interval *= self.number("deltaT") or span
        elif control not in BY_TIME:
            interval = span
        writes = max(1, math.ceil(span / interval - 1e-9))
        misses = offset or not math.isclose(writes * interval, span)
        if misses or (adaptive and "adjustable" not in control):
            control = "adjustableRunTime" if adaptive else "runTime"
            entries |= {"writeControl": control, "writeInterval": f"{span / writes:.15g}"}
        elif control not in (*BY_TIME, "timeStep"):
            entries |= {"writeControl": "runTime", "writeInterval": f"{span:.15g}"}
        self.set_controls(entries)

    def end_after(self, steps: int) -> None:
        """Stop after `steps` time steps, however the solver sizes them, and write the fields."""
        last = str(self.start_step + steps)
        self.set_controls(
            {"stopAt": "nextWrite", "writeControl": "timeStep", "writeInterval": last}
        )

    def shrink_time_step(self, factor: float) -> float | None:
        """Keep the Courant number of a mesh `factor` times finer. Returns the new step, if any."""
        step, schemes = self.number("deltaT"), self.path / "system/fvSchemes"
        scheme = read_dictionary(schemes).text("ddtSchemes/default") if schemes.exists() else ""
        marches = scheme and "steadyState" not in scheme and "localEuler" not in scheme
        if factor <= 1 or not step or not marches or self.control("adjustTimeStep") in TRUE:
            return None
        divisor = math.ceil(factor)  # A whole number, so that the run lands on its write times.
        entries = {"deltaT": f"{step / divisor:.15g}"}
        if self.control("writeControl") == "timeStep" and (every := self.number("writeInterval")):
            entries["writeInterval"] = str(min(int(every) * divisor, 2**31 - 1))
        self.set_controls(entries)
        return step / divisor

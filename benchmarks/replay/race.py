"""Runs a case once, with every system solved by each contender. See shadow.C."""

import shutil
import tempfile
from pathlib import Path

from pcgbandit_server.foam.editing import enable
from pcgbandit_server.foam.install import plugin
from pcgbandit_server.foam.install.home import home
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.solve import solve
from pcgbandit_server.store.runs import read_runs, store_folder
from pcgbandit_server.tuning.statistics import Statistics
from tests.support.trials import iterative_entries

from .cases import Small

AUDIT = {"PCGBANDIT_AUDIT": "PCGBandit"}


def shadow_library(foam: Installation) -> Path:
    """Build shadow.C as the plugin is built."""
    folder = home() / "benchmarks" / f"shadow-{foam.folder.name}"
    files = {
        "shadow.C": Path(__file__).with_name("shadow.C").read_bytes(),
        "Make/files": b"shadow.C\nLIB = $(PCGBANDIT_LIBBIN)/libPCGBandit\n",
        "Make/options": b"EXE_INC = $(PCGBANDIT_CXXFLAGS)\nLIB_LIBS =\n",
    }
    folder.mkdir(parents=True, exist_ok=True)
    plugin.build(folder, files, foam.openfoam, foam.toolchain)
    return folder / "lib" / plugin.LIBRARY


def symmetric_entries(case: Path) -> list[str]:
    return [key for _, key, solver in iterative_entries(case) if solver in ("PCG", "GAMG")]


def pilot(foam: Installation, case: Path) -> Statistics:
    """One step, to screen the arms: a pinned Cholesky in three dimensions can take hours."""
    with tempfile.TemporaryDirectory() as scratch:
        case = shutil.copytree(case, Path(scratch, "pilot"), symlinks=True)
        enable(case, symmetric_entries(case))
        Case(case).end_after(1)
        solve(foam, case)
        events = read_runs(case)[0].events
    found = next(event["statistics"][0] for event in events if "statistics" in event)
    return Statistics(*(found[key] for key in Statistics._fields))


def race(
    foam: Installation,
    small: Small,
    case: Path,
    contenders: dict[str, str],
    kept: Path,
    environment: dict[str, str] | None = None,
) -> None:
    """`contenders` has each one's keywords. What PCGBandit stored is copied to `kept`."""
    listed = " ".join(f"{name} {{ {keys} }}" for name, keys in contenders.items())
    enable(
        case,
        symmetric_entries(case),
        {"solver": "Shadow", "contenders": f"{{ {listed} turn {small.turn}; }}"},
    )
    library = shutil.copy(shadow_library(foam), case / "libShadow.so")
    with (case / "system/controlDict").open("a") as controls:
        controls.write(f'\nlibs (PCGBandit "{library}");\n')
    solve(foam, case, AUDIT | (environment or {}))
    shutil.copytree(store_folder(case), store_folder(kept))

"""The installed tutorials, in the order of a guess at their cost."""

import math
import re
from pathlib import Path

from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.running.recipes import Recipe

SETUPS = "setups.orig"
BLOCK = re.compile(r"hex\s*\([^)]*\)\s*\w*\s*\(\s*(\S+)\s+(\S+)\s+([^\s)]+)\s*\)")
SOLVER = re.compile(r"^application\s+\w+Foam\s*;", re.MULTILINE)
# What is assumed where only OpenFOAM could work the figure out
USUAL_SIDE, USUAL_CELLS, REFINED_CELLS, USUAL_STEPS = 20, 20_000, 150_000, 2000
STEP_OVERHEAD_CELLS = 300


def tutorials(foam: Installation) -> list[str]:
    """The path of each case that names a solver.

    Of a tutorial's variants under setups.orig, which differ little, the first and the last count.
    """
    files = sorted(foam.tutorials.rglob("system/controlDict"))
    cases = [file.parents[1] for file in files if SOLVER.search(file.read_text())]
    costs = {case: guess_cost(case) for case in cases if SETUPS not in case.parts}
    for common in (case for case in cases if case.match(f"{SETUPS}/common")):
        variants = sorted(set(common.parent.iterdir()) - {common})
        costs |= dict.fromkeys([variants[0], variants[-1]], guess_cost(common))
    return [str(case.relative_to(foam.tutorials)) for case in sorted(costs, key=costs.get)]


def source(foam: Installation, name: str) -> str | Recipe:
    """A variant is copied over the files that it has in common with the others."""
    path = foam.tutorials / name
    return Recipe(name, [path.with_name("common"), path]) if path.parent.name == SETUPS else name


def guess_cost(case: Path) -> float:
    return (guess_cells(case) + STEP_OVERHEAD_CELLS) * guess_steps(case)


def guess_cells(case: Path) -> float:
    text = "".join(file.read_text(errors="replace") for file in case.rglob("blockMeshDict*"))
    blocks = ([int(n) if n.isdecimal() else USUAL_SIDE for n in b] for b in BLOCK.findall(text))
    refined = any(case.rglob("snappyHexMeshDict*")) or any(case.rglob("refineMeshDict*"))
    return (sum(map(math.prod, blocks)) or USUAL_CELLS) + REFINED_CELLS * refined


def guess_steps(case: Path) -> float:
    text = (case / "system/controlDict").read_text()
    numbers = re.findall(r"^(startTime|endTime|deltaT)\s+([-+.\de]+)\s*;", text, re.MULTILINE)
    times = {key: float(value) for key, value in numbers}
    if "endTime" not in times or not times.get("deltaT"):
        return USUAL_STEPS
    steps = (times["endTime"] - times.get("startTime", 0)) / times["deltaT"]
    if (case / "system/optimisationDict").exists():  # Each step is a whole steady solution or two.
        return steps * USUAL_STEPS
    adapts = re.search(r"^adjustTimeStep\s+(yes|on|true)", text, re.MULTILINE)
    return min(steps, USUAL_STEPS) if adapts or may_converge(case) else steps


def may_converge(case: Path) -> bool:
    """Whether it is a steady case with a criterion that can end it before its end time."""
    text = "".join(file.read_text(errors="replace") for file in case.glob("system/fvS*"))
    return "steadyState" in text and "residualControl" in text

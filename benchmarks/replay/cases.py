"""The small cases on which the learner is recorded and raced.

On an ordinary one the built-in arm is about the best. A hard one is made so that it is not.
"""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from pcgbandit_server.foam.editing import set_entries
from pcgbandit_server.foam.install.installation import Installation
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.recipes import find_recipe
from tests.support.refining import refine_from, replace_at

Edits = dict[str, dict[str, str]]
ROUGH = "pow(10, 6*rand(1) - 4)"
WALL_LAYERS = "((1 1 1000) (1 1 0.001))"


@dataclass(frozen=True)
class Small:
    """A bundled case, changed. `change` makes its regime change after `turn` steps."""

    source: str
    steps: int
    resolution: float | None = None
    edits: Edits = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    change: Callable[[Path, int], None] | None = None
    turn: int = 0
    held_out: bool = False

    def prepare(self, foam: Installation, folder: Path) -> Path:
        recipe = find_recipe(foam, self.source)
        files = recipe.edits.keys() | self.edits.keys()
        edits = {file: recipe.edits.get(file, {}) | self.edits.get(file, {}) for file in files}
        recipe = replace(recipe, edits=edits, files=recipe.files | self.files)
        case = prepare(
            foam, recipe, folder, steps=self.steps, resolution=self.resolution, enabled=False
        )
        if self.change:
            self.change(case, self.turn)
        return case


def block(cells: str, grading: str = "1 1 1") -> dict[str, str]:
    return {"blocks": f"(hex (0 1 2 3 4 5 6 7) ({cells}) simpleGrading ({grading}))"}


def medium(cells: str, diffusivity: str, grading: str = "1 1 1", drain: str = "", **keys) -> Small:
    """Steady diffusion under a boundary value that keeps changing."""
    river = '{ type expression; expression "sin(0.29*pos().x()*(1 + arg()) + arg())"; }'
    edits = {
        "system/blockMeshDict": block(cells, grading),
        "system/setExprFieldsDict": {
            "expressions": f'(DT {{ field DT; keepPatches true; expression "{diffusivity}"; }})'
        },
        "system/controlDict": {"deltaT": "1"},
        "system/fvSchemes": {"ddtSchemes/default": "steadyState"},
        "system/fvSolution": {"solvers/T/tolerance": "1e-9"},
        "0.orig/T": {"boundaryField/river/uniformValue": river},
    }
    if not cells.endswith(" 1"):
        edits["system/blockMeshDict"] |= {
            "defaultPatch/type": "wall",
            "vertices": "((0 0 0) (100 0 0) (100 100 0) (0 100 0)"
            " (0 0 100) (100 0 100) (100 100 100) (0 100 100))",
        }
        edits["0.orig/T"]["boundaryField/planes/type"] = "zeroGradient"
        edits["0.orig/DT"] = {"boundaryField/planes/type": "zeroGradient"}
    if drain:
        edits["0.orig/T"]["boundaryField/drain"] = drain
    return Small("roughMedium", 2000, edits=edits, **keys)


def switch_every(case: Path, steps: int) -> None:
    """Go from a time derivative, which makes the diagonal dominant, to none, and back again."""
    schemes = case / "system/fvSchemes"
    for kind in ("steadyState", "Euler"):
        set_entries(schemes, {"ddtSchemes/default": kind})
        shutil.copy(schemes, schemes.with_suffix(f".{kind}"))
    kinds = enumerate(["steadyState", "Euler", "steadyState"], 1)
    replace_at(case, "system/fvSchemes", {turn * steps: kind for turn, kind in kinds})


ORDINARY = {
    "pitzDaily": Small("pitzDaily", 400, 1),
    "boxTurb32": Small("boxTurb32", 150),
    "interStefanProblem": Small("interStefanProblem", 1500),
    "porousDamBreak": Small("porousDamBreak", 200, 1),
    "damBreak3D": Small("damBreak3D", 40),
    "hartmann": Small("hartmann", 400),
    "pitzDailySteady": Small("pitzDailySteady", 400, 1, held_out=True),
    "mixerVesselAMI": Small("mixerVesselAMI", 200, 2, held_out=True),
    "cavityTet": Small("cavityTet", 150, 1, held_out=True),
}
# A drain that opens and closes in places, so that the matrix changes in every step.
LEAKS = """{ type exprMixed; valueExpr "0"; gradientExpr "0"; value uniform 0;
    fractionExpr "0.5 + 0.49*sin(0.2*pos().x() + 0.05*time())"; }"""
ISLANDS = "sin(0.4*pos().x())*sin(0.4*pos().y()) > 0.3 ? 1e6 : 1e-4"
DUCT = {"system/blockMeshDict": block("4 24 24", f"1 {WALL_LAYERS} {WALL_LAYERS}")}
HARD = {
    "rough": medium("70 70 1", ROUGH),
    "roughDrifting": medium("60 60 1", ROUGH, drain=LEAKS),
    "strip": medium("2000 3 1", "1"),
    "constant": medium("80 80 1", "1"),
    "islands": medium("60 60 1", ISLANDS),
    "switching": medium("70 70 1", f"1e-6*{ROUGH}", change=switch_every, turn=500),
    "refining": Small("damBreak3D", 120, 0.5, change=refine_from, turn=60),
    "rough3D": medium("12 12 12", ROUGH, held_out=True),
    "layers": medium("70 70 1", "1", f"{WALL_LAYERS} {WALL_LAYERS} 1", held_out=True),
    "sheet": medium("40 40 2", ROUGH, held_out=True),
    "duct": Small("thinDuct", 1000, edits=DUCT, held_out=True),
}
CASES = ORDINARY | HARD


def scalars(count: int) -> Small:
    """A cavity of 2,500 cells that carries so many passive scalars from its lid."""
    names = [f"s{number}" for number in range(count)]
    text = """FoamFile { version 2.0; format ascii; class volScalarField; object s; }
        dimensions [0 0 0 0 0 0 0]; internalField uniform 0;
        boundaryField { movingWall { type fixedValue; value uniform 1; }
            fixedWalls { type zeroGradient; } frontAndBack { type empty; } }"""
    functions = " ".join(
        f"{name} {{ type scalarTransport; libs (solverFunctionObjects); field {name};"
        f" D {1e-4 * (1 + number / count):.3g}; writeControl none; }}"
        for number, name in enumerate(names)
    )
    edits = {"system/controlDict": {"functions": f"{{ {functions} }}"}}
    edits["system/fvSchemes"] = {"divSchemes/default": "Gauss upwind"}
    files = {f"0/{name}": text for name in names}
    return Small("incompressible/icoFoam/cavity/cavity", 150, 2.5, edits, files, solve_scalars)


def solve_scalars(case: Path, turn: int) -> None:
    with (case / "system/fvSolution").open("a") as solution:
        solution.write('solvers { "s.*" { solver PBiCGStab; preconditioner DILU; } }\n')

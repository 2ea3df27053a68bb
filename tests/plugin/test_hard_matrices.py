"""Cases on which a solve can meet its tolerance and still be wrong, or hardly converge."""

import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import splu

from pcgbandit_server.foam.comparing.fields import read_field
from pcgbandit_server.foam.editing import set_entries
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running import parallel
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.foam.running.copying import copy_case
from pcgbandit_server.foam.running.process import execute
from pcgbandit_server.store.records import Status
from tests.support import trials

REPEATABLE = {"deterministic": "yes"}


def flat_boxes(boxes, patches):
    """blockMesh entries for 2D unit squares that do not touch, each as (cells a side, grading).

    `patches` maps a name to a face of every square, as the corners of the first.
    """

    def corners(numbers, box):
        return f"({' '.join(str(8 * box + number) for number in numbers)})"

    square = [(x, y, z) for z in (0, 1) for x, y in ((0, 0), (1, 0), (1, 1), (0, 1))]
    vertices = [f"({2 * box + x} {y} {z})" for box in range(len(boxes)) for x, y, z in square]
    blocks = [
        f"hex {corners(range(8), box)} ({side} {side} 1) simpleGrading ({grading} {grading**2} 1)"
        for box, (side, grading) in enumerate(boxes)
    ]
    boundary = []
    for name, faces in (patches | {"frontAndBack": [(0, 3, 2, 1), (4, 5, 6, 7)]}).items():
        listed = " ".join(corners(face, box) for box in range(len(boxes)) for face in faces)
        kind = "empty" if name == "frontAndBack" else "wall"
        boundary.append(f"{name} {{ type {kind}; faces ({listed}); }}")
    lists = {"vertices": vertices, "blocks": blocks, "boundary": boundary}
    entries = {key: f"({' '.join(items)})" for key, items in lists.items()}
    return entries | {"defaultPatch": "{ name fixedWalls; type wall; }"}


def cavity_with(foam, folder, edits):
    copy_case(foam.tutorials / trials.AWKWARD["cavity"], folder)
    for name, entries in edits.items():
        set_entries(folder / name, entries)
    execute(["blockMesh"], folder, foam.environment).check()
    return folder


def run_to_fields(foam, meshed, names, keys=None, switch="all", **environment):
    """The trial, and the last values of each named field on the whole mesh."""
    folder = meshed.with_name(f"run{len(list(meshed.parent.iterdir()))}")
    trials.copy(meshed, folder, keys, switch=switch)
    Case(folder).set_controls({"writeFormat": "binary"})
    trial = trials.run(foam, folder, trials.STRICT | environment)
    if Case(folder).processors:
        parallel.reconstruct(foam, Case(folder), ["-latestTime"])
    last = Case(folder).times[-1].name
    return trial, *(read_field(folder / last / name) for name in names)


# Rounding decides on which meshes a pocket's pivot comes out as noise, so there are several.
@pytest.mark.parametrize(
    ("sides", "ranks"), [((33, 2), 1), ((44, 2, 2, 2), 1), ((30, 2, 3, 5, 2), 1), ((26, 2, 2), 2)]
)
def test_sealed_pockets_without_a_reference_flow_as_with_stock(foam, tmp_path, sides, ranks):
    boxes = [(side, 1 + 0.13 * number) for number, side in enumerate(sides)]
    meshed = cavity_with(
        foam,
        tmp_path / "meshed",
        {
            "system/blockMeshDict": flat_boxes(boxes, {"movingWall": [(3, 7, 6, 2)]}),
            "system/controlDict": {"deltaT": "0.001", "writePrecision": "17"},
            "system/fvSolution": {
                "solvers/p/relTol": "0",
                "solvers/p/tolerance": "1e-7",
                "solvers/U/tolerance": "1e-8",
            },
        },
    )
    Case(meshed).end_after(8)
    if ranks > 1:
        parallel.decompose(foam, meshed, ranks)
    _, stock_u, stock_p = run_to_fields(foam, meshed, "Up", switch="none")
    for keys in (REPEATABLE, {"arm": "amg"}, {"arm": "cholesky"}):
        trial, u, p = run_to_fields(foam, meshed, "Up", keys)
        assert not trial.missed
        assert np.abs(u - stock_u).max() < 1e-4  # The lids move at 1.
        # A pocket's pressure level is free, but nothing may drive it.
        assert np.abs(p).max() < 3 * np.abs(stock_p).max()


SIDE, HOT, COLD, CONDUCTION_STEPS = 40, 400.0, 300.0, 3


def islands(contrast):
    """The diffusivity and the first temperature, by row and column: 16 cores, each in a shell."""
    random = np.random.default_rng(0)
    rings = np.abs(np.indices((SIDE, SIDE)) % 10 - 4.5).max(axis=0)
    diffusivity = random.uniform(1, 2, rings.shape) * np.where(rings == 2.5, 1 / contrast, 1)
    levels = np.kron(random.uniform(290, 390, (4, 4)), np.ones((10, 10)))
    return diffusivity, levels + random.uniform(-5, 5, rings.shape), rings > 2.5


def conduct_directly(diffusivity, temperature, step):
    """Implicit Euler with harmonic means, between a hot left and a cold right wall."""
    cells, d = np.arange(SIDE**2).reshape(SIDE, SIDE), diffusivity.ravel()
    owner = np.concatenate([cells[:, :-1].ravel(), cells[:-1].ravel()])
    neighbour = np.concatenate([cells[:, 1:].ravel(), cells[1:].ravel()])
    identity = sparse.identity(SIDE**2, format="csr")
    gradient = identity[owner] - identity[neighbour]
    faces = sparse.diags(2 / (1 / d[owner] + 1 / d[neighbour]))
    left, right = (2 * d * (cells.ravel() % SIDE == column) for column in (0, SIDE - 1))
    capacity = 1 / (SIDE**2 * step)
    factors = splu((gradient.T @ faces @ gradient + sparse.diags(capacity + left + right)).tocsc())
    excess = temperature.ravel() - COLD  # which keeps rounding small
    for _ in range(CONDUCTION_STEPS):
        excess = factors.solve(capacity * excess + left * (HOT - COLD))
    return COLD + excess


def write_field(case, name, dimensions, values, boundary=""):
    (case / "0" / name).write_text(
        f"""FoamFile {{ version 2.0; format ascii; class volScalarField; object {name}; }}
        dimensions [{dimensions}];
        internalField nonuniform List<scalar> {values.size} ({" ".join(map(str, values.ravel()))});
        boundaryField {{ ".*" {{ type zeroGradient; }} frontAndBack {{ type empty; }} {boundary} }}
        """
    )


@pytest.mark.parametrize(
    ("contrast", "step", "ranks"), [(1e14, 1e9, 1), (1e14, 1e9, 2), (1e14, 1e6, 1), (1e9, 1e3, 2)]
)
def test_insulated_islands_keep_their_heat(foam, tmp_path, contrast, step, ranks):
    mesh = flat_boxes([(SIDE, 1)], {"left": [(0, 4, 7, 3)], "right": [(1, 2, 6, 5)]})
    # Without minIter, chance decides whether a later step is skipped as converged.
    solver = "{ T { solver PCG; preconditioner DIC; tolerance 1e-7; relTol 0; minIter 1; } }"
    meshed = cavity_with(
        foam,
        tmp_path / "meshed",
        {
            "system/blockMeshDict": mesh | {"scale": "1"},
            "system/controlDict": {"application": "laplacianFoam", "deltaT": f"{step:g}"},
            "system/fvSchemes": {"laplacianSchemes/default": "Gauss harmonic orthogonal"},
            "system/fvSolution": {"solvers": solver, "SIMPLE": "{}"},
        },
    )
    diffusivity, first, mainland = islands(contrast)
    walls = {"left": HOT, "right": COLD}
    fixed = " ".join(f"{n} {{ type fixedValue; value uniform {t}; }}" for n, t in walls.items())
    for name in "Up":
        (meshed / "0" / name).unlink()
    write_field(meshed, "DT", "0 2 -1 0 0 0 0", diffusivity)
    write_field(meshed, "T", "0 0 0 1 0 0 0", first, fixed)
    Case(meshed).set_controls({"endTime": "1e12", "writePrecision": "17"})
    Case(meshed).end_after(CONDUCTION_STEPS)
    if ranks > 1:
        parallel.decompose(foam, meshed, ranks)
    exact = conduct_directly(diffusivity, first, step)
    # A residual hardly sees an island's level, so even stock leaves it some kelvin off.
    stock_error = np.abs(run_to_fields(foam, meshed, "T", switch="none")[1].ravel() - exact).max()
    for keys in (REPEATABLE, {"arm": "amg"}, {"arm": "cholesky"}):
        trial, temperature = run_to_fields(foam, meshed, "T", keys)
        error = np.abs(temperature.ravel() - exact)
        assert not trial.missed
        assert first.min() - 1 < temperature.min() and temperature.max() < HOT + 1
        assert error[mainland.ravel()].max() < 0.01
        assert error.max() < 2 * stock_error + 1, keys


def test_a_segregated_stress_loop_settles_at_a_loose_tolerance(foam, tmp_path):
    tutorial = "stressAnalysis/solidEquilibriumDisplacementFoam/beamEndLoad"  # relTol 0.99
    meshed = prepare(foam, tutorial, tmp_path / "meshed", enabled=False)
    pcg = {"solver": "PCG", "preconditioner": "DIC"}
    _, settled, stress = run_to_fields(foam, meshed, ["D", "sigmaEq"], pcg)
    for keys, environment in ((REPEATABLE, {}), ({}, {"PCGBANDIT_SERVER": "none"})):
        _, *ours = run_to_fields(foam, meshed, ["D", "sigmaEq"], keys, **environment)
        assert np.linalg.norm(ours[0] - settled) < 0.05 * np.linalg.norm(settled)
        assert ours[1].max() == pytest.approx(stress.max(), rel=0.05)


@pytest.mark.parametrize(
    ("name", "resolution"), [("thinDuct", 0.5), ("wallResolved3D", 0.4), ("roughMedium", 0.3)]
)
def test_thin_cells_and_rough_coefficients_take_few_iterations(foam, tmp_path, name, resolution):
    meshed = prepare(foam, name, tmp_path / "meshed", steps=3, resolution=resolution, enabled=False)
    field = "T" if name == "roughMedium" else "p"
    # With no server, nothing but the matrix can tell which arm to start on.
    default, boomeramg = (
        trials.run(foam, trials.copy(meshed, tmp_path / label, keys, [field]), environment)
        for label, keys, environment in (
            ("default", {}, {"PCGBANDIT_SERVER": "none"}),
            ("boomeramg", {"arm": "boomeramg"}, {}),
        )
    )
    assert not default.missed and set(default.records["status"]) == {Status.CONVERGED}
    ours, reference = (sum(each.iterations for each in side.ours) for side in (default, boomeramg))
    assert ours <= 3 * reference

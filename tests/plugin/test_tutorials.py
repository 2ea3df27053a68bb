"""Tutorials with awkward traits, with traps on and unwritten memory set to NaN."""

import shutil
from itertools import count

import pytest

from pcgbandit_server.foam.comparing.fields import differences
from pcgbandit_server.foam.editing import set_entries
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.parallel import decompose
from pcgbandit_server.store.records import Status
from pcgbandit_server.tuning.catalogue import ARMS
from tests.support import trials

TUTORIALS = trials.AWKWARD | {
    "ACMI": "incompressible/pimpleFoam/RAS/oscillatingInletACMI2D",
    "implicitRegions": "basic/chtMultiRegionFoam/2DImplicitCyclic",
    "implicitAMI": "basic/simpleFoam/implicitAMI",
    "implicitCyclic": "basic/laplacianFoam/twoBlocks-processorAgglom",
    "finiteArea": "finiteArea/surfactantFoam/planeTransport",
}
# Stock OpenFOAM needs both sides of an implicit patch on one rank, which these do not arrange.
SERIAL = ("implicitRegions", "implicitAMI")
STEPS = 4
SYMMETRIC_ROUND = ["amg", "GAMG-DIC-10-1", "cholesky", "ICT-1e-3"]
ASYMMETRIC_ROUND = ["bicgstab", "GAMG-GaussSeidel", "amg-bicgstab", "PBiCG-DILU"]
TIGHT = {"tolerance": "1e-10", "relTol": "0", "maxIter": "1000"}


@pytest.fixture
def meshed(foam, once, name, ranks):
    def mesh(folder):
        prepare(foam, TUTORIALS[name], folder, steps=STEPS, enabled=False)
        set_entries(folder / "system/controlDict", {"writeFormat": "binary", "functions": None})

    def split(folder):
        decompose(foam, shutil.copytree(whole, folder, symlinks=True), ranks)

    whole = once(name, mesh)
    return whole if ranks == 1 else once(f"{name}-{ranks}", split)


@pytest.fixture
def run(foam, meshed, tmp_path):
    numbers = count()

    def run(keys=None, fields=None, switch="usual", **environment):
        case = trials.copy(meshed, tmp_path / str(next(numbers)), keys, fields, switch=switch)
        return trials.run(foam, case, trials.STRICT | environment)

    return run


def in_turn(reply, report):
    """Stands in for the learner, so that each method meets each trait in these few steps."""
    arms = {name: ARMS[name].config for name in (*SYMMETRIC_ROUND, *ASYMMETRIC_ROUND, "own")}
    plans = []
    for stream in report.get("streams", ()):
        names = SYMMETRIC_ROUND if stream["symmetric"] else ASYMMETRIC_ROUND
        step = {"steps": 1, "probability": 1}
        blocks = [step | {"ticket": ticket, "arm": arm} for ticket, arm in enumerate(names, 1)]
        plans.append({"stream": stream["id"], "leader": "own", "blocks": blocks})
    return [reply | {"arms": arms, "plans": plans, "save": None}]


def assert_fast_arms_need_no_rescue(trial):
    symmetric = {stream["field"] for stream in trial.events("streams") if stream["symmetric"]}
    symmetric -= {stream["field"] for stream in trial.events("streams") if not stream["symmetric"]}
    endings = {key for key in trial.endings if key[0] in symmetric and key[1].startswith("amg")}
    dominant = {key[0] for key in trial.endings if key[1] in ("sweeps", "bicgstab")}
    assert {field for field, *_ in endings} >= symmetric - dominant
    assert {status for *_, status in endings} <= {Status.CONVERGED, Status.EMPTY, Status.CAPPED}


@pytest.mark.parametrize(
    ("name", "ranks"),
    [(name, n) for name in TUTORIALS for n in (1, 2) if n == 1 or name not in SERIAL],
)
def test_every_entry_meets_the_tolerances_that_stock_meets(run, name, ranks):
    ours = run(switch="all")
    assert ours.ours and not ours.warnings
    assert not ours.missed or ours.missed <= run(switch="none").missed
    assert_fast_arms_need_no_rescue(ours)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", trials.AWKWARD)
def test_tight_fields_agree_as_closely_as_two_stock_solvers(run, serve, name, ranks):
    fields = trials.UNUSUAL_FIELDS.get(name)
    server = serve(lambda reply: in_turn(reply, server.reports[-1]))
    ours = run(TIGHT | {"deterministic": "yes"}, fields, PCGBANDIT_SERVER=server.address)
    krylov = {"solver": "PCG", "preconditioner": "DIC"}
    # GAMG needs under 150 cycles, or else spins on a tolerance that lies below rounding.
    other = {"solver": "GAMG", "smoother": "DICGaussSeidel", "maxIter": "150"}
    if name in ("simplifiedSiwek", "multiRegionHeater"):  # Both kinds of matrix are switched.
        krylov = {"solver": "PBiCGStab", "preconditioner": "diagonal"}
        other["smoother"] = "GaussSeidel"
    if name == "simpleRotor":  # Overset: asymmetric, and beyond GAMG
        krylov, other = ({"solver": "PBiCGStab", "preconditioner": p} for p in ("DILU", "diagonal"))
    first, second = run(TIGHT | krylov, fields), run(TIGHT | other, fields)
    assert ours.missed <= first.missed
    assert_fast_arms_need_no_rescue(ours)
    stock, found = (
        {each.field: each.relative for each in differences(first.case, trial.case)}
        for trial in (second, ours)
    )
    assert max(found.values()) <= max(3 * max(stock.values()), 1e-9)
    # A field on which the stock solvers disagree, such as one that is all noise, excuses no other.
    assert not {field for field in stock if found[field] > max(10 * stock[field], 1e-8)}


@pytest.mark.parametrize(("name", "ranks"), [("elbow", 1)])
def test_a_gamg_arm_that_gets_no_coarse_levels_is_refused(run):
    trial = run({"arm": "GAMG-DIC-1000-1"})
    assert set(trial.records["status"]) == {Status.REFUSED} and not trial.missed


@pytest.mark.parametrize(("name", "ranks"), [("oscillatingBox", 1), ("oscillatingBox", 2)])
def test_after_a_refinement_the_pressure_takes_the_flux_corrections_set_up(run):
    # Counted operations stand in for the clock.
    trial = run({"arm": "amg", "deterministic": "yes"})
    fields = {stream["id"]: stream["field"] for stream in trial.events("streams")}
    built = trial.records[trial.records["setup"] > 0][["step", "stream", "setup"]].tolist()
    costs = {(step, fields[stream]): cost for step, stream, cost in built}
    shares = [
        costs[step, "p_rgh"] / cost for (step, field), cost in costs.items() if field == "pcorr"
    ]
    # The first correction comes before there is a momentum equation, so its coefficient is uniform.
    assert shares[0] > 0.5 and max(shares[1:]) < 0.2 and not trial.missed

"""Every arm on equations with a known answer, and OpenFOAM's rules for stopping."""

from itertools import pairwise

import pytest

from pcgbandit_server.store.records import Status
from pcgbandit_server.tuning.catalogue import ASYMMETRIC_ARMS, PAPER_ARMS, SYMMETRIC_ARMS
from pcgbandit_server.tuning.fast_arms import FAST_ASYMMETRIC_ARMS

STOCK_PCG = "solver PCG; preconditioner DIC;"
STOCK_GAMG = "solver GAMG; smoother GaussSeidel;"
# One of each method
KINDS = ["amg", "cholesky", "ICT-1e-2", "GAMG-DIC-10-1", "DIC", "own"]


def pinned(arms, keys=""):
    return {f"x{index}": f"arm {arm}; {keys}" for index, arm in enumerate(arms)}


def failures(trial):
    return {(arm, status) for _, arm, status in trial.endings if status != Status.CONVERGED}


@pytest.mark.parametrize(("sign", "ranks"), [(1, 1), (-1, 1), (1, 2), (-1, 2)])
def test_every_symmetric_arm_finds_the_answer_unaided(foam, probe, sign, ranks):
    hypre = "-DPCGBANDIT_HYPRE" in foam.toolchain.cxxflags
    arms = [arm.name for arm in SYMMETRIC_ARMS if hypre or arm.config["method"] != "boomeramg"]
    arms.remove("sweeps")  # for dominant matrices, as below
    if ranks > 1:  # The stock multigrids differ only in OpenFOAM's code, and are slow here.
        arms = [arm for arm in arms if not arm.startswith("GAMG") or arm.endswith("l-10-2")]
    entries = pinned(["own", *arms], f"probe {{ sign {sign}; }}")
    trial = probe(entries, "16 14 12", cyclic=True, ranks=ranks, steps=2)
    trial.assert_right(entries)
    assert not failures(trial) and not trial.warnings


@pytest.mark.parametrize("sign", [1, -1])
def test_every_asymmetric_arm_finds_the_answer_unaided(probe, sign):
    arms = ["own", *(arm.name for arm in ASYMMETRIC_ARMS)]
    entries = pinned(arms, f"probe {{ sign {sign}; drift 1; shift 100; }}")
    trial = probe(entries)
    trial.assert_right(entries)
    assert not failures(trial)


@pytest.mark.parametrize(("sign", "ranks"), [(1, 1), (-1, 2)])
def test_every_fast_asymmetric_arm_finds_the_answer_unaided(probe, sign, ranks):
    arms = [arm.name for arm in FAST_ASYMMETRIC_ARMS]
    entries = pinned(arms, f"probe {{ sign {sign}; drift 1; shift 300; }}")
    entries["symmetric"] = f"arm sweeps; probe {{ sign {sign}; shift 300; }}"
    trial = probe(entries, cyclic=True, ranks=ranks, steps=2)
    trial.assert_right(entries)
    assert not failures(trial)


def test_sweeps_take_as_many_iterations_as_the_stock_smoother_and_honour_its_keys(probe):
    entries = {}
    for index, keys in enumerate(
        ["relTol 1e-4;", "relTol 0.5; nSweeps 3;", "minIter 2; relTol 1;"]
    ):
        keys += "smoother symGaussSeidel; probe { drift 1; shift 300; }"
        entries |= {f"stock{index}": f"solver smoothSolver; {keys}", f"ours{index}": keys}
    results = probe(entries, PCGBANDIT_SERVER="none").results
    for index in range(3):
        (ours,), (stock,) = results[f"ours{index}"], results[f"stock{index}"]
        assert ours.initial == pytest.approx(stock.initial, rel=1e-12)
        assert ours.iterations == stock.iterations
        assert ours.final == pytest.approx(stock.final, rel=0.05)


def test_the_first_arm_suits_the_matrix(probe):
    entries = {
        "amg-history": "",
        "bicgstab": "probe { shift 1e4; }",
        "amg-bicgstab": "probe { drift 0.01; }",
        "sweeps": "smoother symGaussSeidel; probe { drift 1; shift 300; }",
    }
    fields = {name.replace("-", ""): name for name in entries}
    trial = probe({field: entries[name] for field, name in fields.items()}, PCGBANDIT_SERVER="none")
    assert set(trial.endings) == {(field, name, Status.CONVERGED) for field, name in fields.items()}


def test_gamg_takes_our_smoothers(probe):
    smoothers = ["SOR; omega 0.9", "DICSOR", "ICTC; droptol 0.01", "ICTCGaussSeidel"]
    entries = pinned(f"{{ method foam; preconditioner GAMG; smoother {s}; }}" for s in smoothers)
    trial = probe(entries)
    trial.assert_right(entries)
    assert not failures(trial) and len({steps[0].final for steps in trial.results.values()}) == 4


@pytest.mark.parametrize("ranks", [1, 2])
def test_dic_equals_stock_pcg(probe, ranks):
    entries = {}
    for index, keys in enumerate(["", "relTol 0.05;", "probe { sign -1; }", "norm none;"]):
        entries[f"stock{index}"] = f"{STOCK_PCG} {keys}"
        entries[f"ours{index}"] = f"arm DIC; smoother GaussSeidel; {keys}"
    results = probe(entries, cyclic=True, ranks=ranks, steps=2).results
    for index in range(4):
        for ours, stock in zip(results[f"ours{index}"], results[f"stock{index}"], strict=True):
            assert ours.initial == pytest.approx(stock.initial, rel=1e-13)
            assert ours._replace(initial=0) == stock._replace(initial=0) and ours.iterations > 1


def test_the_gamg_arms_differ_and_leave_another_fields_gamg_alone(probe):
    arms = [arm.name for arm in PAPER_ARMS if arm.name.startswith("GAMG")]
    other = {"other": f"{STOCK_GAMG} nCellsInCoarsestLevel 40; relTol 1e-3;"}
    results = probe(other | pinned(arms, "relTol 1e-3;"), "20 20 20", steps=2).results
    assert results.pop("other") == probe(other, "20 20 20", steps=2).results["other"]
    finals = sorted(steps[1].final for steps in results.values())
    assert len(finals) == 24 and all(b > a * 1.000001 for a, b in pairwise(finals))


def test_a_gamg_arm_does_not_set_the_levels_of_a_later_field(probe):
    other = {"other": f"{STOCK_GAMG} maxIter 3;"}
    alone = probe(other).results["other"][0]
    after = probe({"x": "arm GAMG-DIC-100-2;"} | other).results["other"][0]
    coarse = {"other": f"{other['other']} nCellsInCoarsestLevel 100; mergeLevels 2;"}
    wrong = probe(coarse).results["other"][0]
    # Not equal to the last digit: OpenFOAM pairs cells in a direction that alternates.
    assert abs(after.final - alone.final) < abs(after.final - wrong.final)


def test_residuals_are_normalised_as_stock_and_reltol_stops_early(probe):
    for norm in ("default", "none"):
        keys = f"norm {norm}; relTol 1e-3;"
        trial = probe(pinned(KINDS, keys) | {"stock": STOCK_PCG + keys})
        assert not trial.missed
        stock = trial.results["stock"][0]
        for name, (result,) in trial.results.items():
            assert result.initial == pytest.approx(stock.initial, rel=1e-12)
            assert result.final < 1e-3 * result.initial
            assert name == "x1" or result.final > 1e-7 * result.initial  # Cholesky is exact.
        for audited in trial.ours:
            assert audited.final == pytest.approx(audited.true, rel=1e-3, abs=1e-13)


def test_miniter_outranks_the_tolerance_and_without_it_nothing_is_done(probe):
    forced = probe(pinned(KINDS, "tolerance 10; minIter 3;")).results
    assert {steps[0].iterations for steps in forced.values()} == {3}
    assert all(steps[0].final < steps[0].initial for steps in forced.values())
    idle = probe(pinned(KINDS, "tolerance 10;"))
    assert {steps[0].iterations for steps in idle.results.values()} == {0}
    assert set(idle.records["status"]) == {Status.EMPTY} and not idle.records["setup"].any()


def test_maxiter_binds_only_the_solver_that_it_was_chosen_for(probe):
    keys = "smoother GaussSeidel; maxIter 2;"
    trial = probe(pinned(KINDS, keys) | {"stock": f"solver GAMG; {keys}"})
    results = trial.results
    assert results.pop("stock") == results.pop("x5")
    assert all(steps[0].error < 1e-6 for steps in results.values())
    assert failures(trial) == {("own", Status.STALLED)}


def test_a_tolerance_below_rounding_ends_soon_with_the_right_answer(probe):
    entries = pinned(KINDS[:4], "tolerance 0;")
    trial = probe(entries)
    trial.assert_right(entries)
    assert max(steps[0].iterations for steps in trial.results.values()) < 400


def test_a_kept_solver_sees_new_coefficients(probe):
    ictc = "solver PCG; preconditioner { preconditioner ICTC; droptol 1e-2; }"
    entries = {name: "probe { reuse yes; }" + keys for name, keys in pinned(KINDS).items()}
    entries |= {"learning": "probe { reuse yes; }", "ictc": "probe { reuse yes; }" + ictc}
    trial = probe(entries, steps=2)
    trial.assert_right(entries)
    assert len(trial.records) == 4 * (len(KINDS) + 1) and not failures(trial)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_singular_matrix_is_solved_by_the_fast_arms_themselves(probe, ranks):
    entries = pinned(KINDS[:3], "probe { shift 0; }")
    entries |= {f"minus{name}": keys + "probe { sign -1; }" for name, keys in entries.items()}
    trial = probe(entries, cyclic=True, ranks=ranks, steps=2)
    trial.assert_right(entries)
    assert not failures(trial)


@pytest.mark.parametrize(
    ("cells", "cyclic", "ranks"),
    [
        *((cells, False, 1) for cells in ("1 1 1", "2 1 1", "2 2 1", "1 13 1", "10 10 10")),
        *((cells, True, 1) for cells in ("1 1 1", "1 13 1", "2 2 1", "2 40 3")),
        *((cells, True, 2) for cells in ("2 1 1", "2 2 1", "1 13 1")),
    ],
)
def test_tiny_and_thin_meshes(probe, cells, cyclic, ranks):
    entries = pinned(KINDS) | {"learning": "deterministic yes; randomUniform yes;"}
    # Left from smoothSolver, and not from GAMG, which would end the job on the smallest
    entries["smoothed"] = "arm own; smoother GaussSeidel; probe { shift 100; }"
    trial = probe(entries, cells, cyclic, ranks, steps=8)
    trial.assert_right(entries)
    assert not {arm for arm, _ in failures(trial)} & set(KINDS[:3])


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.com_only
def test_redistribution_and_ranks_without_cells(probe, ranks):
    entries = pinned([*KINDS, "boomeramg"], "relTol 1e-9;")
    entries["learning"] = "dump 5;"
    entries["asymmetric"] = "probe { drift 1; }"
    trial = probe(entries, "10 10 6", ranks=ranks, steps=5, more="redistribute yes;")
    trial.assert_right(entries)
    assert not {arm for arm, _ in failures(trial)} & set(KINDS[:3])


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.com_only
def test_as_the_coarsest_level_solver_of_gamg(probe, ranks):
    coarsest = "coarsestLevelCorr { solver PCGBandit; tolerance 1e-12; %s }"
    entries = {
        "plain": STOCK_GAMG + coarsest % "",
        "smoothed": STOCK_GAMG + coarsest % "smoother GaussSeidel;",
        "asymmetric": STOCK_GAMG + coarsest % "" + "probe { drift 1; }",
        "nested": "arm own; smoother GaussSeidel;" + coarsest % "",
    }
    probe(entries, "6 6 6", ranks=ranks).assert_right(entries)

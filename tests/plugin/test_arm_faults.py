"""No arm can hurt the run."""

import re

import pytest

from pcgbandit_server.foam.editing import set_entries
from pcgbandit_server.store.records import Status
from tests.support import trials

ENDINGS = {
    "nan": {Status.BREAKDOWN},
    "stall": {Status.STALLED, Status.BREAKDOWN},
    "breakdown": {Status.BREAKDOWN},
    "memory": {Status.MEMORY},
}


@pytest.mark.parametrize(("where", "ranks"), [("", 1), (":1", 2)])
@pytest.mark.parametrize("fault", ENDINGS)
def test_the_own_solver_finishes_after_a_fault_on_one_rank(probe, fault, where, ranks):
    ours = {arm: f"arm {arm};" for arm in ("amg", "cholesky")}
    if (fault, ranks) != ("stall", 2):  # These two may use 1,000 iterations, which is slow there.
        ours |= {"ict": "arm ICT-1e-2;", "gamg": "arm GAMG-DIC-10-2;"}
    entries = ours | {"stock": "solver PCG; preconditioner DIC;"}
    trial = probe(entries, ranks=ranks, steps=2, PCGBANDIT_FAULT=fault + where)
    trial.assert_right(entries)
    for name in ours:  # The logged iterations include those of the arm that failed.
        for mine, stock in zip(trial.results[name], trial.results["stock"], strict=True):
            assert mine._replace(iterations=stock.iterations) == stock
            assert mine.iterations >= stock.iterations
    assert set(trial.records["status"]) <= ENDINGS[fault]
    assert trial.log.count("2 finished by another arm") == len(ours)


@pytest.mark.parametrize("setting", ["stal", "nan:one", "nan:1"])
def test_a_fault_that_would_inject_nothing_is_an_error(probe, setting):
    trial = probe({"x": "arm amg;"}, check=False, PCGBANDIT_FAULT=setting)
    assert not trial.outcome.ok and f"PCGBANDIT_FAULT is '{setting}'" in trial.log


def test_the_learner_leaves_an_arm_that_fails(probe):
    entries = {"x": "arms (amg own); deterministic yes;"}
    trial = probe(entries, steps=40, PCGBANDIT_FAULT="nan")
    trial.assert_right(entries)
    assert trial.endings["x", "own", Status.CONVERGED] > 30 and "led by own" in trial.log


def test_without_a_server_a_failing_arm_is_tried_ever_more_seldom(probe):
    trial = probe({"x": ""}, steps=32, PCGBANDIT_FAULT="stall", PCGBANDIT_SERVER="none")
    trial.assert_right({"x": ""})
    assert 2 <= (trial.records["iterations"] > 0).sum() <= 6


def test_a_capped_trial_is_finished_by_the_leader_whatever_maxiter_says(probe, serve):
    arms = {"weak": {"method": "foam", "preconditioner": "diagonal"}, "amg": {"method": "amg"}}
    block = {"arm": "weak", "steps": 1, "probability": 1, "cap": [1e-4, 0]}

    def plan(reply):
        plans = [{"stream": 0, "leader": "amg", "blocks": [block | {"ticket": reply["sequence"]}]}]
        head = {key: reply[key] for key in ("protocol", "job", "sequence")}
        return [head | {"arms": arms, "plans": plans}]

    entries = {"x": "deterministic yes; maxIter 2;"}
    trial = probe(entries, steps=3, PCGBANDIT_SERVER=serve(plan).address)
    trial.assert_right(entries)
    assert trial.endings == {("x", "weak", Status.CAPPED): 3}
    assert (trial.records["reached"] > trial.records["final"]).all()


@pytest.mark.parametrize(("limit", "status"), [(0.01, Status.MEMORY), (100, Status.CONVERGED)])
@pytest.mark.parametrize("arm", ["amg", "cholesky", "GAMG-DIC-10-1"])
def test_a_set_up_respects_the_memory_limit(probe, arm, limit, status):
    entries = {"x": f"arm {arm};"}
    trial = probe(entries, steps=2, more=f"PCGBandit {{ memoryLimit {limit}; }}")
    trial.assert_right(entries)
    assert trial.endings == {("x", arm, status): 2}
    assert len(trial.warnings) == (status == Status.MEMORY)


def test_arms_that_cannot_work_here_are_refused(probe):
    entries = {
        "asymmetric": "arm cholesky; probe { drift 1; }",
        "mismatched": "arm { method stock; solver PBiCG; preconditioner DILU; }",
    }
    trial = probe(entries)
    trial.assert_right(entries)
    assert set(trial.records["status"]) == {Status.REFUSED} and len(trial.warnings) == 2


def test_more_entries_than_streams_go_to_their_own_solvers(probe):
    entries = {f"x{number}": "arm cholesky;" for number in range(1026)}
    trial = probe(entries, "2 2 1")
    trial.assert_right(entries)
    assert len(trial.records) == 1024 and len(trial.warnings) == 1


def test_a_diverging_case_fails_as_it_does_with_stock(foam, cavity, tmp_path):
    endings = []
    for switch in ("none", "usual"):
        case = trials.copy(cavity, tmp_path / switch, switch=switch)
        set_entries(case / "system/controlDict", {"deltaT": "0.4", "endTime": "400"})
        set_entries(case / "constant/transportProperties", {"nu": "1e-5"})
        trial = trials.run(foam, case, trials.STRICT, check=False)
        assert "sigFpe::sigHandler" in trial.log
        endings.append((trial.outcome.returncode, len(re.findall("^Time = ", trial.log, re.M))))
    assert endings[0][0] == endings[1][0] != 0 and abs(endings[0][1] - endings[1][1]) <= 3


def test_memory_is_flat_over_20000_solves(start):
    def megabytes():
        pids = [job.process.pid, *job.servers()]
        return [int(open(f"/proc/{pid}/statm").read().split()[1]) / 256 for pid in pids]

    job = start(PCGBANDIT_AUDIT="", FOAM_SETNAN="false")
    job.learn()
    job.advance(2000)
    before = megabytes()
    job.advance(10_000)
    growth = [after - earlier for earlier, after in zip(before, megabytes(), strict=True)]
    assert (job.finish().records["status"] == Status.CONVERGED).sum() > 20_000
    print("MB in the solver and the server:", before, "growth:", growth)
    assert len(growth) == 2 and max(growth) < 2

import pytest

from pcgbandit_server import report
from pcgbandit_server.errors import UserError
from pcgbandit_server.store.records import FIRST_SETUP, Status
from tests.report.stores import bandit, solve, stream, write_comparison, write_run


def arms(found):
    return {arm.name: (arm.probability, arm.solves, arm.seconds) for arm in found.arms}


def test_every_arm_is_listed_and_early_solves_belong_to_the_bandit(tmp_path):
    items = [solve(), solve(1, 1, 2.0), bandit("p", [0, 1], amg=1, cholesky=2, DIC=1), solve()]
    write_run(tmp_path, ["amg", "cholesky"], items, [stream(), stream("p", "pFinal")])
    [found] = report.load(tmp_path).bandits
    assert arms(found) == {"cholesky": (0.5, 1, 2), "amg": (0.25, 2, 2), "DIC": (0.25, 0, 0)}
    assert [found.arms[i].name for i in found.records["arm"]] == ["amg", "cholesky", "amg"]
    assert found.pin == "// system/fvSolution, in p and pFinal\narm cholesky;"


def test_restarts_are_merged_by_name_although_their_ids_differ(tmp_path):
    first = [solve(0, 0), solve(1, 1, 8.0), bandit("p", [0], amg=0.9, DIC=0.1)]
    write_run(tmp_path, ["amg", "DIC"], first, [stream("p"), stream("T")], end=False)
    second = [solve(1, 0, 4.0), solve(1, 1, 2.0), solve(0, 0), bandit("p", [1], amg=0.25, DIC=0.75)]
    write_run(tmp_path, ["DIC", "amg"], second, [stream("T"), stream("p")], start=1.0)
    results = report.load(tmp_path)
    assert arms(results.bandit("p")) == {"DIC": (0.75, 1, 4), "amg": (0.25, 2, 3)}
    assert arms(results.bandit("T")) == {"DIC": (1, 2, 9)}
    assert results.bandit("p").sample.runs.tolist() == [0, 1, 1]
    assert [run.ended for run in results.runs] == [False, True]


def test_a_stream_that_moves_takes_only_its_later_solves_along(tmp_path):
    items = [bandit("a", amg=1), solve(), bandit("b", amg=1), solve(), solve(), bandit("a", amg=1)]
    write_run(tmp_path, ["amg"], [*items, solve(seconds=4.0)])
    assert [(b.name, b.seconds) for b in report.load(tmp_path).bandits] == [("a", 5), ("b", 2)]


def test_streams_without_a_learner_have_all_probability_on_the_last_arm(tmp_path):
    streams = [stream("p"), stream("p", "pFinal"), stream("h", "(h|e).*", "top air")]
    custom = {"droptol": 3e-3, "method": "ict", "cacheAgglomeration": False}
    items = [solve(0, 0), solve(0, 1), solve(1, 1), solve(2, 2)]
    write_run(tmp_path, {"amg": {}, "DIC": {}, "custom": custom}, items, streams)
    results = report.load(tmp_path)
    assert arms(results.bandit("p")) == {"DIC": (1, 2, 2), "amg": (0, 1, 1)}
    assert not results.bandit("p").learning
    assert results.bandit("top air/h").pin.splitlines() == [
        '// system/top air/fvSolution, in "(h|e).*"',
        "arm { method ict; droptol 0.003; cacheAgglomeration no; }",
    ]


@pytest.mark.parametrize(("learned", "name"), [([], "p (entry p)"), ([bandit(amg=1)], "p")])
def test_entries_of_one_field_that_play_differently_stay_apart(tmp_path, learned, name):
    streams = [stream("p"), stream("p", "pFinal")]
    write_run(tmp_path, ["amg", "DIC"], [solve(0, 0), solve(1, 1), *learned], streams)
    leaders = {found.name: found.leader.name for found in report.load(tmp_path).bandits}
    assert leaders == {name: "amg", "p (entry pFinal)": "DIC"}


def test_the_saving_extends_a_capped_trial_to_every_solve(tmp_path):
    # One decade in 2 s, after a first set-up that is paid once: 8 s for a solve of four decades.
    trial = solve(0, 1, 4.0, solve=2, setup=1, flags=FIRST_SETUP, reached=0.1, status=Status.CAPPED)
    empty = solve(seconds=0.0, initial=0, reached=0, final=0, iterations=0, status=Status.EMPTY)
    items = [trial, solve(), solve(1, target=1e-2, final=1e-3), empty, bandit("p", [0, 1], amg=1)]
    write_run(tmp_path, ["amg", "own"], items, [stream(), stream("p", "pFinal")])
    saving = report.load(tmp_path).saving
    assert (saving.own_seconds, saving.our_seconds) == (pytest.approx(8 + 8 + 4), 6)
    assert not saving.measured


def test_a_stock_arm_that_equals_the_own_solver_counts_as_it(tmp_path):
    configs = {"amg": {}, "DIC": {"method": "stock", "solver": "PCG", "preconditioner": "DIC"}}
    items = [solve(), solve(0, 1, 3.0), solve(1), solve(1, 1, 3.0)]
    write_run(tmp_path, configs, items, [stream("p") | {"own": "PCG+DIC"}, stream("T")])
    results = report.load(tmp_path)
    assert results.bandit("p").saving.seconds == pytest.approx(2)
    assert results.bandit("T").saving is None


@pytest.mark.parametrize("trials", [[], [solve(arm=1, reached=2.0, status=Status.CAPPED)]])
def test_there_is_no_saving_without_a_telling_trial(tmp_path, trials):
    write_run(tmp_path, ["amg", "own"], [solve(), *trials, bandit(amg=0.9, own=0.1)])
    assert report.load(tmp_path).saving is None


def test_counted_operations_are_not_set_against_the_clock(tmp_path):
    counted = stream() | {"controls": {"deterministic": True}}
    write_run(tmp_path, ["amg", "own"], [solve(), solve(arm=1)], [counted])
    assert report.load(tmp_path).saving is None


def test_a_comparison_replaces_the_estimate_for_the_fields_it_timed(tmp_path):
    streams = [stream("p"), stream("T"), stream("T", "TFinal")]
    write_run(tmp_path, ["amg", "own"], [solve(0, 1), solve(1, 1), solve(2, 0)], streams)
    fields = [{"region": "region0", "field": f, "own": 5, "PCGBandit": 1.5} for f in "pT"]
    write_comparison(tmp_path, [5, 5], [2, 1], fields=fields)
    results = report.load(tmp_path)
    assert (results.saving.measured, results.saving.seconds) == (True, 7)
    assert (results.bandit("p").saving.measured, results.bandit("p").saving.seconds) == (True, 3.5)
    assert not results.bandit("T (entry T)").saving.measured  # only a part of the field


@pytest.mark.parametrize(
    ("changes", "message"), [({"format": 3}, "Upgrade"), ({"steps": {"own": ["x"]}}, "damaged")]
)
def test_a_newer_or_damaged_comparison_is_refused(tmp_path, changes, message):
    write_run(tmp_path, ["amg"], [solve()])
    write_comparison(tmp_path, [1], [1], **changes)
    with pytest.raises(UserError, match=message):
        report.load(tmp_path)


def test_scipy_arms_are_not_taken_for_the_plugins(tmp_path):
    configs = {"amg": {"description": "PyAMG"}, "cholesky": {}}
    write_run(tmp_path, configs, [solve(arm=1), solve()], application="BanditSolver")
    [found] = report.load(tmp_path).bandits
    assert (found.pin, [arm.description for arm in found.arms]) == (None, ["PyAMG", ""])

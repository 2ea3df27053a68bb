"""What the learner says beside its distribution: costs, reasons and remarks."""

import json
import math

import pytest

from pcgbandit_server import report
from pcgbandit_server.errors import UserError
from pcgbandit_server.store.records import FIRST_SETUP, Status
from tests.report.stores import bandit, command, estimated, solve, stream, write_run


def table(case):
    return " ".join(command("inspect", case).stdout.split())


def test_the_table_and_the_json_give_costs_reasons_and_the_remark(tmp_path):
    entry = estimated(amg=(0.002, 0.05), own=(0.02, 0.7), lu=(0, 0, "it would not fit in memory"))
    items = [solve(), solve(arm=1, status=Status.CAPPED), entry | {"remark": "No choice matters."}]
    write_run(tmp_path, ["amg", "own"], items, [stream() | {"symmetric": False}])
    text = table(tmp_path)
    assert "amg 100.0 % 1 0 1.00 s 2.00 ms 1.05x own 0.0 % 1 1 1.00 s 20.0 ms 2.01x" in text
    assert "The matrix is asymmetric" in text and "No choice matters." in text
    assert "Not tried, because it would not fit in memory: lu." in text
    [found] = json.loads(command("inspect", tmp_path, "--json").stdout)["bandits"]
    assert [(arm["cost"], arm["deviation"], arm["reason"]) for arm in found["arms"]] == [
        (0.002, 0.05, ""),
        (0.02, 0.7, ""),
        (None, None, "it would not fit in memory"),
    ]
    assert (found["remark"], found["streams"][0]["symmetric"]) == ("No choice matters.", False)


@pytest.mark.parametrize(
    ("rival", "verdict"),
    [
        ((3, 0.5), "The winner is a."),
        ((1.1, 0.05), "1 other arm came within 20 % of its cost"),
        ((1.5, 1.0), "has not yet ruled out the others"),
    ],
)
def test_the_verdict_follows_the_costs_and_not_the_probability(tmp_path, rival, verdict):
    write_run(tmp_path, ["a", "b"], [solve(), solve(arm=1), estimated(a=(1, 0.05), b=rival)])
    assert verdict in table(tmp_path)


def test_a_run_with_no_trial_of_the_own_solver_has_a_saving_marked_as_an_estimate(tmp_path):
    first = solve(seconds=3.0, solve=1, setup=2, flags=FIRST_SETUP)
    items = [first, solve(seconds=2.0), solve(arm=1, seconds=4.0)]
    entry = estimated(amg=(1, 0.1), DIC=(2, 0.1), own=(5, math.log(2)))
    write_run(tmp_path, ["amg", "DIC"], [*items, entry])
    saving = report.load(tmp_path).saving
    assert (saving.own_seconds, saving.our_seconds) == (pytest.approx(5 + 10 + 10), 9)
    assert not saving.measured
    assert (
        "Time saved: 16.0 s, estimated from the learner's model of your own solver, "
        "within a factor of 2.0."
    ) in table(tmp_path)


@pytest.mark.parametrize("trials", [[], [solve(arm=1, seconds=15.0, solve=5)]])
def test_a_busy_machine_would_have_slowed_the_own_solver_as_much(tmp_path, trials):
    items = [solve(seconds=3.0, solve=1), *trials, estimated(amg=(1, 0), own=(5, 0.5))]
    write_run(tmp_path, ["amg", "own"], items, end=False).add_event(1, wall=30.0, end=True)
    assert report.load(tmp_path).saving.own_seconds == pytest.approx(15 * (1 + len(trials)))


def test_a_trial_of_the_own_solver_outranks_the_model(tmp_path):
    items = [solve(), solve(arm=1, seconds=3.0), estimated(amg=(1, 0.1), own=(50, 0.1))]
    write_run(tmp_path, ["amg", "own"], items)
    assert report.load(tmp_path).saving.own_seconds == pytest.approx(6)


@pytest.mark.parametrize("costs", [[math.nan], [-1], ["1"], [1, 2]])
def test_impossible_costs_are_refused(tmp_path, costs):
    write_run(tmp_path, ["amg"], [solve(), bandit(amg=1) | {"costs": costs}])
    with pytest.raises(UserError, match="damaged"):
        report.load(tmp_path)

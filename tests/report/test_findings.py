"""Speed-ups with their uncertainty, and the verdict on a run's shares."""

import json

import numpy as np
import pytest

from pcgbandit_server import report
from pcgbandit_server.foam.comparing import agreement, fields
from pcgbandit_server.report import findings
from pcgbandit_server.report.comparison import Comparison
from pcgbandit_server.report.shares import FieldShare, Shares
from pcgbandit_server.report.speedup import Speedup, estimate
from pcgbandit_server.store.runs import store_folder
from tests.report.stores import bandit, command, solve, write_comparison, write_run


@pytest.mark.parametrize(
    ("ratio", "error", "text"),
    [
        (1.17, 0.3, "no clear difference"),
        (3.14159, 0.1, "3.1x ± 0.3"),
        (3.14159, 0.01, "3.14x ± 0.03"),
        (31.4159, 0.1, "31x ± 3"),
        (314.159, 0.1, "310x ± 30"),
        (0.314159, 0.1, "0.31x ± 0.03"),
    ],
)
def test_a_speed_up_has_only_the_digits_that_its_error_supports(ratio, error, text):
    assert str(Speedup(ratio, 1, error)) == text


@pytest.mark.parametrize(("repeats", "noise"), [(1, 0.03), (3, 0.03), (3, 0.3), (5, 0.3)])
def test_noise_is_seldom_taken_for_a_gain_and_a_gain_is_seen(repeats, noise):
    draws = np.random.default_rng(0).lognormal(0, noise, (500, 2, repeats)).tolist()
    same = [estimate(own, ours, False, 0) for own, ours in draws]
    assert np.mean([each.clear and each.own > each.ours for each in same]) < 0.06
    faster = [estimate([5 * each for each in own], ours, False, 0) for own, ours in draws]
    assert np.mean([each.clear for each in faster]) > 0.9


def test_inspect_ends_with_the_bound_on_any_gain(tmp_path):
    write_run(tmp_path, ["amg"], [solve(), bandit("p", amg=1)])
    fields = [("p", True, 10), ("[red]k", False, 5)]
    shares = [{"region": "region0", "field": f, "switched": s, "seconds": t} for f, s, t in fields]
    content = {"format": 1, "seconds": 100, "loopSeconds": 99, "fields": shares}
    (file := store_folder(tmp_path) / "run-0001/shares.json").write_text(json.dumps(content))
    said = " ".join(command("inspect", tmp_path).stdout.split())
    assert "Solves of [red]k not switched 5.00 s 5 % The rest of the time steps 84.0 s 84 %" in said
    assert said.endswith(
        "Solves are 15 % of this run, so no solver can gain more than 1.18x on it."
    )
    file.write_text(json.dumps(content | {"seconds": -1}))
    assert "shares.json is damaged" in command("inspect", tmp_path, status=1).stderr


@pytest.mark.parametrize(("seconds", "explained"), [(61, False), (59, True)])
def test_a_gain_beyond_the_bound_is_explained(seconds, explained):
    own = Shares(100, 100, [FieldShare("", "p", True, 40)])
    verdict = findings.share_verdict({"own": own, "ours": Shares(seconds, seconds, [])})
    assert "more than 1.67x" in verdict and ("outside its solves" in verdict) == explained


def apart(own, other):
    """Two runs whose `k` has these peaks."""
    gap = abs(own - other)
    return [fields.Difference("k", gap, gap / max(own, other), 1, (own, other))]


@pytest.mark.parametrize(
    ("ours", "second", "diverged"),
    [(2e3, 3, False), (2e3, 0.02, True), (1e9, 3, True), (1e9, np.inf, True), (np.inf, 3, True)],
)
def test_a_peak_that_a_second_stock_solver_nears_is_no_divergence(ours, second, diverged):
    said = agreement.divergence(apart(0.01, ours), apart(0.01, second))
    assert said.startswith("The copy with PCGBandit diverged") == diverged


@pytest.mark.parametrize(("peak", "doubted"), [(1.1, False), (50, True)])
def test_a_spread_as_large_as_the_field_is_no_proof(peak, doubted):
    differences = agreement.judged(apart(1, peak), apart(1, peak))
    comparison = Comparison(steps={"own": [], "PCGBandit": []}, differences=differences)
    assert ("says little of k" in findings.answer_verdict(comparison)) == doubted


def test_the_page_does_not_pass_off_the_gain_in_the_solves_as_that_of_the_run(tmp_path):
    write_run(tmp_path, ["amg"], [solve(), bandit("p", amg=1)])
    write_comparison(tmp_path, [7], [1], runSeconds={"own": 206, "PCGBandit": 200})
    command("inspect", tmp_path, "--html", page := tmp_path / "page.html")
    assert "of the solves</span><b>7.0x" in page.read_text()
    assert "of the whole run</span><b>none" in page.read_text()


@pytest.mark.parametrize(
    ("rows", "distance", "poor"), [(1e6, 1e4, False), (1e6, 2e5, True), (400, 200, False)]
)
def test_a_poorly_numbered_mesh_is_pointed_out(tmp_path, rows, distance, poor):
    write_run(tmp_path, ["amg"], [solve(), bandit("p", amg=1)])
    results = report.load(tmp_path)
    results.bandits[0].statistics.update(rows=rows, bandwidth=distance)
    assert ("renumberMesh" in findings.numbering_advice(results)) == poor

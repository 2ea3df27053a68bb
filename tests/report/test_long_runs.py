"""The bounds on a store and on the memory that reading it takes, with exact totals."""

import io
import tracemalloc

import numpy as np
import pytest

from pcgbandit_server import BanditSolver, report
from pcgbandit_server.errors import UserError
from pcgbandit_server.report import merging
from pcgbandit_server.sparse.grids import laplacian
from pcgbandit_server.store import sampling
from pcgbandit_server.store.records import FIRST_SETUP, Status
from pcgbandit_server.store.runs import SOLVE, SUMS, read_runs
from tests.report.stores import bandit, solve, stream, write_run


def write_many(case, count):
    """Two fields on `amg`, with five trials of `own` in the middle. Returns the records."""
    generator = np.random.default_rng(0)
    records = np.repeat(np.array([tuple(solve())], SOLVE), count)
    records["time"], records["stream"] = np.arange(count) // 2, np.arange(count) % 2
    for name in ("setup", "solve", "overhead"):
        records[name] = generator.random(count)
    records["iterations"] = generator.integers(1, 50, count)
    records["status"][::101] = Status.STALLED
    records["arm"][count // 2 : count // 2 + 10 : 2] = 1
    records["solve"][records["arm"] == 1] = 7
    records["seconds"] = records["setup"] + records["solve"] + records["overhead"]
    items = [bandit("p", [0], amg=0.9, own=0.1), bandit("T", [1], amg=1)]
    write_run(case, ["amg", "own"], items, [stream("p"), stream("T")]).add_solves(records)
    return records


def test_a_sampled_store_has_exact_totals_and_still_exports_every_solve(tmp_path, monkeypatch):
    records = write_many(tmp_path, 80_000)
    whole = report.load(tmp_path)
    monkeypatch.setattr(merging, "SAMPLED_SOLVES", 4000)
    results = report.load(tmp_path)
    found, own = results.bandit("p"), records[records["stream"] == 0]
    assert 1800 < len(found.sample.records) < 2200
    assert found.sample.weights.sum() == pytest.approx(40_000)
    for number, arm in enumerate(found.arms):
        played = own[own["arm"] == number]
        assert (arm.solves, arm.iterations) == (len(played), played["iterations"].sum())
        assert arm.unfinished == (played["status"] == Status.STALLED).sum()
        assert arm.seconds == pytest.approx(played["seconds"].sum(dtype=float), rel=1e-12)
        assert arm.setup_seconds == pytest.approx(played["setup"].sum(dtype=float), rel=1e-12)
    assert found.overhead_seconds == pytest.approx(own["overhead"].sum(dtype=float), rel=1e-12)
    assert results.runs == whole.runs
    assert (found.sample.records["arm"] == 1).sum() == 5
    assert found.saving.own_seconds == pytest.approx(whole.bandit("p").saving.own_seconds, rel=0.01)
    assert np.array_equal(found.records, own)
    report.write_csv(results, table := io.StringIO(), "solves")
    assert table.getvalue().count("\n") == 1 + 80_000


def test_the_memory_does_not_grow_with_the_store(tmp_path, monkeypatch):
    def peak(case, count):
        write_many(case, count)
        tracemalloc.start()
        assert report.load(case).solves == count
        taken = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return taken

    monkeypatch.setattr(merging, "SAMPLED_SOLVES", 10_000)
    assert peak(tmp_path / "long", 1_000_000) < 1.1 * peak(tmp_path / "short", 200_000)


def test_only_the_charts_get_a_thinned_history(tmp_path, monkeypatch):
    monkeypatch.setattr(merging, "CHARTED_SNAPSHOTS", 50)
    write_run(tmp_path, ["a"], [solve(), *(bandit(a=1, b=n) for n in range(500))])
    assert len(report.load(tmp_path).bandit("p").history) == 500
    history = report.load(tmp_path, whole_history=False).bandit("p").history
    assert len(history) < 200
    assert [history[0].probabilities, history[-1].probabilities] == [[1, 0], [1, 499]]


def test_a_bandit_solver_stores_a_sample_and_exact_totals(tmp_path, monkeypatch):
    for name, value in [("WHOLE_SOLVES", 50), ("RATE", 10), ("_BATCH", 16)]:
        monkeypatch.setattr(sampling, name, value)
    solver, matrix = BanditSolver(arms=["lu"]), laplacian(6)
    for number in range(600):
        solver.solve(matrix, np.arange(36.0) + number)
        if number in (20, 300):
            solver.save(tmp_path)
    solver.save(tmp_path)
    [run], results = read_runs(tmp_path), report.load(tmp_path)
    assert 60 < len(run.solves) < 120
    assert (results.solves, results.runs[0].end_time) == (600, 600)
    # The first set-up is paid once, and is no part of the cost per decade.
    assert np.flatnonzero(run.solves["flags"] & FIRST_SETUP).tolist() == [0]
    assert results.bandits[0].leader.cost > 0
    sample = results.bandits[0].sample
    assert sample.weights[sample.records["time"] <= 300].sum() == pytest.approx(300, rel=0.25)


@pytest.mark.parametrize("value", [np.nan, -1, 1e6])
def test_impossible_sums_are_refused(tmp_path, value):
    sums = np.ones(1, SUMS)
    sums["arm"] = value
    write_run(tmp_path, ["amg"], [solve()]).set_left_out(1, sums)
    with pytest.raises(UserError, match="impossible sums"):
        report.load(tmp_path)

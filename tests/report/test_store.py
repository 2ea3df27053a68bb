import msgpack
import numpy as np
import pytest

from pcgbandit_server import report
from pcgbandit_server.errors import UserError
from pcgbandit_server.store.runs import RunWriter, read_runs, store_folder
from tests.report.stores import bandit, solve, write_run


def test_what_is_written_is_read_back(tmp_path):
    write_run(tmp_path, ["amg"], [solve(step=7, seconds=0.25), bandit(amg=1.0)])
    [run] = read_runs(tmp_path)
    assert (run.name, run.ended, run.header["application"]) == ("run-0001", True, "icoFoam")
    assert run.solves[["step", "seconds"]].tolist() == [(7, 0.25)]
    assert [event["solves"] for event in run.events] == [0, 1, 1]


def test_runs_are_numbered_past_the_highest_and_read_in_numeric_order(tmp_path):
    for name in ["run-9999", "run-0002", "run-notes"]:
        (store_folder(tmp_path) / name).mkdir(parents=True)
    RunWriter(tmp_path, "icoFoam")
    assert [run.name for run in read_runs(tmp_path)] == ["run-0002", "run-9999", "run-10000"]


def test_a_job_killed_at_any_byte_shows_the_solves_it_had_stored(tmp_path):
    items = [solve(), bandit(amg=0.6, own=0.4), solve(arm=1), solve()]
    folder = write_run(tmp_path, ["amg", "own"], items).folder
    solves, events = ((folder / name).read_bytes() for name in ["solves.bin", "events.msgpack"])
    for size in range(0, len(solves) + 1, 4):
        (folder / "solves.bin").write_bytes(solves[:size])
        assert report.load(tmp_path).solves == max(size - 16, 0) // 64
    counts = set()
    for size in range(len(events)):
        (folder / "events.msgpack").write_bytes(events[:size])
        results = report.load(tmp_path)
        assert not results.ended
        counts.add(results.solves)
    assert counts == {0, 3}  # before and after the declarations


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("solves.bin", b"PCGBSOLV\3\0\0\0\x50\0\0\0", "format 3.*Upgrade"),
        ("events.msgpack", msgpack.packb({"format": 3}) + b"\xc1", "format 3.*Upgrade"),
        ("solves.bin", b"something else entirely", "damaged.*PCGBSOLV.*Move it away"),
        ("solves.bin", b"PCGBSOLV\1\0\0\0\x20\0\0\0", "damaged.*32 bytes"),
        ("solves.bin", b"PCGBSOLV\1\0\0\0\x40\0\0\0" + b"\xff" * 64, "impossible values"),
        ("events.msgpack", b"plain text", "damaged.*item 1"),
        ("events.msgpack", msgpack.packb({"format": 1}) + b"\x91" * 5000, "damaged.*item 2"),
        ("events.msgpack", msgpack.packb({"format": 1}) + b"\x81\xa4arms\x91\x01", "malformed"),
    ],
    ids=range(8),
)
def test_newer_and_damaged_files_are_refused_clearly(tmp_path, name, content, message):
    (write_run(tmp_path, ["amg"], [solve()]).folder / name).write_bytes(content)
    with pytest.raises(UserError, match=f"run-0001.*{message}"):
        report.load(tmp_path)


def test_random_damage_gives_results_or_a_clear_error(tmp_path):
    items = [solve(), bandit(amg=0.6, own=0.4), solve(arm=1), bandit(amg=0.9, own=0.1)]
    path = write_run(tmp_path, ["amg", "own"], items).folder / "events.msgpack"
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for _ in range(500):
        content = bytearray(whole)
        content[random.integers(len(whole))] = random.integers(256)
        path.write_bytes(content)
        try:
            report.to_json(report.load(tmp_path))
        except UserError:
            refused += 1
    assert 0 < refused < 500

import csv
import io
import json
import subprocess
import sys
import time

import pytest

from pcgbandit_server.report.wording import duration
from pcgbandit_server.store.records import RECORD, Status
from pcgbandit_server.tuning.catalogue import ARMS
from tests.report.stores import AWKWARD, bandit, command, solve, stream, write_awkward, write_run


@pytest.fixture
def case(tmp_path):
    folder = tmp_path / "mon cas é"
    capped = solve(arm=1, seconds=2.0, reached=0.01, status=Status.CAPPED)
    items = [solve(seconds=0.5), bandit(amg=0.5, own=0.5), capped, bandit(amg=6, own=1, DIC=1)]
    write_run(folder, ["amg", "own"], items)
    return folder


def read_csv(*arguments):
    return list(csv.DictReader(io.StringIO(command("inspect", *arguments).stdout)))


def test_the_table_gives_the_winner_its_pin_and_the_saving(case):
    text = " ".join(command("inspect", case).stdout.split())
    assert "amg 75.0 % 1 0 500 ms" in text
    assert f"The winner is amg: {ARMS['amg'].description}." in text
    assert "arm amg;" in text
    assert "Time saved: 5.50 s, estimated" in text


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([], "No other arm has been tried."),
        (
            [solve(arm=1, seconds=0.95), solve(arm=2, seconds=1.125)],
            "2 other arms came within 13 %",
        ),
        ([solve(arm=1, seconds=1.125), solve(arm=2, seconds=3)], "1 other arm came within 13 %"),
        ([solve(arm=1, status=Status.STALLED), solve(arm=2, seconds=3)], "The learner has not"),
    ],
)
def test_without_a_winner_the_table_says_how_near_the_others_came(tmp_path, others, expected):
    write_run(tmp_path, ["a", "b", "c"], [solve(), *others, bandit(a=0.4, b=0.3, c=0.3)])
    assert f"The leader is a. {expected}" in " ".join(command("inspect", tmp_path).stdout.split())


@pytest.mark.parametrize(
    ("trials", "controls", "reason"),
    [
        ([], {}, "your own solver did not run"),
        ([solve(arm=1, reached=0.99, status=Status.CAPPED)], {}, "the trials of your own solver"),
        ([solve(arm=1)], {"deterministic": True}, "a deterministic run"),
    ],
)
def test_a_missing_saving_comes_with_its_reason(tmp_path, trials, controls, reason):
    streams = [stream() | {"controls": controls}]
    write_run(tmp_path, ["amg", "own"], [solve(), *trials, bandit(amg=1)], streams)
    text = " ".join(command("inspect", tmp_path).stdout.split())
    assert f"Time saved: not measured, because {reason}" in text
    assert "pcgbandit compare measures it" in text


def test_json_and_csv_agree(case):
    [found] = json.loads(command("inspect", case, "--json").stdout)["bandits"]
    expected = [("amg", 0.75, 1, 0.5), ("own", 0.125, 1, 2), ("DIC", 0.125, 0, 0)]
    keys = ["probability", "solves", "seconds"]
    assert [(arm["name"], *(arm[key] for key in keys)) for arm in found["arms"]] == expected
    assert [
        (row["arm"], *(float(row[k]) for k in keys)) for row in read_csv(case, "--csv")
    ] == expected


def test_csv_of_solves_and_distributions(case):
    solves = read_csv(case, "--rows", "solves")
    assert [(row["arm"], row["status"], row["reached"]) for row in solves] == [
        ("amg", "converged", "5e-05"),
        ("own", "capped", "0.01"),
    ]
    rows = read_csv(case, "--csv", "--rows", "distributions")
    assert [row["probability"] for row in rows if row["arm"] == "amg"] == ["0.5", "0.75"]


def test_names_stay_text_in_every_output(tmp_path):
    write_awkward(tmp_path)
    for rows in ["arms", "solves", "distributions"]:
        row = read_csv(tmp_path, "--rows", rows)[0]
        assert row["bandit"] == row["arm"] == f"'{AWKWARD}"
    assert read_csv(tmp_path, "--rows", "solves")[0]["region"] == "'-2+3"
    assert (
        json.loads(command("inspect", tmp_path, "--json").stdout)["bandits"][0]["name"] == AWKWARD
    )
    table = command("inspect", tmp_path).stdout
    assert "\x1b" not in table
    assert AWKWARD.replace("\x1b", "\\x1b") in table
    command("inspect", tmp_path, "--plot", tmp_path / "learned.svg")
    assert "[/red]$\\frac$é: probability" in (tmp_path / "learned.svg").read_text()


@pytest.mark.parametrize(
    "inside", ["postProcessing/PCGBandit", "postProcessing/PCGBandit/run-0001"]
)
def test_a_folder_of_the_store_stands_for_its_case(case, inside):
    assert json.loads(command("inspect", case / inside, "--json").stdout)["solves"] == 2


@pytest.mark.parametrize(
    ("run", "name", "solves"),
    [("1", "run-0001", 2), ("run-0002", "run-0002", 3), ("last", "run-0003", 1)],
)
def test_one_run_can_be_selected(case, run, name, solves):
    write_run(case, ["DIC"], [solve()] * 3)
    write_run(case, ["amg"], [solve()])
    found = json.loads(command("inspect", case, "--run", run, "--json").stdout)
    assert ([each["name"] for each in found["runs"]], found["solves"]) == ([name], solves)


def test_bad_input_says_what_to_do(case):
    for arguments, message in [
        ([case / "missing"], "is not a folder"),
        ([case / "missing", "--watch"], "is not a folder"),
        ([case.parent], f"These cases in it have: {case}"),
        ([case / "postProcessing/PCGBandit/run-0001/solves.bin"], "is not a folder"),
        ([case, "--run", "2"], "has no run 2. Give 1, or `last`"),
        ([case, "--run", "../x"], "has no run ../x"),
        ([case, "--json", "--csv"], "Give one of them"),
        ([case, "--plot", case / "picture.doc"], ".png"),
        ([case, "--html", case / "missing" / "page.html"], "Cannot write"),
    ]:
        assert message in command("inspect", *arguments, status=1).stderr


def test_watch_waits_for_the_run_and_follows_it_to_its_end(tmp_path, monkeypatch):
    def job():
        writer = write_run(tmp_path, ["amg"], [solve()], end=False)
        yield
        writer.add_solves(RECORD.pack(*solve(time=2.0)))
        yield
        writer.close()
        yield

    steps = job()
    monkeypatch.setattr(time, "sleep", lambda _: next(steps))
    text = " ".join(command("inspect", tmp_path, "--watch").stdout.split())
    stages = ["Waiting for", "stopped, at time 1. 1 solve ", "at time 2. 2 solves", "ended at time"]
    places = [text.index(stage) for stage in stages]
    assert places == sorted(places)


def test_only_the_commands_that_need_heavy_libraries_import_them(case):
    script = """
import sys
from pcgbandit_server.cli.main import app
app(["--help"], standalone_mode=False)
assert not {"numpy", "matplotlib", "scipy"} & set(sys.modules)
app(["inspect", sys.argv[1]], standalone_mode=False)
assert not {"matplotlib", "scipy"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, case], check=True)


def test_durations_have_three_digits_and_a_fitting_unit():
    seconds = [0, 4.2e-5, 0.9999, 12.345, 99.99, -0.25, 900, 86400]
    texts = ["0 s", "42.0 µs", "1.00 s", "12.3 s", "100 s", "-250 ms", "15.0 min", "24.0 h"]
    assert [duration(value) for value in seconds] == texts

"""client/ by itself, in a small host: the server's process, the limits, the store and replies."""

import math
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import msgpack
import pytest
import zmq

import pcgbandit_server
from pcgbandit_server import report
from pcgbandit_server.foam.install import plugin
from pcgbandit_server.foam.install.installation import ensure_toolchain
from pcgbandit_server.store.runs import read_runs, store_folder

pytestmark = pytest.mark.xdist_group("client")  # One process, so that the host is compiled once.

PARTS = (
    "arm conversation files headroom journal link private_server reply saved_state settings wire"
)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    folder, toolchain = tmp_path_factory.mktemp("host"), ensure_toolchain().toolchain
    for name, content in plugin.sources().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    # As one unit, so that the standard headers are read once.
    files = [*(f"client/{name}.cpp" for name in PARTS.split()), "linalg/method.cpp"]
    files.append(Path(__file__).with_name("host.cpp"))
    (folder / "all.cpp").write_text("".join(f'#include "{file}"\n' for file in files))
    command = [toolchain.compiler, "-std=c++17", "-pthread", "-I.", *toolchain.cxxflags, "all.cpp"]
    subprocess.run([*command, *toolchain.ldflags, "-ldl", "-o", "host"], cwd=folder, check=True)
    return folder / "host"


@pytest.fixture
def host(program):
    """Runs an action, and returns the lines that it printed, by their first word."""

    def run(action, limits=":", environment=None, **options):
        arguments = [str(word) for option in options.items() for word in option]
        command = ["bash", "-ec", f'{limits}; exec "$@"', "bash", program, action, *arguments]
        variables = os.environ | {"PCGBANDIT_PYTHON": sys.executable} | (environment or {})
        text = subprocess.check_output(command, env=variables, text=True, timeout=60)
        lines = [line.split(" ", 1) for line in text.splitlines()]
        assert len(dict(lines)) == len(lines), text  # So there is one warning at most.
        return dict(lines)

    return run


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def answered(said):
    return said["answered"] == "1" and "warning" not in said


@pytest.mark.parametrize("adopts", [0, 1])
def test_a_host_that_waits_for_all_its_children_goes_on(host, tmp_path_factory, adopts):
    folder = tmp_path_factory.mktemp("t")
    assert answered(host("talk", environment={"TMPDIR": str(folder)}, adopts=adopts))
    assert not list(folder.iterdir())


def test_the_python_that_built_the_library_is_the_default(host):
    assert answered(host("talk", environment={"PCGBANDIT_PYTHON": ""}))


def test_a_tight_address_space_is_not_eaten_by_stacks_and_arenas(host):
    said = host("talk", "ulimit -s 2000000", megabytes=1000)
    assert answered(said) and float(said["growth"]) < 5e6


@pytest.mark.parametrize(
    ("options", "limit"),
    [
        *[({"megabytes": room}, "ulimit -v") for room in (1, 3, 12)],
        *[({"threads": count}, "ulimit -u") for count in (0, 1, 2)],
        *[({"limits": f"ulimit -n {count}"}, "ulimit -n") for count in (5, 7, 9, 11, 60)],
    ],
)
def test_where_there_is_no_room_the_host_goes_on_without_a_server(host, options, limit):
    said = host("talk", **options)
    assert said["answered"] == "0" and limit in said["warning"]


def test_a_modules_python_gets_its_variables_but_not_the_jobs(host, tmp_path):
    # Outside its virtual environment, this Python finds its packages only through PYTHONPATH.
    packages = [sysconfig.get_path("purelib"), str(Path(pcgbandit_server.__file__).parents[1])]
    base = os.path.realpath(sys.executable)
    module = {"PYTHONPATH": ":".join(packages), "PYTHONHOME": sys.base_prefix, "PYENV_VERSION": "3"}
    module["LD_LIBRARY_PATH"] = str(tmp_path)
    job = {"LD_PRELOAD": "libm.so.6", "OMPI_COMM_WORLD_RANK": "0", "PMI_FD": "5", "PMIX_RANK": "0"}
    python = script(tmp_path / "python", f'env -0 > "{tmp_path}/seen"; exec "{base}" -S "$@"')
    assert answered(host("talk", environment=module | job | {"PCGBANDIT_PYTHON": python}))
    seen = dict(item.split("=", 1) for item in (tmp_path / "seen").read_text().split("\0")[:-1])
    assert module.items() <= seen.items() and not job.keys() & seen.keys()


def test_a_python_that_the_jobs_variables_break_is_started_without_them(host, tmp_path):
    assert answered(host("talk", environment={"PYTHONHOME": str(tmp_path)}))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f'exec "{os.path.realpath(sys.executable)}" -IS "$@"', "No module named"),
        ("seq 100000; echo libpython.so is missing >&2; exit 127", "(libpython.so is missing)"),
    ],
)
def test_a_server_that_cannot_start_says_why(host, tmp_path, text, cause):
    python = script(tmp_path / "a python; $(really)", text)
    warning = host("talk", environment={"PCGBANDIT_PYTHON": python})["warning"]
    assert f"cannot start under {python}" in warning and cause in warning


def test_a_silent_server_is_never_waited_for(host):
    with zmq.Context() as context, context.socket(zmq.ROUTER) as server:
        server.bind("tcp://127.0.0.1:*")
        said = host("step", address=server.last_endpoint.decode())
        reports = [server.recv_multipart() for _ in range(2) if server.poll(0)]
    # A millisecond in each of the steps, or one wait of the shortest kind, would exceed this bound.
    assert reports and float(said["asleep"]) < 0.05


@pytest.mark.parametrize("killed", [0, 1])
def test_a_long_run_stays_small_with_exact_totals_and_its_last_news(host, tmp_path, killed):
    solves = 1_000_000
    assert not host("store", folder=store_folder(tmp_path), solves=solves, killed=killed)
    [run], results = read_runs(tmp_path), report.load(tmp_path)
    # Stored whole, the records would take 64 MB and the events 21 MB.
    assert len(run.solves) == pytest.approx(200_000 + 10_000 * math.log(5), abs=600)
    assert (run.folder / "events.msgpack").stat().st_size < 5.1e6
    assert run.solves["step"][:200_000].tolist() == [n // 2 for n in range(200_000)]

    assert (run.header["format"], results.ended, results.solves) == (2, not killed, solves)
    assert results.seconds == sum(1 + n % 7 for n in range(solves))
    assert results.runs[0].end_time >= solves // 2 - 1 and results.wall_seconds > 0
    found = results.bandit("p")
    assert found.remark.strip() == str(solves - 1)
    assert (found.overhead_seconds, (found.records["arm"] == 1).sum()) == (solves / 8, 1)
    leader = found.leader
    assert (leader.solves, leader.unfinished) == (solves // 2 - 1, solves // 10 - 1)
    assert (leader.iterations, leader.setup_seconds) == (3 * leader.solves, leader.solves / 2)
    records, _, weights = found.sample
    assert weights[records["time"] < 300_000].sum() == pytest.approx(300_000, rel=0.05)


def test_a_limit_on_file_size_costs_one_warning(host, tmp_path):
    said = host("store", "ulimit -f 1", folder=store_folder(tmp_path), solves=1000)
    assert "File too large" in said["warning"] and not report.load(tmp_path).ended


def test_a_kept_state_outlives_the_cleaning_of_the_case(host, tmp_path):
    folder, kept = store_folder(tmp_path), tmp_path / "system/PCGBandit.state.msgpack"
    kept.parent.mkdir()
    assert host("resume", folder=folder, learner="first") == {"learner": ""} and not kept.exists()
    kept.touch()
    shutil.rmtree(folder)
    assert host("resume", folder=folder, learner="second") == {"learner": ""}
    shutil.rmtree(folder)
    assert host("resume", folder=folder, learner="third") == {"learner": "second"}

    kept.write_bytes(b"half")
    shutil.rmtree(folder)
    assert "is set aside" in host("resume", folder=folder, learner="fourth")["warning"]
    assert (folder / "state.damaged-1.msgpack").read_bytes() == b"half"
    assert kept.read_bytes() == (folder / "state.msgpack").read_bytes()


ENTRY = {"name": "p", "streams": [0], "leader": "a", "arms": ["a", "b"], "probabilities": [1, 0]}
ESTIMATES = {
    "costs": [0.5, 2],
    "deviations": [0.1, 1],
    "reasons": ["", "it is slow"],
    "remark": ".",
}


@pytest.mark.parametrize(
    ("more", "stored"),
    [
        ({}, ENTRY),
        (ESTIMATES | {"unknown": 1}, ENTRY | ESTIMATES),
        ({"remark": "two\nlines"}, ENTRY | {"remark": "two lines"}),
        ({"costs": [1]}, "'costs' does not match its arms"),
        ({"reasons": ["", "x" * 201]}, "too long"),
        ({"deviations": [1, math.nan]}, "'nan'"),
        ({"streams": [1]}, "from 0 to 0"),
    ],
)
def test_only_what_is_sound_in_a_reply_is_stored(program, more, stored):
    reply = {"protocol": 1, "job": "a", "sequence": 1, "bandits": [ENTRY | more]}
    found = msgpack.unpackb(subprocess.check_output([program, "reply"], input=msgpack.packb(reply)))
    assert stored in found if isinstance(stored, str) else found == stored

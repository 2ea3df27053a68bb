"""No server, and no disk, can hurt the run."""

import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from pcgbandit_server import report
from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.running.case import Case
from pcgbandit_server.store.records import Status
from pcgbandit_server.store.runs import read_runs, store_folder
from tests.plugin.jobs import ends
from tests.support import trials


def assert_never_waited(job):
    """No solve lost 0.1 s to us, beyond the time that the job spent queued for a core."""
    longest = job.trial.records["overhead"].max(initial=0)
    queued = int(Path(f"/proc/{job.process.pid}/schedstat").read_text().split()[1]) / 1e9
    assert longest < 0.1 + queued


def assert_unhurt(job, cause):
    """It goes on without waiting, with the fast arm, and says why just once."""
    job.advance(200)
    assert_never_waited(job)
    trial = job.finish()
    assert len(trial.warnings) == 1 and cause in trial.warnings[0], trial.warnings
    assert (trial.records["status"] == Status.CONVERGED).sum() > 300
    return trial


def socket_folder(pid):
    return Path(Path(f"/proc/{pid}/cmdline").read_text().split("\0")[-2])


def test_an_absent_server(start, serve):
    server = serve()
    server.stop()
    assert_unhurt(start(PCGBANDIT_SERVER=server.address), "does not answer")


def test_no_server_by_choice_is_no_fault(start):
    job = start(controls={"PCGBandit": "{ server none; }"})
    job.advance(20)
    assert not job.servers() and not job.finish().warnings


def test_a_slow_server_is_not_waited_for_and_still_teaches(start, serve):
    server = serve(lambda reply: time.sleep(0.5) or [reply])
    job = start(PCGBANDIT_SERVER=server.address)
    job.advance_until(lambda: job.trial.records["ticket"].any())
    assert_never_waited(job)
    trial = job.finish()
    assert trial.records["ticket"][0] == 0 and len(trial.warnings) <= 1


def test_a_frozen_private_server_is_ended_with_the_job(start):
    job = start()
    job.learn()
    (server,) = job.servers()
    folder = socket_folder(server)
    os.kill(server, signal.SIGSTOP)
    assert_unhurt(job, "does not answer")
    assert ends(server) and not folder.exists()


def test_a_killed_private_server_is_replaced(start):
    job = start()
    job.learn()
    (server,) = job.servers()
    os.kill(server, signal.SIGKILL)
    job.advance_until(lambda: set(job.servers()) - {server})
    job.learn()
    assert_unhurt(job, "ended unexpectedly")


def test_a_restarted_server_is_told_everything_again(start, serve):
    first = serve()
    job = start(PCGBANDIT_SERVER=first.address)
    job.learn()
    first.stop()
    second = serve(address=first.address)
    job.advance_until(lambda: sum("hello" not in each for each in second.reports) > 1)
    assert any("hello" in each and each["streams"] for each in second.reports)
    assert len(job.finish().warnings) <= 1


def test_learning_resumes_after_an_oversized_reply(start, serve):
    server = serve(lambda reply: [bytes(5 << 20) if reply["sequence"] == 1 else reply])
    job = start(PCGBANDIT_SERVER=server.address)
    job.learn()
    assert len(job.finish().warnings) <= 1


@pytest.mark.parametrize(
    ("python", "cause"),
    [("/no/such/python", "cannot start under /no/such/python"), (shutil.which("false"), "doctor")],
)
def test_no_python_on_the_node(start, python, cause):
    assert_unhurt(start(PCGBANDIT_PYTHON=python), cause)


def test_an_address_beyond_loopback_needs_keys(start, serve):
    server = serve()
    address = server.address.replace("127.0.0.1", "0.0.0.0")  # It would reach only this server.
    assert_unhurt(start(PCGBANDIT_SERVER=address), "needs keys")
    assert not server.reports


def test_a_wrong_address_or_key_file(start, serve, tmp_path):
    assert_unhurt(start(PCGBANDIT_SERVER="no-scheme"), "is not an address")
    keys = {"PCGBANDIT_SERVER": serve().address, "PCGBANDIT_KEYS": str(tmp_path / "missing")}
    assert_unhurt(start(**keys), "pcgbandit keys")


def test_a_very_long_case_path_and_tmpdir(start, tmp_path):
    deep = tmp_path.joinpath(*["a-long-folder-name" * 5] * 8)
    deep.mkdir(parents=True)
    job = start(folder=deep / "case", TMPDIR=str(deep))
    job.learn()
    assert not job.finish().warnings and (store_folder(job.case) / "state.msgpack").exists()


def test_many_jobs_on_one_machine(start):
    jobs = [start() for _ in range(6)]
    for job in jobs:
        job.learn()
    assert len({socket_folder(*job.servers()) for job in jobs}) == 6
    assert not any(job.finish().warnings for job in jobs)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_killed_job_leaves_no_server_and_state_that_opens(foam, start, number):
    job = start()
    job.advance_until((store_folder(job.case) / "state.msgpack").exists)
    (server,) = job.servers()
    folder = socket_folder(server)
    job.process.send_signal(number)
    job.process.stdout.read()
    assert job.process.wait() != 0 and ends(server) and not folder.exists()
    assert report.load(job.case).solves > 0 and not read_runs(job.case)[0].ended
    Case(job.case).end_after(5)
    assert not trials.run(foam, job.case).warnings


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        ("ulimit -s 2000000; ulimit -v 4000000", None),
        ("ulimit -s 100000000", None),
        ("ulimit -n 6", "ulimit -n"),
        ("ulimit -f 20", "File too large"),
    ],
)
def test_the_job_survives_the_limits_that_stock_does(foam, cavity, tmp_path, limits, cause):
    case = trials.copy(cavity, tmp_path / "case", {"deterministic": "yes"})
    Case(case).end_after(200)
    command = ["bash", "-ec", f"{limits}; exec icoFoam"]
    environment = foam.environment | {"PWD": str(case)}
    ran = subprocess.run(command, cwd=case, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout[-2000:] + ran.stderr
    warnings = [line for line in ran.stdout.splitlines() if "Warning : PCGBandit" in line]
    if cause:
        assert len(warnings) == 1 and cause in warnings[0]
    else:
        assert not warnings and report.load(case).bandit("p").learning


def test_a_limit_on_cpu_time_does_not_falsify_the_audit(foam, cavity, tmp_path):
    case = trials.copy(cavity, tmp_path / "case")
    Case(case).end_after(200)
    environment = foam.environment | {"PWD": str(case), "PCGBANDIT_AUDIT": "PCGBandit"}
    command = ["bash", "-ec", "ulimit -t 100; exec icoFoam"]
    subprocess.run(command, cwd=case, env=environment, capture_output=True, check=True)
    solves = read_audit(case)
    assert len(solves) >= 400 and all(solve.cpu > 0 for solve in solves)
    assert sum(solve.cpu for solve in solves) < 1.5 * sum(solve.seconds for solve in solves)


def test_a_store_that_cannot_be_made(foam, cavity, tmp_path):
    case = trials.copy(cavity, tmp_path / "case")
    (case / "postProcessing").write_text("Even root cannot make a folder here.")
    Case(case).end_after(100)
    (warning,) = trials.run(foam, case).warnings
    assert "Cannot write" in warning and "Not a directory" in warning


def test_a_disk_that_fills_during_the_run(start):
    job = start(PCGBANDIT_AUDIT="")
    state = store_folder(job.case) / "state.msgpack"
    job.advance_until(state.exists)
    room = 40  # bytes, which is less than any state
    resource.prlimit(job.process.pid, resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
    job.advance_until(lambda: job.trial.warnings)
    job.advance(200)
    (warning,) = job.finish().warnings
    assert "Cannot write" in warning and report.load(job.case).solves > 0
    assert state.stat().st_size > room
    assert not list(store_folder(job.case).glob("*.part*"))

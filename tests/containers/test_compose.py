"""docker/compose.yaml on the real engine, with a server that comes and goes during a run."""

import os
import shutil
import subprocess
import time

import pytest

from pcgbandit_server import report
from pcgbandit_server.bundled_files import bundled
from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.editing import set_entries
from pcgbandit_server.store.runs import read_runs
from tests.containers.waiting import learning_events, wait_for

pytestmark = pytest.mark.docker

PROJECT = f"pcgbandit-test-{os.getpid()}"
USER = 4321


@pytest.fixture
def compose(image, tmp_path):
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    command = [*program, "-p", PROJECT, "-f", bundled("docker") / "compose.yaml"]
    environment = os.environ | {
        "PCGBANDIT_IMAGE": image,
        "PCGBANDIT_USER": f"{USER}:{USER}",
        "PCGBANDIT_RUNS": str(tmp_path / "runs"),
        "PCGBANDIT_OPTIONS": "--end-time 50",
        "PCGBANDIT_AUDIT": "PCGBandit",
    }

    def run(*words):
        subprocess.run([*command, *words], env=environment, check=True)

    yield run
    run("logs", "--no-color")
    run("down", "--volumes", "--timeout", "1")


def test_a_run_outlasts_its_server_and_its_network_and_learns_again(compose, engine, tmp_path):
    def container(service):
        labels = [f"com.docker.compose.project={PROJECT}", f"com.docker.compose.service={service}"]
        return engine.containers.list(filters={"label": labels})[0]

    def solves():
        return len(read_runs(case)[0].solves)

    def learning_resumes():
        before = learning_events(case)
        wait_for(lambda: learning_events(case) > before + 1)

    def solves_alone(seconds):
        time.sleep(0.5)  # The last reply reaches the files.
        events, count = learning_events(case), solves()
        time.sleep(seconds)
        wait_for(lambda: solves() > count)
        assert learning_events(case) == events

    compose("up", "--detach", "--no-build", "stefan")
    [case] = wait_for(lambda: list(tmp_path.glob("runs/interStefanProblem-*")))
    server, job = container("server"), container("stefan")
    network = engine.networks.get(f"{PROJECT}_private")
    assert network.attrs["Internal"] and not any(server.ports.values())
    learning_resumes()

    server.stop()
    assert server.wait()["StatusCode"] == 0
    solves_alone(2)
    server.start()
    learning_resumes()

    network.disconnect(server)
    solves_alone(8)  # Long enough for the plugin to give up the connection.
    network.connect(server, aliases=["server"])
    learning_resumes()

    set_entries(case / "system/controlDict", {"stopAt": "writeNow"})
    assert job.wait(timeout=120)["StatusCode"] == 0
    audit = read_audit(case)
    # The case's maxIter cuts its asymmetric solves short, with stock too.
    assert len(audit) == solves() and not any(solve.missed for solve in audit if solve.symmetric)
    assert read_runs(case)[0].ended and report.load(case).bandits[0].learning
    assert case.stat().st_uid == USER
    assert server.exec_run("grep -q interStefanProblem /server/state/groups.msgpack").exit_code == 0

"""`run --docker` and `compare --docker` on the real engine."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pcgbandit_server import report
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.audit import read_audit
from pcgbandit_server.foam.containers.image import DOCKERFILE, build
from pcgbandit_server.foam.install.installation import ensure_toolchain
from pcgbandit_server.service.keys import admit
from tests.containers.waiting import learning_events, wait_for
from tests.support.serving import serving

pytestmark = pytest.mark.docker

USER = 4321  # Unknown on the host and in the image.
# That user, able to reach root's checkout and the engine's socket.
AS_USER = [
    *("setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"),
    *("--inh-caps=+dac_override", "--ambient-caps=+dac_override"),
]


def finished(process, status=0):
    output = process.communicate(timeout=120)[0]
    assert process.returncode == status and "Traceback" not in output, output
    return output


def containers_in(engine, folder):
    found = engine.api.containers(all=True, filters={"label": "pcgbandit"})
    return [c for c in found if any(str(folder) in mount["Source"] for mount in c["Mounts"])]


@pytest.fixture
def cavity(tmp_path):
    tutorial = ensure_toolchain().tutorials / "incompressible/icoFoam/cavity/cavity"
    return shutil.copytree(tutorial, tmp_path / "my cavity: ü")


def test_a_wheel_runs_a_bundled_case_in_the_same_image_as_its_caller(
    image, pcgbandit, engine, tmp_path
):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    subprocess.run([*install, "--target", tmp_path / "site", Path(__file__).parents[2]], check=True)
    run = pcgbandit(
        *("run", "interStefanProblem", "--docker", "--steps", "200"),
        prefix=AS_USER,
        PYTHONPATH=tmp_path / "site",
        PCGBANDIT_AUDIT="PCGBandit",
    )
    output, case = finished(run), tmp_path / "runs/interStefanProblem"
    assert "Building" not in output and f"pcgbandit inspect {case}" in output
    assert {path.lstat().st_uid for path in (case, *case.rglob("*"))} == {USER}
    audit = read_audit(case)
    # The case's maxIter cuts its asymmetric solves short, with stock too.
    assert len(audit) >= 200 and not any(solve.missed for solve in audit if solve.symmetric)
    assert learning_events(case) and not containers_in(engine, tmp_path)


def test_compare_takes_an_own_case_with_a_link_out_of_it_on_two_ranks(
    image, pcgbandit, cavity, tmp_path
):
    schemes = (cavity / "system/fvSchemes").rename(tmp_path / "shared fvSchemes")
    (cavity / "system/fvSchemes").symlink_to(schemes)
    before = {path: path.read_bytes() for path in cavity.rglob("*") if path.is_file()}
    words = ["compare", cavity.name, "--docker", "--ranks", "2", "--steps", "20", "--fields", "p"]
    assert "Speed-up" in finished(pcgbandit(*words, "--output", "out", prefix=AS_USER))
    ours = tmp_path / "out/PCGBandit"
    stored = json.loads((ours / "postProcessing/PCGBandit/comparison.json").read_text())
    assert len(stored["steps"]["PCGBandit"]) == 20 and not stored["missed"]["PCGBandit"]
    assert (ours / "processor1").is_dir()
    assert before == {path: path.read_bytes() for path in cavity.rglob("*") if path.is_file()}


def test_the_container_sees_only_the_case_and_ctrl_c_removes_it(
    image, pcgbandit, engine, cavity, tmp_path
):
    output = tmp_path / "out"
    words = ["run", cavity, "--docker", "--end-time", "200", "--output", output]
    run = pcgbandit(*words, prefix=["env", "--default-signal=INT"])  # A background job ignores it.
    wait_for(lambda: learning_events(output), run)
    [container] = containers_in(engine, tmp_path)
    mounts = {mount["Source"]: mount["RW"] for mount in container["Mounts"]}
    assert mounts == {str(cavity): False, str(output): True}
    assert container["HostConfig"]["NetworkMode"] == "none"
    run.send_signal(signal.SIGINT)
    assert "What was learned is kept" in finished(run, 130)
    assert not containers_in(engine, tmp_path) and report.load(output).solves


def test_a_named_server_is_reached_with_its_keys(image, pcgbandit, cavity, tmp_path):
    key = admit(tmp_path / "keys", "client")
    with serving("--address=tcp://127.0.0.1:*", "--keys", key.parent, "--state", tmp_path) as pair:
        variables = {"PCGBANDIT_SERVER": pair[1], "PCGBANDIT_KEYS": key, "PCGBANDIT_GROUP": "ours"}
        finished(pcgbandit("run", cavity, "--docker", **variables))
        wait_for((tmp_path / "groups.msgpack").exists)
    assert b"ours" in (tmp_path / "groups.msgpack").read_bytes()


def test_a_failure_inside_is_passed_on(image, pcgbandit, engine, tmp_path):
    output = finished(pcgbandit("run", "basic/noSuchTutorial", "--docker"), 1)
    assert "is not a bundled case, a folder or an installed tutorial" in output
    assert not any(tmp_path.glob("runs/*")) and not containers_in(engine, tmp_path)


def test_another_image_is_used_as_it_is(base, pcgbandit):
    output = finished(pcgbandit("run", "pitzDaily", "--docker", PCGBANDIT_IMAGE=base), 1)
    assert f"The image {base} has no `pcgbandit` command" in output


def test_a_failed_build_shows_the_step_and_what_to_do(pcgbandit, engine):
    empty = f"pcgbandit-test-empty-{os.getpid()}"
    engine.api.import_image_from_data(bytes(1024), empty)
    try:
        output = finished(pcgbandit("run", "pitzDaily", "--docker", PCGBANDIT_BASE_IMAGE=empty), 1)
    finally:
        engine.images.remove(empty, force=True)
    assert "did not build" in output and "RUN apt-get" in output and "Debian 12 base" in output


def test_a_full_disk_in_a_build_is_explained(base, engine):
    files = {DOCKERFILE: f"FROM {base}\nRUN cp /bin/sh /dev/full".encode()}
    with pytest.raises(UserError, match=r"No space left(.|\n)*docker system prune"):
        build(engine, files, "pcgbandit-test-full", {})

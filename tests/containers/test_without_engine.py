"""What needs no engine: the refusals before it is used, and the parts that the layers read."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pcgbandit_server.bundled_files import bundled
from pcgbandit_server.cli.main import app
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.containers.engine import connected
from pcgbandit_server.foam.containers.image import SOURCES, context
from pcgbandit_server.foam.containers.launch import _folder_mounts
from pcgbandit_server.foam.running.options import Options


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["run", "pitzDaily"], "No Docker engine answers"),
        (["compare", "pitzDaily"], "No Docker engine answers"),
        (["run", "pitzdaily"], "Did you mean pitzDaily?"),
        (["run", "./absent"], "is not a bundled case"),
        (["run", "."], "is not an OpenFOAM case"),
        (["run", "pitzDaily", "--output", "."], "nothing in it will be overwritten"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(words, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DOCKER_HOST", "unix:///proc/self/cwd/absent")
    (tmp_path / "notes").touch()
    result = CliRunner().invoke(app, [*words, "--docker"])
    assert result.exit_code == 1 and expected in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]


def test_a_socket_that_may_not_be_used_is_explained(monkeypatch):
    user = os.geteuid()
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as engine:
        engine.bind(f"{folder}/socket")
        os.chmod(f"{folder}/socket", 0)
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/socket")
        monkeypatch.setenv("DOCKER_CONFIG", folder)
        with pytest.raises(UserError, match=r"No Docker|may not"), connected():
            pass  # Loads the modules that another user may be unable to read.
        os.seteuid(user or 65534)
        try:
            with pytest.raises(UserError, match="usermod -aG docker"), connected():
                pass
        finally:
            os.seteuid(user)


def test_the_neighbours_of_a_case_are_mounted_read_only(tmp_path):
    for folder in ("case", "mesh", "other"):
        (tmp_path / folder).mkdir()
    (tmp_path / "case/Allrun").write_text("cp -r ../mesh/polyMesh constant\n")
    (tmp_path / "mesh/link").symlink_to(tmp_path / "case/Allrun")
    with _folder_mounts(tmp_path / "case", tmp_path / "out", Options()) as mounts:
        modes = {Path(mount["Target"]).name: mount["ReadOnly"] for mount in mounts}
        assert modes == {"out": False, "case": True, "mesh": True}
        assert not Path(mounts[-1]["Source"], "link").is_symlink()


def test_docker_build_and_our_own_send_the_same_files():
    lines = (bundled("docker").parent / ".dockerignore").read_text().split()
    assert {line[1:] for line in lines if line[0] == "!"} == {*SOURCES, "pcgbandit_server"}


def test_a_slow_layer_reads_only_its_own_sources(tmp_path):
    def parts(name, additions):
        top = tmp_path / name
        for path, content in context().items():
            (top / path).parent.mkdir(parents=True, exist_ok=True)
            (top / path).write_bytes(content + additions.get(path, b""))
        command = [sys.executable, "-B", top / "docker/parts.py", top / "parts"]
        subprocess.run(command, env={"PYTHONPATH": top}, check=True)
        return [
            {
                file.relative_to(part): file.read_bytes()
                for file in part.rglob("*")
                if file.is_file()
            }
            for part in (top / "parts/openfoam", top / "parts/plugin")
        ]

    openfoam, plugin = parts("before", {})
    modules = ("__init__", "cli/main", "service/core", "tuning/catalogue", "foam/running/run")
    edited = {f"pcgbandit_server/{module}.py": b"EDITED = 1\n" for module in modules}
    assert parts("python", edited) == [openfoam, plugin]
    for name, additions in {
        "source": {"openfoam_plugin/Make/options": b"\n"},
        "table": {"pcgbandit_server/tuning/catalogue.py": b"ARMS['new'] = OWN\n"},
    }.items():
        after = parts(name, additions)
        assert after[0] == openfoam and after[1] != plugin

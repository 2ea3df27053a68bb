"""The images. With no registry at hand, the base is made here."""

import os
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import docker
import pytest

from pcgbandit_server.foam.containers.image import ensure_image

BASE = "pcgbandit-test-base"


@pytest.fixture(scope="session")
def engine():
    with closing(docker.from_env(timeout=300)) as engine:
        yield engine


@pytest.fixture(scope="session")
def base(engine):
    if not engine.images.list(BASE):
        subprocess.run([Path(__file__).with_name("base_image.sh"), BASE], check=True)
    return BASE


@pytest.fixture(scope="session")
def image(engine, base):
    """The name of this checkout's image."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PCGBANDIT_BASE_IMAGE", base)
        patch.delenv("PCGBANDIT_IMAGE", raising=False)
        return ensure_image(engine)


@pytest.fixture
def pcgbandit(base, tmp_path):
    """Starts the command in `tmp_path`, on what looks like a host without OpenFOAM."""
    started = []

    def start(*words, prefix=(), **variables):
        clean = {k: v for k, v in os.environ.items() if not k.startswith(("WM_", "PCGBANDIT_"))}
        ours = {"PCGBANDIT_BASE_IMAGE": base, "PCGBANDIT_HOME": tmp_path / "no-home"}
        process = subprocess.Popen(
            [*prefix, Path(sys.executable).with_name("pcgbandit"), *words],
            cwd=tmp_path,
            env=clean | ours | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        process.terminate()
        process.wait(60)
    assert not (tmp_path / "no-home").exists()

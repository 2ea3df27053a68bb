import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pcgbandit_server.foam.install.installation import ensure_toolchain
from tests.support.yielding import preload, yielding


@pytest.fixture(scope="session")
def stock():
    """OpenFOAM without the plugin, for tests that only mesh or that run stock solvers."""
    return yielding(ensure_toolchain())


@pytest.fixture
def cavity(stock, tmp_path):
    """A plain copy of a tutorial: 400 cells, 100 steps, no mesh and no Allrun."""
    tutorial = stock.tutorials / "incompressible/icoFoam/cavity/cavity"
    return shutil.copytree(tutorial, tmp_path / "cavity")


@pytest.fixture(scope="session")
def program():
    return str(Path(sys.executable).with_name("pcgbandit"))


@pytest.fixture
def pcgbandit(program, stock, tmp_path):
    """Runs the installed command in tmp_path, and checks its exit status."""

    def call(*arguments, status=0, **options):
        command = [program, *map(str, arguments)]
        options.setdefault("cwd", tmp_path)
        options["env"] = {**options.get("env", os.environ), **preload(stock)}
        done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done

    return call


@pytest.fixture
def allrun():
    """Gives a case an Allrun in the tutorials' style."""

    def write(case, *lines):
        head = ["#!/bin/sh", 'cd "${0%/*}" || exit', ". $WM_PROJECT_DIR/bin/tools/RunFunctions"]
        (case / "Allrun").write_text("\n".join([*head, *lines, ""]))
        (case / "Allrun").chmod(0o755)

    return write


@pytest.fixture
def snapshot():
    """Every path under a folder, with the bytes of each file."""
    return lambda folder: {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

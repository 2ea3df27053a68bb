"""The plugin's linear algebra, built without OpenFOAM under AddressSanitizer and UBSan."""

import os
import subprocess
from pathlib import Path

import pytest

from tests.support.standalone import build

pytestmark = pytest.mark.xdist_group("kernels")
SANITIZED = ["-O1", "-g1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


@pytest.fixture(scope="module")
def checks(tmp_path_factory):
    return build(Path(__file__).with_name("checks.cpp"), tmp_path_factory.mktemp("k"), SANITIZED)


def run(checks, *arguments, isa=""):
    environment = os.environ | {"PCGBANDIT_ISA": isa}
    done = subprocess.run(
        [checks, *arguments], env=environment, capture_output=True, text=True, timeout=240
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize("group", ["layouts", "sparseProducts", "operators", "methods"])
def test_every_instruction_set_agrees_with_the_obvious_code(checks, group):
    available = run(checks).split()
    assert "portable" in available
    for isa in available:
        assert f"{isa}: 0 of" in run(checks, group, isa=isa)


@pytest.mark.parametrize(
    "group",
    ["tinyMeshes", "manyRanks", "reuseAndHistory", "siblings", "limits", "failedAllocations"],
)
def test_the_solver(checks, group):
    assert ": 0 of" in run(checks, group)

"""The linear algebra on aarch64, built by Clang and run under qemu-user."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.standalone import LINALG, compile_all, link

pytestmark = [pytest.mark.clang, pytest.mark.xdist_group("aarch64")]
TARGET = "--target=aarch64-linux-gnu"
# Between them they reach every kernel.
GROUPS = ["layouts", "sparseProducts", "operators", "fingerprints", "intake"]
GROUPS += ["asManySweepsAsTheObviousCode", "bounds", "sweepsByFaces"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, here = tmp_path_factory.mktemp("aarch64"), Path(__file__).parent
    kernels = [file for file in LINALG if file.parent.name == "kernels"]
    rest = [here / "checks.cpp", here / "transport.cpp", *set(LINALG).difference(kernels)]
    # Most of the time would go to reading the same headers for each file.
    (folder / "common.hpp").write_text("#include <Eigen/Sparse>\n#include <bits/stdc++.h>\n")
    flags = [TARGET, "-Wno-unknown-warning-option"]
    header = [*flags, "-xc++-header", "-fpch-instantiate-templates"]
    (common,) = compile_all([folder / "common.hpp"], folder, header, "clang++")
    objects = compile_all(rest, folder, [*flags, "-include-pch", str(common)], "clang++")
    objects += compile_all(kernels, folder, [TARGET, "-O2"], "clang++")

    program = link(objects, folder / "checks", [TARGET, "-static"], "clang++")

    def started(*arguments):
        done = subprocess.run(
            ["qemu-aarch64", "-cpu", "neoverse-n1", program, *arguments],
            env=os.environ | {"PCGBANDIT_ISA": ""},
            capture_output=True,
            text=True,
            timeout=400,
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    return started


def test_neon_is_chosen(run):
    assert run().split() == ["neon", "neon", "portable"]


@pytest.mark.parametrize("group", GROUPS)
def test_the_checks_pass(run, group):
    assert re.search(r"^0 of [1-9]\d* checks failed", run(group), re.M)

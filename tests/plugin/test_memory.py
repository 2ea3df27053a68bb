"""Limits on memory, judged by what the process really holds."""

import re
import subprocess
from pathlib import Path

import pytest

from pcgbandit_server.foam.editing import set_entries
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.case import Case
from tests.plugin.jobs import Job
from tests.support import trials

LIMIT_MB = 4


@pytest.fixture(scope="module")
def cube(foam, once):
    """64,000 cells, whose solves are short."""

    def mesh(folder):
        prepare(foam, "cavity3D", folder, resolution=0.8, enabled=False)
        set_entries(folder / "system/fvSolution", {"solvers/p/tolerance": "0.05"})
        Case(folder).set_controls({"writeControl": "timeStep", "writeInterval": "1000000"})

    return once("cube", mesh)


def peak_megabytes(foam, case, figure, controls=None):
    """A figure of /proc/PID/status after two steps."""
    job = Job(foam, case, controls or {}, {"PCGBANDIT_AUDIT": "", "FOAM_SETNAN": "false"})
    try:
        job.advance(2)
        status = Path(f"/proc/{job.process.pid}/status").read_text()
    finally:
        job.kill()
    return int(re.search(rf"{figure}:\s*(\d+)", status)[1]) / 1024


def test_no_set_up_passes_the_memory_limit_while_it_is_built(foam, cube, tmp_path):
    def resident(arm, limit):
        case = trials.copy(cube, tmp_path / f"{arm}-{limit}", {"arm": arm}, ["p"])
        return peak_megabytes(foam, case, "VmHWM", {"PCGBandit": f"{{ memoryLimit {limit}; }}"})

    # DIC has the plugin's copy of the matrix and no set-up. The rest is for the Krylov vectors.
    allowed = resident("DIC", 1000) + 2 * LIMIT_MB
    assert resident("amg", 1000) > allowed
    peaks = {arm: resident(arm, LIMIT_MB) for arm in ("amg", "cholesky", "ICT-1e-4")}
    assert max(peaks.values()) < allowed


def test_it_runs_in_any_address_space_that_stock_runs_in(foam, cube, tmp_path):
    def ends_well(case, share):
        Case(case).set_controls({"endTime": f"{3 * Case(case).number('deltaT')}"})
        script = f"ulimit -c 0; ulimit -v {int(share * peak * 1024)}; exec icoFoam"
        done = subprocess.run(
            ["sh", "-c", script], cwd=case, env=foam.environment, capture_output=True, timeout=120
        )
        return done.returncode == 0 and done.stdout.count(b"Solving for p,") == 6

    # Stock loads our library too: the code of any plugin takes some address space.
    stock = trials.copy(cube, tmp_path / "stock", switch="none")
    peak = peak_megabytes(foam, stock, "VmPeak")
    assert ends_well(stock, 1.05)
    for share in (1.05, 1.15, 1.3):
        assert ends_well(trials.copy(cube, tmp_path / str(share), switch="all"), share), share

import itertools
import os
import shutil

import pytest

from pcgbandit_server.foam.editing import set_entries
from pcgbandit_server.foam.install.home import locked
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.running.parallel import decompose
from pcgbandit_server.foam.running.process import execute
from tests.plugin import probing
from tests.plugin.jobs import Job, Server
from tests.support import trials


@pytest.fixture(scope="session")
def once(tmp_path_factory):
    """`once(name, make)` has one of all the workers call `make(folder)`, and returns the folder."""
    root = tmp_path_factory.getbasetemp()
    root = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "plugin-cases"

    def made(name, make):
        folder = root / name
        with locked(folder):
            if not (root / f"{name}.done").exists():
                shutil.rmtree(folder, ignore_errors=True)
                make(folder)
                (root / f"{name}.done").touch()
        return folder

    return made


@pytest.fixture
def probe(foam, once, tmp_path):
    """Runs probe.C with `entries`, from field name to keys."""
    path = os.pathsep.join([str(probing.build(foam)), foam.environment["PATH"]])
    numbers = itertools.count()

    def run(entries, cells="12 11 10", cyclic=False, ranks=1, steps=1, more="", check=True, **env):
        def mesh(folder):
            probing.write_mesh(folder, cells, cyclic)
            execute(["blockMesh"], folder, foam.environment).check()
            if ranks > 1:
                decompose(foam, folder, ranks)

        meshed = once(f"box-{cells.replace(' ', 'x')}-{cyclic}-{ranks}", mesh)
        case = shutil.copytree(meshed, tmp_path / f"probe{next(numbers)}")
        probing.write_controls(case, entries, steps, more)
        trial = trials.run(foam, case, {"PATH": path, **trials.STRICT, **env}, check=check)
        return probing.ProbeTrial(trial.case, trial.outcome)

    return run


@pytest.fixture(scope="session")
def cavity(foam, once):
    """The meshed tutorial with a swinging lid, so that its solves never run out of work."""

    def mesh(folder):
        prepare(foam, trials.AWKWARD["cavity"], folder, enabled=False)
        lid = "{ type uniformFixedValue; uniformValue { type sine; frequency 2; "
        lid += "scale (1 0 0); level (0.2 0 0); } }"
        set_entries(folder / "0/U", {"boundaryField/movingWall": lid})
        set_entries(folder / "system/controlDict", {"writeInterval": "1000000"})

    return once("swinging-cavity", mesh)


@pytest.fixture
def start(foam, cavity, tmp_path):
    """Starts icoFoam on a new copy of the cavity."""
    jobs = []

    def started(keys=None, folder=None, controls=None, **environment):
        case = trials.copy(cavity, folder or tmp_path / f"job{len(jobs)}", keys)
        jobs.append(Job(foam, case, controls or {}, environment))
        return jobs[-1]

    yield started
    for job in jobs:
        job.kill()


@pytest.fixture
def serve():
    """Starts a server in a thread of this process."""
    servers = []

    def started(*arguments, **options):
        servers.append(Server(*arguments, **options))
        return servers[-1]

    yield started
    for server in servers:
        server.stop()

"""Fixtures and options for all the tests."""

import os
import signal

import pytest

from pcgbandit_server.foam.install.fork import is_org
from pcgbandit_server.foam.install.installation import ensure_installed
from pcgbandit_server.sparse.bindings import build_in_place
from tests.support.yielding import yielding

# Tests with these markers need more than `make test` can set up without root.
OPTIONAL = {
    "docker": "a Docker daemon, debootstrap and root",
    "browser": "Chromium",
    "clang": "Clang, qemu-user and g++-aarch64-linux-gnu",
}


def pytest_addoption(parser):
    for marker, needs in OPTIONAL.items():
        parser.addoption(f"--{marker}", action="store_true", help=f"add tests that need {needs}")


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would the programs that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "openfoam: set on each test that uses OpenFOAM")
    config.addinivalue_line("markers", "either_fork: also runs where openfoam.org is active")
    config.addinivalue_line("markers", "com_only: uses the probe, and what openfoam.org lacks")
    for marker, needs in OPTIONAL.items():
        config.addinivalue_line("markers", f"{marker}: needs {needs}")
    if os.environ.get("CI") != "true" and not config.option.markexpr:
        unasked = [marker for marker in OPTIONAL if not config.getoption(marker)]
        config.option.markexpr = " and ".join(f"not {marker}" for marker in unasked)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Keep the Docker tests in one process, so that their images are built once."""
    for item in items:
        if {"foam", "stock"} & set(item.fixturenames):
            item.add_marker("openfoam")
        if item.get_closest_marker("docker"):
            item.add_marker(pytest.mark.xdist_group("docker"))
    if is_org():
        config.hook.pytest_deselected(items=list(filter(_needs_com, items)))
        items[:] = [item for item in items if not _needs_com(item)]


def _needs_com(item):
    """The other tests on OpenFOAM take their cases from openfoam.com's tutorials."""
    marks = {mark.name for mark in item.iter_markers()}
    # There the probe runs on one rank only: on more, it hangs in OpenFOAM's own start-up.
    serial = getattr(getattr(item, "callspec", None), "params", {}).get("ranks", 1) == 1
    probes = "probe" in item.fixturenames and serial and "com_only" not in marks
    portable = "either_fork" in marks or probes
    return bool(marks & {"openfoam", "docker"}) and not portable


@pytest.fixture(autouse=True)
def in_the_dialect_of_openfoam_com(request, monkeypatch):
    """Tests that run no OpenFOAM expect what the commands do with none active."""
    if is_org() and not request.node.get_closest_marker("openfoam"):
        monkeypatch.delenv("WM_PROJECT_DIR")


def pytest_report_header(config):
    return f"selected: {config.option.markexpr or 'all'}"


@pytest.fixture(scope="session")
def foam():
    """The real OpenFOAM, with the plugin built."""
    return yielding(ensure_installed())


@pytest.fixture(scope="session")
def compiled_core():
    """BanditSolver's core, compiled again if its sources have changed."""
    build_in_place()


@pytest.fixture(autouse=True, scope="module")
def core_for_its_users(request):
    if hasattr(request.module, "BanditSolver"):
        request.getfixturevalue("compiled_core")

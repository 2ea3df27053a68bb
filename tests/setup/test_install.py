"""Finding OpenFOAM, building with wmake, and the packaged forms of the project."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from pcgbandit_server import report
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.editing import enable, set_entries
from pcgbandit_server.foam.install import installation, plugin
from pcgbandit_server.foam.install.home import home
from pcgbandit_server.foam.prepare import prepare
from pcgbandit_server.foam.solve import solve

# Stands in for the plugin's sources, which take a minute to compile.
SMALL = {
    "Make/files": b"one.cpp\ntwo.cpp\nLIB = $(PCGBANDIT_LIBBIN)/libPCGBandit\n",
    "Make/options": b"EXE_INC = $(PCGBANDIT_CXXFLAGS)\nLIB_LIBS = $(PCGBANDIT_LDFLAGS)\n",
    "one.cpp": b'extern const char one[] = {\n#include "generated/table.inc"\n};\n',
    "two.cpp": b"#include <zmq.h>\nint two() { return zmq_errno(); }\n",
    "generated/table.inc": b"102,105,114,115,116,33\n",
}


def test_a_build_is_shared_incremental_and_atomic(stock, tmp_path, capsys):
    library = tmp_path / "build/lib/libPCGBandit.so"

    def build(files):
        plugin.build(tmp_path / "build", files, stock.openfoam, stock.toolchain)

    with ThreadPoolExecutor() as pool:
        list(pool.map(build, [SMALL] * 3))
    assert capsys.readouterr().err.count("compiling one.cpp") == 1
    build(SMALL)
    assert capsys.readouterr().err == ""

    with library.open("rb") as loaded:
        build(SMALL | {"generated/table.inc": b"108,97,116,101,114,33\n"})
        assert b"first!" in loaded.read()
    assert b"later!" in library.read_bytes()
    said = capsys.readouterr().err
    assert "one.cpp" in said and "two.cpp" not in said

    with pytest.raises(UserError, match=r"(?s)did not build.*undeclared_name"):
        build(SMALL | {"two.cpp": b"int two = undeclared_name;\n"})
    assert b"later!" in library.read_bytes()
    build({**SMALL, "gone.hpp": b"", "two.cpp": b'#include "gone.hpp"\n'})
    build(SMALL)
    assert b"first!" in library.read_bytes()

    next(tmp_path.rglob("two.o")).write_bytes(b"\x7fELF, cut off")
    changed = SMALL | {"generated/table.inc": b"108,97,116,101,114,33\n"}
    with pytest.raises(UserError, match="did not build"):
        build(changed)
    build(changed)
    assert b"later!" in library.read_bytes()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"WM_PROJECT_DIR": "missing"}, "does not exist"),
        ({"WM_PROJECT_DIR": ".", "WM_OPTIONS": "x", "FOAM_API": None}, "openfoam.org"),
        ({"WM_PROJECT_DIR": ".", "WM_OPTIONS": "x", "FOAM_API": "2112"}, "no headers"),
        ({"WM_PROJECT_DIR": ".", "WM_OPTIONS": "x", "FOAM_API": "2106"}, "v2106 is too old"),
        ({"WM_PROJECT_DIR": ".", "FOAM_API": None, "WM_PROJECT_VERSION": "v1712"}, "v1712 is too"),
        ({"WM_PROJECT_DIR": None, "PCGBANDIT_HOME": "my home"}, "without spaces"),
        ({"WM_PROJECT_DIR": None, "PCGBANDIT_HOME": "file/home"}, "Cannot write"),
    ],
)
def test_an_unusable_setting_is_explained(pcgbandit, tmp_path, variables, message):
    (tmp_path / "file").touch()
    environment = {key: value for key, value in (os.environ | variables).items() if value}
    done = pcgbandit("env", status=1, env=environment)
    assert message in done.stderr
    assert done.stdout == ""  # A shell evaluates it.


@pytest.fixture
def users_conda(stock, tmp_path, monkeypatch):
    """An active conda prefix that is not ours to mend, and that lacks cppzmq."""
    ours = stock.openfoam.root
    with tempfile.TemporaryDirectory(dir=home()) as name:
        root = Path(name)
        for folder in ("bin", "lib"):  # Hard links, as $ORIGIN would see through symbolic ones.
            unwanted = shutil.ignore_patterns("sys-mpich", "cpp", "gcc", "perl5")
            shutil.copytree(ours / folder, root / folder, True, unwanted, os.link)
        (root / "include").mkdir()
        for entry in ("conda-meta", "etc", "wmake", "platforms", "include/OpenFOAM-2412"):
            (root / entry).symlink_to(ours / entry)
        for key, value in stock.openfoam.variables.items():
            kept = key in ("GXX", "FOAM_TUTORIALS")
            monkeypatch.setenv(key, value if kept else value.replace(str(ours), name))
        monkeypatch.setenv("PATH", f"{root / 'bin'}:{os.defpath}")
        monkeypatch.setenv("PCGBANDIT_HOME", str(tmp_path / "home"))
        yield root


def test_the_users_own_openfoam_is_used_and_left_alone(users_conda, cavity, tmp_path):
    before = sorted(users_conda.glob("*/*"))
    foam = installation.ensure_toolchain()
    assert foam.openfoam.root == users_conda
    assert foam.folder.name.startswith("v2412-linux64GccDPInt32Opt")
    assert (tmp_path / "home/libraries/include/zmq.hpp").exists()
    plugin.build(foam.folder, SMALL, foam.openfoam, foam.toolchain)
    loads = ["foamHasLibrary", "PCGBandit"]
    subprocess.run(loads, env=foam.environment | {"LD_BIND_NOW": "1"}, check=True)
    case = prepare(foam, cavity, tmp_path / "out", steps=2, ranks=2, enabled=False)
    assert "nProcs : 2" in solve(foam, case).log.read_text()
    assert sorted(users_conda.glob("*/*")) == before


def test_after_allwmake_a_case_learns_with_only_openfoam_active(
    foam, cavity, program, tmp_path, pytestconfig
):
    checkout, user = tmp_path / "checkout", tmp_path / "platform"
    (checkout / ".venv/bin").mkdir(parents=True)
    for name in ("Allwmake", "Makefile", "pyproject.toml"):
        shutil.copy(pytestconfig.rootpath / name, checkout)
    # This Python stands for the one that pip would take a minute to fill.
    (checkout / ".venv/bin/pcgbandit").symlink_to(program)
    for name in ("bin/pip", ".installed"):
        (checkout / ".venv" / name).touch()
    bashrc = foam.openfoam.variables | {
        "HOME": str(tmp_path),
        "PATH": f"{user / 'bin'}:{foam.openfoam.root / 'bin'}:{os.defpath}",
        "LD_LIBRARY_PATH": str(user / "lib"),
        "FOAM_USER_LIBBIN": str(user / "lib"),
        "FOAM_USER_APPBIN": str(user / "bin"),
    }
    ours = {name: os.environ[name] for name in os.environ if name.startswith("PCGBANDIT_")}

    def allwmake():
        environment = bashrc | ours | {"PCGBANDIT_HOME": str(home())}
        command = [checkout / "Allwmake", "-j"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    (user / "lib").mkdir(parents=True)
    (user / "lib" / plugin.LIBRARY).write_text("the published one")
    assert "is another build" in allwmake().stderr
    (user / "lib" / plugin.LIBRARY).unlink()
    assert allwmake().returncode == allwmake().returncode == 0

    enable(cavity, keys={"deterministic": "yes"})
    set_entries(cavity / "system/controlDict", {"endTime": "0.02"})
    for command in (["blockMesh"], ["icoFoam"], ["pcgbandit", "inspect", "."]):
        subprocess.run(command, cwd=cavity, env=bashrc | {"PWD": str(cavity)}, check=True)
    assert report.load(cavity).bandit("p").learning


def test_a_wheel_runs_a_case_outside_the_checkout(foam, tmp_path, pytestconfig):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, pytestconfig.rootpath], check=True)
    site = tmp_path / "site"
    subprocess.run([*pip, "install", "--no-deps", "-t", site, *tmp_path.glob("*.whl")], check=True)
    packed = site / "pcgbandit_server/bundled"
    assert plugin.sources(packed / "openfoam_plugin") == plugin.sources()

    (packed / "cases/hartmann.toml").rename(packed / "cases/onlyInTheWheel.toml")
    command = [site / "bin/pcgbandit", "run", "onlyInTheWheel", "--steps", "3"]
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    solve = (
        "import numpy, sys; from pcgbandit_server import cg; assert not cg(numpy.eye(1), [1])[1];"
        f"assert sys.modules['pcgbandit_server.sparse._core'].__file__.startswith({str(site)!r})"
    )
    subprocess.run([sys.executable, "-c", solve], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "runs/onlyInTheWheel/postProcessing/PCGBandit/run-0001").is_dir()


@pytest.mark.openfoam  # Not for the run on the oldest libraries, which has no pip
def test_an_install_without_the_core_says_why(tmp_path, pytestconfig):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
    environment = os.environ | {"PCGBANDIT_CORE": "no"}
    subprocess.run([*install, "-t", tmp_path, pytestconfig.rootpath], env=environment, check=True)
    code = "import numpy, pcgbandit_server; pcgbandit_server.cg(numpy.eye(1), [1])"
    environment["PYTHONPATH"] = str(tmp_path)
    run = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True
    )
    assert b"core is not installed. PCGBANDIT_CORE was 'no'" in run.stderr

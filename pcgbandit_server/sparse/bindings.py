"""Compiles the bindings of openfoam_plugin/python/. `pip install` does this, never a solve."""

import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pcgbandit_server.bundled_files import bundled
from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install import conda
from pcgbandit_server.foam.install.home import digest, home, locked

SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
FLAGS = (
    *("-std=c++17", "-fPIC", "-fvisibility=hidden", "-fno-math-errno"),
    *("-DNDEBUG", "-DEIGEN_NO_DEBUG", "-DMSGPACK_NO_BOOST"),
)
# The sources of each module. Only tests and benchmarks use the second.
MODULES = {
    "_core": ("linalg/**/*.cpp", "python/*.cpp"),
    "_schedule": (
        "python/replay/*.cpp",
        "client/backlog.cpp",
        "client/wire.cpp",
        "client/settings.cpp",
    ),
}
LIBRARIES = """
#include <Eigen/Core>
#include <xxhash.h>
#if !EIGEN_VERSION_AT_LEAST(3, 4, 0) || XXH_VERSION_NUMBER < 800
#error too old
#endif
"""
MOST_JOBS = 8


def build(name: str = "_core") -> Path:
    """The module's file under `PCGBANDIT_HOME`. Only what has changed is compiled again."""
    root, folder = bundled("openfoam_plugin"), home() / "builds" / f"python-{digest(SUFFIX)}"
    sources = [file for pattern in MODULES[name] for file in sorted(root.glob(pattern))]
    headers = _headers(root, sources)
    module, fingerprint = folder / f"{name}{SUFFIX}", _digest(*sources, *headers)
    if _current(module, fingerprint):
        return module
    with locked(folder):
        if _current(module, fingerprint):
            return module
        compiler, link_flags = _compiler()
        includes, nanobind = _includes(compiler, name)
        print(f"Compiling {name} with {compiler[-1]}", file=sys.stderr)
        folder.mkdir(exist_ok=True)

        def compile_one(source: Path) -> Path:
            ours = source.is_relative_to(root)
            flags = ["-Wall", "-Wextra", "-Werror"] * (ours and is_strict())
            # Glue gains nothing from -O3, and its templates are slow to optimise.
            glue = not ours or source.name == "module.cpp"
            flags += ["-O1", "-fno-strict-aliasing"] if glue else ["-O3"]
            inputs = [source, *_headers(root, [source]), nanobind / "include/nanobind/nanobind.h"]
            target = folder / f"{source.parent.name}-{source.stem}.o"
            command = [*compiler, *FLAGS, *flags, *includes, f"-I{root}", "-c", str(source)]
            _make(target, digest((compiler, _digest(*inputs))), command)
            return target

        with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), MOST_JOBS)) as pool:
            objects = list(pool.map(compile_one, [nanobind / "src/nb_combined.cpp", *sources]))
        _make(module, fingerprint, [*compiler, "-shared", "-s", *link_flags, *map(str, objects)])
    return module


def build_in_place() -> None:
    """Bring the module of a checkout up to date."""
    module = build()
    target = Path(__file__).with_name(module.name)
    if not target.exists() or target.read_bytes() != module.read_bytes():
        # A rename leaves the former file intact for the processes that have it loaded.
        Path(shutil.copy(module, target.with_suffix(f".{os.getpid()}"))).replace(target)


def is_strict() -> bool:
    return os.environ.get("PCGBANDIT_WERROR") == "1"


def _headers(root: Path, sources: Sequence[Path]) -> list[Path]:
    """Those of ours that the sources include, directly or not."""
    found = list(sources)
    for file in found:
        for line in file.read_text(encoding="utf-8").splitlines():
            if line.startswith('#include "'):
                places = (folder / line.split('"')[1] for folder in (file.parent, root))
                found += [each for each in places if each.exists() and each not in found]
    return found[len(sources) :]


def _digest(*files: Path) -> str:
    return digest([FLAGS, os.environ.get("CXX"), *(file.read_bytes() for file in files)])


def _current(target: Path, fingerprint: str) -> bool:
    stamp = target.with_suffix(".stamp")
    return target.exists() and stamp.exists() and stamp.read_text() == fingerprint


def _make(target: Path, fingerprint: str, command: Sequence[str]) -> None:
    if _current(target, fingerprint):
        return
    target.with_suffix(".stamp").unlink(missing_ok=True)
    target.unlink(missing_ok=True)
    done = subprocess.run([*command, "-o", target], capture_output=True, errors="replace")
    if done.returncode:
        raise UserError(
            f"{target.name} did not build:\n{done.stderr[:6000]}\nName another compiler in CXX."
        )
    target.with_suffix(".stamp").write_text(fingerprint)


def _finds(compiler: Sequence[str], flags: Sequence[str], text: str) -> bool:
    command = [*compiler, *FLAGS, *flags, "-E", "-x", "c++", "-"]
    return not subprocess.run(command, input=text.encode(), capture_output=True).returncode


def _compiler() -> tuple[list[str], list[str]]:
    """The machine's own, or else conda-forge's, with the flags that link with it."""
    for named in filter(None, (os.environ.get("CXX"), "g++", "clang++")):
        compiler = shlex.split(named)
        if shutil.which(compiler[0]) and _finds(compiler, [], "#include <variant>"):
            return compiler, []
    prefix = conda.provision("compiler", conda.COMPILER)
    # So that the module outlives that folder, and works beside an older C++ library
    static = ["-static-libstdc++", "-static-libgcc", "-Wl,--exclude-libs,ALL"]
    return [str(prefix / "bin" / f"{conda.TOOL_PREFIX}g++")], static


def _includes(compiler: Sequence[str], name: str) -> tuple[list[str], Path]:
    """Flags for all the headers, and nanobind's folder. What is missing comes from conda-forge."""

    def flags(*folders: Path) -> list[str]:
        return [f"-isystem{folder}" for folder in folders]

    libraries = flags(Path("/usr/include/eigen3"))
    if name != "_core" or not _finds(compiler, libraries, LIBRARIES):
        include = conda.provision("libraries", conda.LIBRARIES) / "include"
        libraries = flags(include, include / "eigen3")
    python, spec = Path(sysconfig.get_path("include")), importlib.util.find_spec("nanobind")
    if spec and spec.origin and _finds(compiler, flags(python), "#include <Python.h>"):
        nanobind = Path(spec.origin).parent
    else:  # Debian has Python's headers in a package of their own.
        version = sysconfig.get_python_version()
        prefix = conda.provision(f"python-{version}", [f"python={version}", "nanobind>=2.5"])
        python = prefix / f"include/python{version}"
        nanobind = prefix / f"lib/python{version}/site-packages/nanobind"
    folders = python, nanobind / "include", nanobind / "ext/robin_map/include"
    return flags(*folders) + libraries, nanobind

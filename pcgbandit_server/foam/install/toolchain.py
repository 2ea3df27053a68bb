"""Finds, or supplies, the compiler and the libraries that the plugin is built with."""

import importlib.metadata
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from pcgbandit_server.errors import UserError
from pcgbandit_server.foam.install import conda
from pcgbandit_server.foam.install.openfoam import OpenFOAM

PROBE = """
#include <Eigen/Core>
#include <msgpack/version.hpp>
#include <xxhash.h>
#include <zmq.hpp>
static_assert(EIGEN_VERSION_AT_LEAST(3, 4, 0) && MSGPACK_VERSION_MAJOR >= 4);
static_assert(CPPZMQ_VERSION >= ZMQ_MAKE_VERSION(4, 8, 0) && XXH_VERSION_NUMBER >= 800);
int main() { zmq::context_t context; }
"""


@dataclass(frozen=True)
class Toolchain:
    """A C++ compiler, and its flags for ZeroMQ, msgpack, Eigen, xxHash and any hypre."""

    compiler: str
    cxxflags: list[str]
    ldflags: list[str]


def find_toolchain(openfoam: OpenFOAM, scratch: Path) -> Toolchain:
    """Use the libraries that the compiler can find, else download them. Files go in `scratch`."""
    compiler = _compiler(openfoam)
    filesystem = [] if openfoam.provisioned else _filesystem_library(compiler)
    if openfoam.from_conda:
        found = Toolchain(compiler, _headers(openfoam.root), _library(openfoam.root / "lib"))
    else:
        found = Toolchain(compiler, ["-isystem", "/usr/include/eigen3"], ["-lzmq"])
    if not openfoam.provisioned and probe(found, scratch).returncode:
        prefix = conda.provision("libraries", conda.LIBRARIES)
        found = Toolchain(compiler, _headers(prefix), _portable_zeromq(scratch, prefix))
        if (tried := probe(found, scratch)).returncode:
            raise UserError(
                f"{compiler} cannot build a program with ZeroMQ, msgpack, Eigen and xxHash:\n"
                f"{tried.stderr[-2000:]}\nActivate a C++17 compiler that suits your OpenFOAM."
            )
    found.cxxflags.append("-DMSGPACK_NO_BOOST")
    found.ldflags.extend(filesystem)
    # Only in a conda prefix do we know that hypre was built against this OpenFOAM's MPI.
    include, lib = openfoam.root / "include", openfoam.root / "lib"
    if openfoam.from_conda and (include / "HYPRE.h").exists() and (include / "mpi.h").exists():
        found.cxxflags.extend(["-DPCGBANDIT_HYPRE", "-isystem", str(include)])
        found.ldflags.extend([*_library(lib, "HYPRE"), "-lmpi"])
    return found


def _compiler(openfoam: OpenFOAM) -> str:
    if openfoam.from_conda:  # Its wmake rules name $(GXX), and do nothing if that is unset.
        named = openfoam.variables.get("GXX") or os.environ.get("GXX")
        if named and (found := shutil.which(named)):
            return found
        return str(conda.provision("compiler", conda.COMPILER) / "bin" / f"{conda.TOOL_PREFIX}g++")
    if not (shutil.which("wmake") and shutil.which("make")):
        raise UserError(
            f"wmake or make is not on PATH. Install make, and source {openfoam.root}/etc/bashrc."
        )
    if openfoam.org:
        shown = os.environ.get("WM_CXX", "")
    else:
        shown = subprocess.run(["wmake", "-show-cxx"], capture_output=True, text=True).stdout
    named = next(iter(shlex.split(shown)), "g++")
    if not (found := shutil.which(named)):
        raise UserError(
            f"The OpenFOAM in {openfoam.root} builds with {named}, which is not on PATH. "
            "Install that compiler, or load its module."
        )
    return found


def _filesystem_library(compiler: str) -> list[str]:
    """std::filesystem came with GCC 8, which keeps it in a library of its own."""
    command = [compiler, "-std=c++17", "-E", "-dM", "-x", "c++", "-"]
    macros = subprocess.run(command, input="#include <filesystem>", capture_output=True, text=True)
    if macros.returncode:
        raise UserError(
            f"{compiler} lacks C++17's library:\n{macros.stderr[-500:]}\n"
            "Put GCC 8 or later first on PATH, for example by loading its module."
        )
    # A later libstdc++, if that is the one loaded, has the same functions for another layout.
    return ["-lstdc++fs", "-Wl,-Bsymbolic-functions"] * (
        "#define _GLIBCXX_RELEASE 8\n" in macros.stdout
    )


def _headers(prefix: Path) -> list[str]:
    return ["-isystem", str(prefix / "include"), "-isystem", str(prefix / "include/eigen3")]


def _library(folder: Path, name: str = "zmq") -> list[str]:
    return [f"-L{folder}", f"-Wl,-rpath,{folder}", f"-l{name}"]


def _portable_zeromq(scratch: Path, prefix: Path) -> list[str]:
    """Prefer the libzmq in pyzmq's wheel: conda-forge's may need a newer C++ library than the
    one that OpenFOAM loads. It is copied so that the plugin outlives a Python environment."""
    files = importlib.metadata.files("pyzmq") or []
    wheel = [Path(file.locate()) for file in files if file.parts[0] == "pyzmq.libs"]
    zeromq = next((file for file in wheel if file.name.startswith("libzmq")), None)
    if zeromq is None:
        return _library(prefix / "lib")
    shutil.copytree(zeromq.parent, scratch / "zeromq", dirs_exist_ok=True)
    return _library(scratch / "zeromq", f":{zeromq.name}")


def probe(toolchain: Toolchain, scratch: Path) -> subprocess.CompletedProcess[str]:
    command = [toolchain.compiler, "-std=c++17", "-DMSGPACK_NO_BOOST", *toolchain.cxxflags]
    command += ["-x", "c++", "-", "-o", str(scratch / "probe"), *toolchain.ldflags]
    return subprocess.run(command, input=PROBE, capture_output=True, text=True, errors="replace")

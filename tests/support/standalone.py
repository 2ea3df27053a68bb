"""Builds programs on parts of the plugin, without OpenFOAM or hypre."""

import os
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pcgbandit_server.bundled_files import bundled
from pcgbandit_server.foam.install import plugin
from pcgbandit_server.foam.install.installation import ensure_toolchain

PLUGIN = bundled("openfoam_plugin")
LINALG = sorted(PLUGIN.glob("linalg/**/*.cpp"))


def compile_all(
    sources: Sequence[Path], folder: Path, flags: Sequence[str], compiler: str = ""
) -> list[Path]:
    """With OpenFOAM's compiler, unless another is named."""
    toolchain = ensure_toolchain().toolchain
    (folder / "generated").mkdir(parents=True, exist_ok=True)
    (folder / "generated/table.inc").write_bytes(plugin.sources()["generated/table.inc"])
    command = [compiler or toolchain.compiler, "-std=c++17", "-pthread", "-Wall", "-Wextra"]
    command += ["-Werror", *flags, *toolchain.cxxflags, "-UPCGBANDIT_HYPRE"]
    command += [f"-I{each}" for each in (PLUGIN, PLUGIN.parent, folder)]

    def compile_one(source: Path) -> Path:
        target = folder / f"{source.parent.name}-{source.stem}.o"
        subprocess.run([*command, "-c", source, "-o", target], check=True)
        return target

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(compile_one, sources))


def link(objects: Sequence[Path], program: Path, flags: Sequence[str], compiler: str = "") -> Path:
    compiler = compiler or ensure_toolchain().toolchain.compiler
    subprocess.run([compiler, "-pthread", *flags, *objects, "-o", program], check=True)
    return program


def build(main: Path, folder: Path, flags: Sequence[str]) -> Path:
    """A program on the linear algebra alone."""
    return link(compile_all([main, *LINALG], folder, flags), folder / main.stem, flags)
